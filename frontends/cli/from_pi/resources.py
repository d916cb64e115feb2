"""Brings instructions, skills, templates and themes, and names what else is in Pi's folder."""

import os
from pathlib import Path

from inspan.common.instruction_files import INSTRUCTION_NAMES, imports_in
from inspan.frontends.cli.from_pi.copying import bring
from inspan.frontends.cli.from_pi.migration import Migration
from inspan.runtime.packages import children

NOUNS = {"skills": "skill", "prompts": "template", "themes": "theme"}
_OF_NO_USE = ("bin", "git", "npm", "tmp", "node_modules", "models-store.json", "package.json", "package-lock.json")


def bring_resources(migration: Migration) -> None:
    present = (
        [] if migration.project else [name for name in INSTRUCTION_NAMES if os.path.lexists(migration.source / name)]
    )
    if present:
        name = next((name for name in present if (migration.source / name).is_file()), present[0])
        with migration.step(name):
            _bring_instructions(migration, name)
    for name in ("SYSTEM.md", "APPEND_SYSTEM.md"):
        with migration.step(name):
            migration.report.count(
                "instruction file", len(bring(migration, migration.source / name, migration.target / name))
            )
    for kind in NOUNS:
        bring_folder(migration, kind, kind)


def bring_folder(migration: Migration, path: str, kind: str) -> None:
    """Brings a folder or file of resources, whose `path` starts from Pi's folder."""
    with migration.step(path):
        new = bring(migration, migration.source / path, migration.target / path)
        migration.report.count(NOUNS[kind], sum(_count(each, kind) for each in new))


def name_the_rest(migration: Migration) -> None:
    unhandled = [path for path in children(migration.source) if path.name not in (*migration.handled, *_OF_NO_USE)]
    if names := [path.name + "/" * path.is_dir() for path in unhandled if path.suffix not in (".log", ".lock")]:
        migration.report.left.append(f"Files that inspan does not read: {', '.join(names)}.")


def _bring_instructions(migration: Migration, name: str) -> None:
    """Only one instruction file of a folder is read, so Pi's is not put beside ours under another name."""
    ours = next((each for each in INSTRUCTION_NAMES if os.path.lexists(migration.target / each)), name)
    if bring(migration, migration.source / name, migration.target / ours):
        migration.report.count("instruction file", 1)
        _bring_imports(migration, migration.source / name)


def _bring_imports(migration: Migration, file: Path) -> None:
    """Brings the files in Pi's folder that `file` imports with `@path`, so that the copy finds them too."""
    for written, _ in imports_in(file.read_text(errors="replace")):
        imported = Path(os.path.normpath(file.parent / written))
        if os.path.isabs(written) or not os.path.isfile(imported):
            continue
        path = os.path.relpath(imported, migration.source)
        if path.startswith(".."):
            migration.report.left.append(f"@{written} in {file.name} does not lead there from here; write @{imported}.")
        else:
            with migration.step(path):
                if bring(migration, imported, migration.target / path):
                    _bring_imports(migration, imported)


def _count(path: Path, kind: str, depth: int = 0) -> int:
    """About how many resources a file or folder has."""
    if not path.is_dir():
        return path.suffix.lower() == (".json" if kind == "themes" else ".md") and path.name.lower() != "readme.md"
    inside = children(path)
    if any(each.name.lower() == "skill.md" for each in inside):
        return 1
    return sum(_count(each, kind, depth + 1) for each in inside) if depth < (3 if kind == "skills" else 1) else 0
