"""Vertex AI's project, location and address, and tokens from Google's Application Default Credentials."""

import os
import time
from datetime import UTC
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from inspan.actors.gateway.auth.cloud import CloudCredential
from inspan.actors.gateway.auth.credential import Grant
from inspan.actors.gateway.auth.helper import run_in_helper
from inspan.actors.gateway.http.base_urls import host_label
from inspan.actors.gateway.models.specs import ModelSpec
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.common.agent_dir import AgentDir
from inspan.common.config_file import read_config
from inspan.common.errors import InspanError

_FILE_VARIABLE = "GOOGLE_APPLICATION_CREDENTIALS"
_METADATA_VARIABLE = "GCE_METADATA_HOST"  # a metadata server is asked only if this names it
_PROJECT_VARIABLES = ("GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
_LOCATION_VARIABLES = ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION")
_REGIONAL_HOST = "{location}-aiplatform.googleapis.com"
_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_MARGIN_SECONDS = 300


class _CredentialsFile(Struct):
    project_id: str | None = None
    quota_project_id: str | None = None


class _Token(Struct):
    token: str
    seconds: float
    quota_project: str | None
    refresh_token: str | None


class GoogleCredential(CloudCredential):
    """A user's gcloud login, a service account's key, or workload identity."""

    description = "this shell's Google Cloud credentials"
    setup = "run `gcloud auth application-default login`"
    modules = ("google", "google.auth", "requests")
    extra = "vertex"

    @property
    def exists(self) -> bool:
        return bool(self._first(_FILE_VARIABLE, _METADATA_VARIABLE)) or os.path.isfile(self._files[0])

    @property
    def is_listed(self) -> bool:
        return bool(self._first(*_PROJECT_VARIABLES, *_LOCATION_VARIABLES))

    @property
    def label(self) -> str:
        if self._asks_metadata_server:
            return _METADATA_VARIABLE
        return _FILE_VARIABLE if self._first(_FILE_VARIABLE) else "gcloud"

    def address(self, spec: ModelSpec, *, has_key: bool) -> str:
        is_claude = spec.api == "anthropic-vertex"
        if has_key and is_claude:
            raise InspanError(f"Claude on Vertex AI takes no API key; remove the key, and {self.setup}.")
        order = -1 if is_claude else 1  # Claude's own variables come first for it
        location = "global" if has_key else self._first(*_LOCATION_VARIABLES[::order]) or "global"
        host = _HOSTS.get(location) or _REGIONAL_HOST.format(location=host_label(location, "Vertex AI location"))
        chosen = self._first("ANTHROPIC_VERTEX_BASE_URL") if is_claude and _REGIONAL_HOST in spec.base_url else ""
        url = (chosen or spec.base_url).replace(_REGIONAL_HOST, host).rstrip("/")
        if "/projects/" in url:
            return url
        if not url.endswith(("/v1", "/v1beta1")):
            url += "/v1"
        if has_key:  # a key belongs to a project
            return url
        project = self._first(*_PROJECT_VARIABLES[::order]) or self._project_in_file()
        return f"{url}/projects/{quote(project, safe=':')}/locations/{location}"

    async def peek(self) -> Grant:
        if not (self._asks_metadata_server or os.path.isfile(self._files[0])):
            raise InspanError(f"{self._files[0]} does not exist; {self.setup}, or correct {_FILE_VARIABLE}.")
        return await super().peek()

    def refused(self, grant: Grant, failure: ProviderFailure) -> bool:
        return super().refused(grant, failure) and failure.status == 401

    @property
    def _files(self) -> list[Path]:
        folder = self._first("CLOUDSDK_CONFIG") or "~/.config/gcloud"
        return [self._path(self._first(_FILE_VARIABLE) or f"{folder}/application_default_credentials.json")]

    @property
    def _asks_metadata_server(self) -> bool:
        return bool(self._first(_METADATA_VARIABLE)) and not (
            self._first(_FILE_VARIABLE) or os.path.isfile(self._files[0])
        )

    async def _fetch(self) -> tuple[Grant, float]:
        path = "" if self._asks_metadata_server else str(self._files[0])
        found = await run_in_helper(fetch_token, self._agent_dir, self._variables, path, answer=_Token)
        headers = {"x-goog-user-project": found.quota_project} if found.quota_project else {}
        secrets = (found.refresh_token,) if found.refresh_token else ()
        return Grant(found.token, is_bearer=True, headers=headers, secrets=secrets), found.seconds - _MARGIN_SECONDS

    def _project_in_file(self) -> str:
        saved = read_config(self._files[0], _CredentialsFile)
        if project := saved.project_id or saved.quota_project_id:
            return project
        raise InspanError("Vertex AI needs a project; set GOOGLE_CLOUD_PROJECT.")


def fetch_token(_: AgentDir, path: str) -> _Token:
    """Gets a token for a credentials file, or without one from the metadata server. It runs in the helper process."""
    import google.auth
    from google.auth import compute_engine, exceptions
    from google.auth.credentials import with_scopes_if_required
    from google.auth.transport.requests import Request

    try:
        credentials = google.auth.load_credentials_from_file(path)[0] if path else compute_engine.Credentials()
        credentials = with_scopes_if_required(credentials, _SCOPES)
        credentials.refresh(Request())
    except (exceptions.GoogleAuthError, OSError, ValueError) as error:
        problem = f"Cannot get a Google Cloud token: {str(error.args[0] if error.args else error).rstrip('.')}."
        if isinstance(error, exceptions.TransportError) or getattr(error, "retryable", False):
            raise ProviderFailure("transient", problem) from None
        raise ProviderFailure(
            "auth", f"{problem} Check {path or _METADATA_VARIABLE}, or {GoogleCredential.setup}."
        ) from None
    seconds = credentials.expiry.replace(tzinfo=UTC).timestamp() - time.time() if credentials.expiry else 0
    return _Token(credentials.token, seconds, credentials.quota_project_id, getattr(credentials, "refresh_token", None))
