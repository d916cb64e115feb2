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
# The commands for which a pattern is offered: those that check or build a project, and everyday ones that destroy
# nothing. Whatever is not listed might, with other arguments, run any command or change any file.
_ROUTINE = re.compile(
    r"""( pytest | unittest | tox | nox | mypy | pyright | ruff | black | isort | flake8 | pylint | pre-commit\ run
        | jest | vitest | mocha | tsc | eslint | prettier | biome | playwright\ test
        | rspec | rubocop | phpunit | phpstan | mkdir | touch | sleep
        | ctest | ninja | clang-format | clang-tidy | rustfmt | gofmt | golangci-lint | shellcheck
        | git\ (add|cherry-pick|commit|merge|mv|revert|switch)
        | gh\ (issue|pr|run)\ (checks|diff|list|status|view)
        | (npm|pnpm|yarn|bun)\ (run\ \w\S*|build|ci|lint|test|typecheck)
        | (cargo|go|deno|dotnet|swift|zig)\ (bench|build|check|clippy|doc|fmt|lint|nextest|test|vet)
        | (make|just|rake|mvnw?|gradlew?)\ \w[^\s=]*
        | mix\ (compile|format|test) | uv\ (lock|sync) | pip[\d.]*\ (freeze|list|show) | terraform\ (fmt|plan|validate)
        | docker\ (images|logs|ps) | kubectl\ (describe|get|logs)
        )(?=\ )""",
    re.VERBOSE,
)
_PROJECTS_SCRIPT = re.compile(r"(\./|(\./)?(\w[\w.-]*/)+)\w[\w.-]*")
_INSTALLED = re.compile(r".+/\.?bin/[^/]+")  # as in a virtual environment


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
    program, *arguments = words[count:]
    if routine := _ROUTINE.match(" ".join((os.path.basename(program), *arguments, ""))):
        count += routine[0].count(" ")
    elif not _PROJECTS_SCRIPT.fullmatch(program) or _INSTALLED.fullmatch(program.removeprefix("./")):
        return None
    prefix = words[: count + 1]
    return f"{' '.join(prefix)} *" if all(map(_PLAIN_WORD.fullmatch, prefix)) else None
