"""A Harbor environment that needs no Docker: bubblewrap, with a task's folders kept under `root`.

Harbor's own Python imports this file.
"""

import asyncio
import os
import shutil
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

PRIVATE = ("/app", "/installed-agent", "/logs", "/solution", "/tests", "/usr/local/bin", "/var/tmp")


class LocalEnvironment(BaseEnvironment):
    def __init__(self, *arguments, root, **options):
        super().__init__(*arguments, **options)
        self.root = Path(root)

    @staticmethod
    def type():
        return "local"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        """There is no image to build."""

    async def start(self, force_build):
        for folder in (*PRIVATE, "/logs/agent", "/logs/verifier", "/logs/artifacts"):
            self._outside(folder).mkdir(mode=0o700, parents=True, exist_ok=True)

    async def stop(self, delete):
        """The test ends what the task left running."""

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._outside(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._outside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._outside(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._outside(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        shared = [path for path in map(str, Path("/").iterdir()) if path not in PRIVATE]
        mounts = [word for path in shared for word in ("--dev-bind-try", path, path)]
        mounts += [word for path in PRIVATE for word in ("--bind", str(self._outside(path)), path)]
        # Files and not pipes, which a process that stays in the background would hold open.
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            process = await asyncio.create_subprocess_exec(
                *("bwrap", *mounts, "--chdir", cwd or "/app", "bash", "-c", command),
                env=os.environ | (self._merge_env(env) or {}),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )
            status = await asyncio.wait_for(process.wait(), timeout_sec)
            out.seek(0)
            err.seek(0)
            return ExecResult(stdout=out.read(), stderr=err.read(), return_code=status)

    def _outside(self, path):
        return self.root / str(path).lstrip("/")
