"""What the clouds' credentials share: they come from the caller's shell and files, through an optional library."""

import time
from abc import abstractmethod
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from inspan.actors.gateway.auth.credential import Credential, Grant
from inspan.actors.gateway.auth.renewals import Renewals
from inspan.actors.gateway.models.specs import ModelSpec
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.file_cache import file_signature


class CloudCredential(Credential):
    """The credentials that a cloud's own tools would use in the caller's shell."""

    is_ambient = True
    description: ClassVar[str]  # for the list of ways to log in
    setup: ClassVar[str]  # how to get some
    modules: ClassVar[tuple[str, ...]]  # that the extra installs, each after its parent
    extra: ClassVar[str]

    def __init__(self, variables: Mapping[str, str], agent_dir: AgentDir, renewals: Renewals) -> None:
        self._variables = variables
        self._agent_dir = agent_dir
        self._renewals = renewals

    @property
    @abstractmethod
    def exists(self) -> bool:
        """Whether the shell seems to have any."""

    @abstractmethod
    def address(self, spec: ModelSpec, *, has_key: bool) -> str:
        """The model's base URL for this shell's region and project. `has_key`: an API key is used instead."""

    def offered(self, models: list[str]) -> list[str]:
        """Those of the provider's model ids that this shell's region has."""
        return models

    async def peek(self) -> Grant:
        if not all(map(find_spec, self.modules)):
            extra = f"inspan[{self.extra}]"
            raise InspanError(f"Using {self.description} needs the extra {extra}; install inspan again with it.")
        return Grant()

    async def grant(self) -> Grant:
        async def fetch() -> tuple[Grant, float]:
            started = time.time()
            grant, seconds = await self._fetch()
            return grant, started + seconds

        source = self.extra, frozenset(self._variables.items()), tuple(map(file_signature, self._files))
        await self.peek()
        return await self._renewals.get(source, fetch)

    def refused(self, grant: Grant, failure: ProviderFailure) -> bool:
        self._renewals.drop(grant)
        return True

    def advice(self, failure: ProviderFailure) -> str:
        return f"Check the credentials from {self.label}, and their permissions." if failure.kind == "auth" else ""

    @property
    @abstractmethod
    def _files(self) -> list[Path]:
        """The files that the credentials may come from."""

    @abstractmethod
    async def _fetch(self) -> tuple[Grant, float]:
        """A grant, and for how many seconds it may be used."""

    def _first(self, *names: str) -> str:
        return next(filter(None, map(self._variables.get, names)), "")

    def _path(self, written: str) -> Path:
        """A path as the caller's shell would take it."""
        if written.startswith("~/"):
            return Path(self._first("HOME") or "/", written[2:])
        return Path(self._first("PWD") or "/", written)
