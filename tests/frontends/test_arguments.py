import pytest

from inspan.frontends.cli.arguments import read_invocation, sort_arguments
from inspan.frontends.cli.main_command import main_command


@pytest.mark.parametrize(
    ("argv", "subcommand", "arguments", "token", "needs_default_fleet"),
    [
        (["-p", "ps"], None, ["-p", "ps"], None, True),
        (["ps", "--all"], "ps", ["--all"], None, False),
        (["--join", "T", "ps"], "ps", [], "T", False),
        (["ps", "--join=T", "-a"], "ps", ["-a"], "T", False),
        (["-p", "--join"], None, ["-p", "--join"], None, False),
        (["--", "--join", "T"], None, ["--", "--join", "T"], None, False),
        (["--agent-dir=d", "-p"], None, ["--agent-dir=d", "-p"], None, False),
    ],
)
def test_the_subcommand_and_the_token_are_found_without_click(argv, subcommand, arguments, token, needs_default_fleet):
    found = read_invocation(argv)
    assert (found.subcommand, found.arguments) == (subcommand, arguments)
    assert (found.join_token, found.needs_default_fleet) == (token, needs_default_fleet)


@pytest.mark.parametrize(
    ("arguments", "for_click", "extension_flags"),
    [
        (["a", "-p", "b"], ["a", "--print", "b"], {}),
        (["a", "- a list", "--model", "m", "b"], ["--model", "m", "--", "a", "- a list", "b"], {}),
        (["--plan", "--depth=2 or 3", "a"], ["a"], {"plan": True, "depth": "2 or 3"}),
        (["--plan", "--force is broken"], ["--", "--force is broken"], {"plan": True}),
        (["--name", "--plan", "--no-sandbox"], ["--name", "--plan", "--no-sandbox"], {}),
        (["--", "--plan"], ["--", "--plan"], {}),
    ],
)
def test_words_options_and_flags_of_extensions_are_told_apart(arguments, for_click, extension_flags):
    found = sort_arguments(arguments, main_command.params, with_extension_flags=True)
    assert (found.for_click, found.extension_flags) == (for_click, extension_flags)


@pytest.mark.parametrize("others", [(), ("--plan",), ("--plan", "a prompt")])
def test_a_mistyped_option_is_a_usage_error_with_a_suggestion(harness, others):
    error = harness.run("-p", "--modle", *others, status=2).stderr
    assert "No such option" in error and "--modle" in error and "--model" in error
    assert not harness.model.requests
