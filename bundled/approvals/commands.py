"""Reads a shell command loosely to refuse it, and says which rule would allow those like it. Neither runs anything."""

import os
import re
from collections.abc import Iterator, Sequence

_MAX_WORDS = 200  # of one command, after which no more of its endings are tried
_PLAIN_WORD = re.compile(r"[\w./:@+=-]+")
# What follows one of these is another command
_LAUNCHERS = re.compile(
    r"(\w+=\S*|(uv|poetry|pdm|pipenv|hatch) run|(bundle|npm|pnpm) exec|npx|bunx|uvx"
    r"|(\S*/)?python[\d.]* -m) "
)
_HAS_SUBCOMMANDS = re.compile(
    r"git|gh|npm|pnpm|yarn|bun|deno|cargo|rustup|go|uv|pip[\d.]*|poetry|pdm|hatch|conda|docker|podman|kubectl|helm|"
    r"terraform|aws|gcloud|az|brew|apt|apt-get|systemctl|dotnet|swift|mvnw?|gradlew?|make|just|bundle|gem|rake|mix|inspan"
)
_RUNS_A_SCRIPT = re.compile(r"(npm|pnpm|yarn|bun) run")  # whose name comes next
# With any arguments, these would run any command or change any file
_UNBOUNDED = re.compile(
    r"(ba|z|da|k|fi|c|tc)?sh|(python|pypy|perl|ruby|php|lua)[\d.]*|node|tsx|ts-node|[gm]?awk|sed|find|xargs|env|sudo|su|"
    r"doas|eval|exec|command|builtin|source|\.|time|timeout|nice|nohup|setsid|stdbuf|watch|ssh|scp|rsync|curl|wget|nc|"
    r"rm|rmdir|mv|cp|dd|ln|tee|tar|chmod|chown|truncate|shred|kill|pkill|killall|cd|printf|test|sort|uniq|rg|trap|"
    r"npx|bunx|uvx"
)


def possible_commands(script: str) -> Iterator[str]:
    """Whatever might be run: every ending of every command, quoted or not, so `sudo`, `env` and `sh -c` hide none."""
    yield script.strip()
    for part in re.split(r"[;&|\n(){}`<>]", re.sub(r"""\\\n|['"\\]""", "", script)):
        words = part.split()
        for start, word in enumerate(words[:_MAX_WORDS]):
            rest = words[start + 1 :]
            yield from {" ".join((word, *rest)), " ".join((word.rpartition("/")[2], *rest))}


def pattern_for(words: Sequence[str]) -> str | None:
    """A pattern for commands like this one, such as `git commit *`. None if any such pattern would allow too much."""
    line = " ".join(words) + " "
    launchers = ""
    while launcher := _LAUNCHERS.match(line, len(launchers)):
        launchers += launcher[0]
    count = launchers.count(" ")
    if count >= len(words):
        return None
    program = os.path.basename(words[count])
    count += 2 if _HAS_SUBCOMMANDS.fullmatch(program) else 1
    count += _RUNS_A_SCRIPT.fullmatch(" ".join(words[count - 2 : count])) is not None
    prefix = words[:count]
    if len(prefix) < count or not all(map(_PLAIN_WORD.fullmatch, prefix)):
        return None
    is_vague = prefix[-1].startswith("-") or (len(prefix) > 1 and prefix[-1] in ("run", "exec", "config", "api"))
    return None if is_vague or _UNBOUNDED.fullmatch(program) else f"{' '.join(prefix)} *"
