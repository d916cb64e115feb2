"""Amazon Bedrock's region, address and SigV4 credentials. A bearer token is an ordinary key, and needs no library."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from msgspec import Struct

from inspan.actors.gateway.auth.cloud import CloudCredential
from inspan.actors.gateway.auth.credential import Grant
from inspan.actors.gateway.auth.helper import run_in_helper
from inspan.actors.gateway.http.base_urls import host_label
from inspan.actors.gateway.models.specs import ModelSpec
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError

_KEY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
BEFORE_PROFILE = (*_KEY_VARIABLES, "AWS_DEFAULT_PROFILE")  # botocore prefers these to AWS_PROFILE
_NO_METADATA = "AWS_EC2_METADATA_DISABLED"
_SKIP_AUTH = "AWS_BEDROCK_SKIP_AUTH"  # for a proxy that signs requests itself
_SOURCES = (
    _SKIP_AUTH,
    "AWS_ACCESS_KEY_ID",
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)
_SECRET_LENGTH = 40  # anything shorter is for an emulator, and may be an ordinary word
# An inference profile's prefix, and the regions that can call it. The first is used when the shell names none.
_GEOGRAPHIES = {
    "us-gov": ("us-gov-west-1", "us-gov-"),
    "us": ("us-east-1", "us-east-", "us-west-", "ca-"),
    "ca": ("ca-central-1", "ca-"),
    "eu": ("eu-central-1", "eu-"),
    "jp": ("ap-northeast-1", "ap-northeast-3"),
    "au": ("ap-southeast-2", "ap-southeast-4"),
    "in": ("ap-south-1", "ap-south-2"),
    "apac": ("ap-southeast-1", "ap-"),
    "global": ("us-east-1", ""),
}
_REUSE_SECONDS = (3000, 1500, 600, 120)
_MARGIN_SECONDS = 90


class _Keys(Struct):
    access_key: str
    secret_key: str
    token: str | None = None
    seconds: float = _REUSE_SECONDS[0]


class AwsCredential(CloudCredential):
    """Access keys, a profile, single sign-on or a role, as the AWS CLI would find them."""

    description = "this shell's AWS credentials"
    setup = "set AWS_PROFILE or AWS_ACCESS_KEY_ID"
    modules = ("botocore",)
    extra = "bedrock"

    @property
    def exists(self) -> bool:
        return self.is_listed or any(map(os.path.isfile, self._files))

    @property
    def is_listed(self) -> bool:
        return bool(self._first(*_SOURCES)) or self._first(_NO_METADATA).lower() == "false"

    @property
    def label(self) -> str:
        return next((name for name in _SOURCES if self._first(name)), "the default AWS profile")

    def address(self, spec: ModelSpec, *, has_key: bool) -> str:
        return spec.base_url.replace("{region}", self._region_for(spec.id))

    def offered(self, models: list[str]) -> list[str]:
        """Leaves out other regions' inference profiles, and a bare id that has a profile: most refuse to be called."""
        region = "us-east-1"
        with suppress(InspanError):  # a request reports it
            region = self._region or region
        profiles = {model: model.partition(".") for model in models if model.partition(".")[0] in _GEOGRAPHIES}
        near = {model: bare for model, (prefix, _, bare) in profiles.items() if region.startswith(_GEOGRAPHIES[prefix])}
        replaced = set(near.values())
        return [model for model in models if model in near or not (model in profiles or model in replaced)]

    async def peek(self) -> Grant:
        return Grant() if self._first(_SKIP_AUTH) == "1" else await super().peek()

    def known_secrets(self) -> list[str]:
        return [secret for secret in map(self._first, _KEY_VARIABLES[1:]) if len(secret) >= _SECRET_LENGTH]

    @property
    def _files(self) -> list[Path]:
        config = self._first("AWS_CONFIG_FILE") or "~/.aws/config"
        return [self._path(config), self._path(self._first("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials")]

    async def _fetch(self) -> tuple[Grant, float]:
        if self._first(_SKIP_AUTH) == "1":
            return Grant(), 0
        access_key, secret_key, token = map(self._first, _KEY_VARIABLES)
        if access_key and secret_key:  # botocore would take these first too
            keys = _Keys(access_key, secret_key, token or None)
        else:
            variables = {_NO_METADATA: "true", **self._variables}
            keys = await run_in_helper(find_keys, self._agent_dir, variables, answer=_Keys)
        secrets = (secret for secret in (keys.secret_key, keys.token) if secret and len(secret) >= _SECRET_LENGTH)
        return Grant(signer=partial(self._sign, keys), secrets=tuple(secrets)), keys.seconds

    def _sign(self, keys: _Keys, url: str, body: Sequence[bytes]) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        in_host = re.search(r"\bbedrock-runtime(?:-fips)?\.([a-z]+-[a-z0-9-]+)\.", url)
        in_arn = re.search(r"/model/arn%3A[a-z-]+%3Abedrock%3A([a-z0-9-]+)", url)
        named = in_host or in_arn
        region = named[1] if named else self._region_for(url.partition("/model/")[2])
        request = AWSRequest("POST", url, {"content-type": "application/json"}, b"".join(body))
        SigV4Auth(Credentials(keys.access_key, keys.secret_key, keys.token), "bedrock", region).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items()}

    def _region_for(self, model: str) -> str:
        in_arn = re.match(r"arn:[a-z-]+:bedrock:([a-z0-9-]+):", model)
        usual = _GEOGRAPHIES.get(model.partition(".")[0], _GEOGRAPHIES["us"])[0]
        return in_arn[1] if in_arn else host_label(self._region or usual, "AWS region")

    @cached_property
    def _region(self) -> str:
        return self._first("AWS_REGION", "AWS_DEFAULT_REGION") or self._region_of_profile()

    def _region_of_profile(self) -> str:
        import configparser

        profile = self._first("AWS_DEFAULT_PROFILE", "AWS_PROFILE") or "default"
        parser = configparser.RawConfigParser(strict=False)
        for path in filter(os.path.isfile, self._files):
            try:
                parser.read(path, "utf-8-sig")
            except (configparser.Error, UnicodeError):  # their text quotes the line, which may be a key
                raise InspanError(f"Cannot read the region in {path}; correct the file, or set AWS_REGION.") from None
        regions = (parser.get(section, "region", fallback="") for section in (profile, f"profile {profile}"))
        return next(filter(None, regions), "")


def find_keys(_: AgentDir) -> _Keys:
    """Goes through botocore's chain of credentials. It runs in the helper process."""
    from botocore.exceptions import BotoCoreError, ClientError, ConnectionError, HTTPClientError
    from botocore.session import Session

    try:
        credentials = Session().get_credentials()
        frozen = credentials.get_frozen_credentials() if credentials else None
    except (ConnectionError, HTTPClientError) as error:
        raise ProviderFailure("transient", f"Cannot get AWS credentials: {error}") from None
    except (BotoCoreError, ClientError, OSError, ValueError, RuntimeError) as error:
        cause = str(error).strip().rstrip(".")
        raise ProviderFailure(
            "auth", f"Cannot get AWS credentials: {cause}. For single sign-on, run `aws sso login`."
        ) from None
    if not frozen:
        cure = f"{AwsCredential.setup}. For an EC2 instance's role, set {_NO_METADATA}=false"
        raise ProviderFailure("auth", f"This shell has no AWS credentials; {cure}.")
    expires_within = getattr(credentials, "refresh_needed", None)  # lasting keys lack it
    lasts = (seconds for seconds in _REUSE_SECONDS if not (expires_within and expires_within(seconds)))
    return _Keys(frozen.access_key, frozen.secret_key, frozen.token, next(lasts, 0) - _MARGIN_SECONDS)
