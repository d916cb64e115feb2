"""Copies skills, with the files beside them, to where a session's tools can read them."""

import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from inspan.actors.executor.fs.walking import walk
from inspan.bus.codec import encode
from inspan.bus.messages.workspace_sync import PackSkills, UnpackSkills
from inspan.common.cached_folders import touch_and_expire

_MAX_SKILL_BYTES = 2 << 20
_LEFT_OUT = ("!.*", "!node_modules", "!__pycache__")  # a dot file may well hold a key


def pack(request: PackSkills) -> tuple[dict[str, tuple[bool, bytes]], tuple[str, ...]]:
    files = {}
    warnings = []
    for number, skill in enumerate(map(Path, request.paths)):
        beside = walk(str(skill.parent), require_git=False, globs=_LEFT_OUT) if skill.stem.lower() == "skill" else ()
        paths = {skill, *(path for path in map(Path, beside) if path.is_file() and not path.is_symlink())}
        if sum(path.stat().st_size for path in paths) > _MAX_SKILL_BYTES:
            warnings.append(f"The skill in {skill.parent} is over 2 MB, so only {skill.name} is in the workspace.")
            paths = {skill}
        for path in sorted(paths):
            files[f"{number}/{path.relative_to(skill.parent)}"] = os.access(path, os.X_OK), path.read_bytes()
    return files, tuple(warnings)


def unpack(request: UnpackSkills, carried: Path) -> str:
    folder = carried / hashlib.sha256(encode(request.files)).hexdigest()[:12]
    if not folder.exists():
        carried.mkdir(0o700, parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=carried))
        for name, (is_program, content) in request.files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
            (draft / name).chmod(0o500 if is_program else 0o400)
        with suppress(OSError):  # another session got there first
            draft.rename(folder)
        shutil.rmtree(draft, ignore_errors=True)
    touch_and_expire(folder)
    return str(folder)
