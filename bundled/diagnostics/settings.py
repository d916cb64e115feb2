"""The `diagnostics` setting, and the language servers that are used if the project has them."""

import shlex
from pathlib import PurePosixPath
from typing import Annotated, Any

from msgspec import Meta, Struct

# Put before each command, so that the project's own version of a program is the one that runs.
PROJECT_PATH = 'export PATH="$PWD/node_modules/.bin:$PWD/.venv/bin:$PATH"'
_LANGUAGES = {
    **dict.fromkeys((".py", ".pyi"), "python"),
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    **dict.fromkeys((".js", ".mjs", ".cjs"), "javascript"),
    **dict.fromkeys((".cc", ".cxx", ".hh", ".hpp"), "cpp"),
    ".tsx": "typescriptreact",
    ".jsx": "javascriptreact",
    ".h": "c",
    ".rs": "rust",
    ".rb": "ruby",
    ".sh": "shellscript",
}


class CheckerSettings(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A language server or a linter."""

    extensions: tuple[Annotated[str, Meta(pattern=r"^\.")], ...]
    server: str | None = None  # a command that speaks LSP on stdin and stdout
    linter: str | None = None  # a command that is given one file's path
    warnings: bool = False  # a server's warnings count as errors
    needs: tuple[str, ...] = ()  # it is used only if the project has one of these files
    initialization_options: Any = None

    def __post_init__(self) -> None:
        if bool(self.server) == bool(self.linter):
            raise ValueError('give either "server" or "linter"')

    def covers(self, path: str) -> bool:
        return PurePosixPath(path).suffix in self.extensions


class DiagnosticsSettings(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """Which checkers there are besides the built-in ones, and how long the model waits for them."""

    timeout_seconds: Annotated[float, Meta(gt=0, le=25)] = 5
    checkers: dict[str, CheckerSettings | bool] = {}


BUILT_IN = {
    "ruff": CheckerSettings((".py", ".pyi"), "ruff server", warnings=True),  # nearly all of its rules are warnings
    "pyright": CheckerSettings((".py", ".pyi"), "pyright-langserver --stdio"),
    "typescript": CheckerSettings(
        (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs"),
        "typescript-language-server --stdio",
        needs=("tsconfig.json", "jsconfig.json"),
        # While a project loads, a second server that only knows syntax would answer in the real one's place.
        initialization_options={"disableAutomaticTypingAcquisition": True, "tsserver": {"useSyntaxServer": "never"}},
    ),
    "clangd": CheckerSettings(
        (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp"),
        "clangd --background-index=false --pch-storage=memory --log=error",  # so that it writes no files
        needs=("compile_commands.json", "build/compile_commands.json", "compile_flags.txt", ".clangd"),
    ),
}


def chosen_checkers(settings: DiagnosticsSettings) -> dict[str, CheckerSettings]:
    """The built-in checkers that are not switched off or replaced, and the user's own."""
    built_in = {name: checker for name, checker in BUILT_IN.items() if settings.checkers.get(name) is not False}
    return built_in | {name: each for name, each in settings.checkers.items() if isinstance(each, CheckerSettings)}


def presence_test(checker: CheckerSettings) -> str:
    """A command that succeeds if the checker applies to the project. A built-in one must also be installed."""
    tests = [" || ".join(f"test -e {shlex.quote(path)}" for path in checker.needs) or "true"]
    if checker.server and checker in BUILT_IN.values():
        tests.append(f"command -v {checker.server.split()[0]}")
    return f"{PROJECT_PATH}\n{' && '.join(tests)}"


def language_of(path: str) -> str:
    """LSP's name for a file's language."""
    extension = PurePosixPath(path).suffix
    return _LANGUAGES.get(extension, extension.removeprefix("."))
