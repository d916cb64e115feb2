"""Prepares the command line for click, in two passes.

`read_invocation` runs before click is imported, so that the fleet can start while this process is still loading. It
knows no options. `sort_arguments` does all that needs the command's own options.
"""

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from inspan.frontends.cli.subcommands import SUBCOMMANDS

if TYPE_CHECKING:
    import click

_WITHOUT_DEFAULT_FLEET = {"-h", "--help", "-v", "--version", "--agent-dir", "--join"}
FLAG_WORDS = ("continue", "resume")  # as a first argument, each means the flag of that name


class Invocation:
    """What the command line asks for, as far as that is known without click."""

    def __init__(self) -> None:
        self.subcommand: str | None = None
        self.arguments: list[str] = []  # without the subcommand and `--join TOKEN`
        self.join_token: str | None = None
        self.needs_default_fleet = True  # False if in doubt


class SortedArguments:
    """A command's arguments, with what click would misread moved or taken out."""

    def __init__(
        self,
        for_click: list[str],
        built_in_flags: list[str],
        extension_flags: dict[str, str | bool],
        has_separator: bool,
    ) -> None:
        self.for_click = for_click
        self.built_in_flags = built_in_flags  # the long options among those, without their dashes
        self.extension_flags = extension_flags
        self.has_separator = has_separator  # `--` was given, so the words are meant literally


def read_invocation(argv: Iterable[str]) -> Invocation:
    """Finds the subcommand, and takes out `--join TOKEN`, which goes with any command."""
    invocation = Invocation()
    arguments = invocation.arguments
    after_separator = False
    remaining = iter(argv)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        after_separator |= argument == "--"
        if name in _WITHOUT_DEFAULT_FLEET:
            invocation.needs_default_fleet = False
        if name == "--join" and not after_separator and invocation.join_token is None:
            token = (value or None) if equals else next(remaining, None)
            if token is not None:
                invocation.join_token = token
                continue
        arguments.append(argument)
    if arguments and arguments[0] in SUBCOMMANDS:
        invocation.subcommand = arguments.pop(0)
        invocation.needs_default_fleet = False
    elif arguments and arguments[0] in FLAG_WORDS:
        names_session = arguments[0] == "resume" and arguments[1:] and not arguments[1].startswith("-")
        arguments[0] = "--session" if names_session else f"--{arguments[0]}"
    return invocation


def sort_arguments(
    arguments: Iterable[str], params: "Iterable[click.Parameter]", *, with_extension_flags: bool = False
) -> SortedArguments:
    """Tells options from words.

    A sentence that starts with a dash is a word. If there is one, all words go behind `--`, which keeps their order.
    `with_extension_flags` takes out each unknown `--name` and `--name=value`, for the session's extensions.
    """
    known = [param for param in params if param.param_type_name == "option"]
    takes_value = {
        name: not getattr(param, "is_flag", False) for param in known for name in (*param.opts, *param.secondary_opts)
    }
    # click takes a short option for a mistyped long one at first, and imports difflib to suggest another.
    long_names = {name: max(param.opts, key=len) for param in known for name in param.opts if len(name) == 2}
    as_given: list[str] = []
    options: list[str] = []
    words: list[str] = []
    built_in_flags: list[str] = []
    extension_flags: dict[str, str | bool] = {}
    has_separator = has_dashed_sentence = False
    remaining = iter(arguments)
    for given in remaining:
        argument = long_names.get(given, given)
        name, equals, value = argument.partition("=")
        following: list[str] = []
        if argument == "--":
            has_separator = True
            following = list(remaining)
            words += following
        elif not argument.startswith("-"):
            words.append(argument)
        elif len(name.split()) > 1:
            has_dashed_sentence = True
            words.append(argument)
        elif takes_value.get(argument):
            following = list(islice(remaining, 1))
            options += [argument, *(following or [""])]
        elif with_extension_flags and name.startswith("--") and name[2:3].isalpha() and name not in takes_value:
            extension_flags[name[2:]] = value if equals else True
            continue
        else:
            options.append(argument)
        if name.startswith("--") and name in takes_value:
            built_in_flags.append(name[2:])
        as_given += [argument, *following]
    for_click = [*options, "--", *words] if has_dashed_sentence else as_given
    return SortedArguments(for_click, built_in_flags, extension_flags, has_separator)
