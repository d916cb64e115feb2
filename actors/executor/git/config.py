"""Reads and writes git configuration, and reads the user's global ignore and attributes files."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from inspan.actors.executor.fs.no_follow import open_folder, read_or_empty
from inspan.actors.executor.git.command import Git, split
from inspan.common.file_cache import file_signature

MAX_RULES_BYTES = 1 << 20  # of an ignore, attributes or configuration file

Setting = tuple[str, str]  # a key, with its section and name in lower case, and a value


def parse_setting(entry: bytes) -> Setting:
    """One entry of `git config --list --null`. A key without a value is true."""
    key, has_value, value = os.fsdecode(entry).partition("\n")
    return key, value if has_value else "true"


def list_settings(git: Git, *options: str, feed: bytes = b"") -> tuple[Setting, ...]:
    return tuple(map(parse_setting, split(git.run("config", "--list", "--null", *options, feed=feed))))


@lru_cache(maxsize=256)
def parse_config(content: bytes, search_path: str) -> tuple[Setting, ...]:
    """The settings in a file's content, without its includes. Raises InspanError if git cannot read it."""
    git = Git.of_user("/", {"PATH": search_path}).with_timeout()
    return list_settings(git, "--no-includes", "--file=-", feed=content)


def object_format_of(config: bytes) -> str:
    """The hash function that a repository's configuration names, found without starting git."""
    return "sha256" if re.search(rb"(?im)^[^#;\n]*objectformat\s*=\s*\"?sha256", config) else "sha1"


def format_config(settings: Iterable[Setting]) -> bytes:
    """The content of a configuration file with these settings."""
    lines = []
    for key, value in settings:
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        lines.append(f"[{section} {_quoted(subsection)}]" if subsection else f"[{section}]")
        lines.append(f"\t{name} = {_quoted(value)}")
    return os.fsencode("".join(f"{line}\n" for line in lines))


def expand_home(path: str, variables: Mapping[str, str]) -> str:
    """A path from a setting, with `~/` as the caller's home folder."""
    return _user_home(variables) + path[1:] if path.startswith("~/") else path


def read_user_rules(name: str, configured: str | None, variables: Mapping[str, str], top: str | Path) -> bytes:
    """The user's `ignore` or `attributes` file: the one that is `configured`, or else git's default.

    Their own file may be a link, as into a repository of dot files. A relative path starts at the checkout's `top`,
    where the project could make it lead anywhere, so no link is followed there.
    """
    path = expand_home(configured or f"{_config_folder(variables)}/{name}", variables)
    if os.path.isabs(path):
        real = os.path.realpath(path) if os.path.islink(path) else path
        return read_or_empty(os.fsencode(real), max_bytes=MAX_RULES_BYTES)
    folder, _, leaf = os.fsencode(path).rpartition(b"/")
    try:
        with open_folder(os.fsencode(top), folder) as descriptor:
            return read_or_empty(leaf, descriptor, MAX_RULES_BYTES)
    except OSError:
        return b""


def global_ignore_rules(variables: Mapping[str, str], top: str) -> bytes:
    """The user's ignore file by their global or system configuration. Git is asked again only if that has changed."""
    configs = (
        variables.get("GIT_CONFIG_GLOBAL", f"{_user_home(variables)}/.gitconfig"),
        variables.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig"),
        f"{_config_folder(variables)}/config",
    )
    signatures = tuple(file_signature(os.fsencode(path)) for path in configs)
    relevant = tuple(item for item in variables.items() if item[0].startswith(("GIT_CONFIG", "HOME", "XDG_CONFIG")))
    configured = _excludes_file(relevant, variables.get("PATH", os.defpath), signatures)
    return read_user_rules("ignore", configured, variables, top)


@lru_cache(64)
def _excludes_file(variables: tuple[tuple[str, str], ...], search_path: str, signatures: object) -> str:
    """The value of `core.excludesFile` outside any repository. `signatures` only keys the cache."""
    git = Git.of_user("/", {**dict(variables), "PATH": search_path}).using(GIT_DIR=os.devnull)
    _, output = git.attempt("config", "--includes", "--path", "--get", "core.excludesFile")
    return os.fsdecode(output.removesuffix(b"\n"))


def _user_home(variables: Mapping[str, str]) -> str:
    return variables.get("HOME", os.devnull)


def _config_folder(variables: Mapping[str, str]) -> str:
    config_home = variables.get("XDG_CONFIG_HOME") or f"{_user_home(variables)}/.config"
    return f"{config_home}/git"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
