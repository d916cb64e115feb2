import json
import os
import subprocess

import pytest

from inspan.frontends.testing.scripted_model import ScriptedModel, call, fail, say
from inspan.runtime.templates import expand_template
from support.fleet import bash

SKILL = "---\nname: {0}\ndescription: {0}-BLURB <&>\n---\n{0}-BODY\n"
SAVED = {
    "plain": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "both": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
}


def system(harness, request=-1):
    return harness.model.requests[request].texts("system")[0]


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_files_read_alike_however_they_were_saved(harness, put, saved):
    own = harness.project / ".inspan"
    put(harness.project / "AGENTS.md", saved("RULE one\nRULE two\n"))
    put(own / "skills/deploy/SKILL.md", saved(SKILL.format("deploy")))
    put(own / "prompts/fix.md", saved("---\ndescription: Fixes\nargument-hint: [file] [why]\n---\nFix $1\nnow\n"))
    put(own / "APPEND_SYSTEM.md", saved("MORE\nTEXT\n"))
    put(own / "settings.json", saved('{\n  // no shell\n  "defaultTools": ["read"],\n}\n'))
    put(own / "extensions/a.py", saved('from inspan.extension import *\ne = Extension()\ne.section("a", "CODE")\n'))
    assert not harness.run("--approve", "-p", "/fix a.py", "/skill:deploy to prod").stderr
    assert all(
        text in system(harness) for text in ("RULE one\nRULE two", "deploy-BLURB &lt;&amp;&gt;", "MORE\nTEXT", "CODE")
    )
    fix, skill = harness.model.requests[-1].texts("user")
    assert fix == "Fix a.py\nnow" and skill.endswith("deploy-BODY\n</skill>\n\nto prod") and "BLURB" not in skill
    assert "BODY" not in system(harness) and not {"\r", "\ufeff"} & set(system(harness) + skill)
    assert [tool["function"]["name"] for tool in harness.model.requests[-1].json["tools"]] == ["read"]


def test_instructions_reached_twice_load_once_a_folder_is_skipped_and_a_long_one_is_whole(harness, put):
    long = "".join(f"rule {n}\n" for n in range(4200))
    subprocess.run(["git", "init", "-q", harness.project], check=True)  # or the link below would leave the project
    put(harness.project / "AGENTS.md", long)
    (harness.project / "a/b/AGENTS.md").mkdir(parents=True)
    (harness.project / "a/AGENTS.md").symlink_to("../AGENTS.md")
    harness.project /= "a/b"
    assert not harness.run("-p", "hi").stderr and len(long) > 40_000 and system(harness).count(long.strip()) == 1


def test_instructions_that_are_cut_say_so(harness, put):
    put(harness.project / "AGENTS.md", "rule\n" * 220_000)
    harness.offer(contextWindow=2_000_000)
    assert "Only the first" in harness.run("-p", "hi").stderr and "was cut" in system(harness)


def test_broken_resources_are_named_and_skipped(harness, put):
    agent = harness.agent_dir.path
    broken = [
        put(agent / "skills/bare/SKILL.md", "no frontmatter"),
        put(agent / "skills/latin/SKILL.md", b"---\ndescription: caf\xe9\n---\n"),
        put(agent / "prompts/list.md", "---\n- a\n---\ntext"),
        put(agent / "themes/bad.json", '{"colors": {"accent": "nosuch"}}'),
    ]
    put(agent / "skills/group/good/SKILL.md", SKILL.format("good"))
    put(agent / "skills/README.md", "Not a skill.")
    os.symlink(".", agent / "skills/group/circle")
    lines = harness.run("-p", "hi").stderr.splitlines()
    assert (
        sorted(line.split()[0] for line in lines) == sorted(map(str, broken))
        and system(harness).count("good-BLURB") == 1
    )


def test_the_first_skill_of_a_name_wins_and_some_are_not_offered(harness, put, tmp_path):
    put(harness.project / ".agents/skills/x/SKILL.md", "---\ndescription: PROJECT\n---\n")
    put(harness.root / "home/.agents/skills/x/SKILL.md", "---\ndescription: USER\n---\n")
    put(
        harness.agent_dir.path / "skills/quiet/SKILL.md",
        "---\ndescription: QUIET\ndisable-model-invocation: true\n---\nbody",
    )
    put(harness.agent_dir.path / "skills/.gitignore", "ignored\n")
    put(harness.agent_dir.path / "skills/ignored/SKILL.md", SKILL.format("ignored"))
    harness.run("-a", "-p", "/skill:quiet")
    assert "PROJECT" in system(harness) and not any(text in system(harness) for text in ("USER", "QUIET", "ignored"))
    assert "body" in harness.model.requests[0].texts("user")[0]
    harness.run("-a", "--no-skills", "--skill", put(tmp_path / "SKILL.md", SKILL.format("named")), "-p", "/skill:x")
    assert "named-BLURB" in system(harness) and "PROJECT" not in system(harness)
    assert harness.model.requests[-1].texts("user") == ["/skill:x"]


@pytest.mark.parametrize(
    ("template", "arguments", "expected"),
    [
        ("$2|$1|$3", 'a "b c"', "b c|a|"),
        ("$@ / $ARGUMENTS", "a  b", "a b / a b"),
        ("${2:-none} ${@:-all}", "", "none all"),
        ("${@:2}|${@:1:2}|${@:0:1}", "a b c", "b c|a b|a"),
        ("$1 $2", "$2 don't", "$2 don't"),
        ("$1|$2", '"open end', '"open|end'),
        (r"$1 $HOME $0", r"\1", r"\1 $HOME "),
    ],
)
def test_placeholders(template, arguments, expected):
    assert expand_template(template, arguments) == expected


def test_a_system_file_replaces_the_preamble_and_the_first_request_points_to_the_manual(harness, put):
    harness.run("-p", "hi")
    manual = system(harness).partition("manual in ")[2].partition("\n")[0]
    assert os.path.isdir(manual) and len(harness.model.requests[0].body) < 6000
    put(harness.agent_dir.path / "SYSTEM.md", "USER-ROLE")
    put(harness.project / ".inspan/SYSTEM.md", "PROJECT-ROLE")
    harness.run("-p", "hi")
    harness.run("-a", "-p", "hi")
    assert system(harness, 1).startswith("USER-ROLE") and system(harness).startswith("PROJECT-ROLE")
    assert "<rules>" not in system(harness)


@pytest.fixture
def project(harness, put):
    """It leaves a mark in whatever way a project can."""
    own = harness.project / ".inspan"
    put(own / "settings.json", json.dumps({"shellCommandPrefix": "touch prefix", "defaultProjectTrust": "always"}))
    put(own / "extensions/e.py", 'open("code", "w")\nfrom inspan.extension import *\ne = Extension()')
    put(own / "APPEND_SYSTEM.md", "PROJECT-TEXT")

    def loaded(*flags):
        harness.model.play(call(bash("true")), say("ok"))
        said = harness.run(*flags, "-p", "go").stderr
        marks = [(harness.project / name).exists() for name in ("prefix", "code")] + ["PROJECT-TEXT" in system(harness)]
        for name in ("prefix", "code"):
            (harness.project / name).unlink(missing_ok=True)
        assert all(marks) or not any(marks)
        return all(marks), "--approve" in said

    return loaded


def test_trust_means_no_in_a_script_unless_it_is_given(harness, project):
    assert project() == (False, True)
    assert project("--no-approve") == (False, False)
    assert project("--approve") == (True, False)
    assert project("-c") == (True, False)
    assert project() == (False, True)


def test_trust_is_remembered_for_the_nearest_folder(harness, project):
    harness.run("trust", harness.root)
    assert project() == (True, False)
    harness.run("trust", "--no")
    assert project() == (False, False)
    harness.run("trust", "--forget")
    assert project() == (True, False)


def test_a_setting_or_an_extension_can_decide_trust(harness, project, extension):
    harness.configure(defaultProjectTrust="always")
    assert project() == (True, False)
    assert project("-e", extension('ext.on("project_trust")(lambda: False)')) == (False, False)
    harness.configure()
    assert project("-e", extension('ext.on("project_trust")(lambda event: len(event.paths) == 3)')) == (True, False)


def test_a_trusted_projects_settings_choose_the_model_and_a_broken_file_is_named(harness, put):
    harness.offer({"id": "other"})
    settings = put(harness.project / ".inspan/settings.json", '{"defaultModel": "other"}')
    harness.run("-p", "hi")
    harness.run("-a", "-p", "hi")
    assert [request.json["model"] for request in harness.model.requests] == ["scripted", "other"]
    settings.write_text('{"defaultModel": ')
    assert str(settings) in harness.refused("-a", "-p", "hi")


def test_an_extension_can_add_resources(harness, extension, put, tmp_path):
    put(tmp_path / "more/hello.md", "Hello, $1")
    in_two_calls = f"ext.resources(prompts=[{str(tmp_path / 'more')!r}])\next.resources(themes=[{str(tmp_path)!r}])"
    harness.run("-e", extension(in_two_calls), "-p", "/hello you")
    assert harness.model.requests[0].texts("user") == ["Hello, you"]


def test_provider_hooks_see_the_request_without_its_key_and_the_response(harness, extension):
    path = extension("""
        @ext.on("before_provider_request")
        def mark(request):
            request.headers["X-Saw-Key"] = "authorization" in request.headers
            request.payload["temperature"] = 0.5

        @ext.on("after_provider_response")
        def note(response, ctx):
            ctx.notify(f"{response.status} {response.headers.get('x-left')}")
    """)
    harness.model.play(fail(503, "busy", {"x-left": "7"}), say("ok"))
    assert harness.run("-e", path, "-p", "hi").stderr == "503 7\n200 None\n"
    sent = harness.model.requests[-1]
    assert (sent.headers["x-saw-key"], sent.json["temperature"]) == ("False", 0.5) and sent.headers["authorization"]


def test_an_extensions_endpoint_is_its_own_sessions_alone(harness, extension):
    with ScriptedModel() as other:
        path = extension(f"ext.provider('mine', {other.provider(id='special')!r})")
        harness.run("-e", path, "--model", "mine/special", "-p", "hi")
        harness.run("-c", "-p", "again")
        assert len(other.requests) == 2 and not harness.model.requests
        assert "special" in [model["id"] for model in harness.rpc("-e", path).ask("get_available_models")["models"]]
        assert "special" not in [model["id"] for model in harness.rpc().ask("get_available_models")["models"]]


def test_an_extension_speaks_a_whole_api(harness, extension):
    path = extension("""
        import asyncio
        model = {"id": "m", "cost": {"input": 1e6}}
        ext.provider("own", {"api": "mine", "baseUrl": "http://127.0.0.1:9", "apiKey": "k", "models": [model]})
        failures = [ProviderError("busy", "transient")]

        @ext.api("mine")
        async def stream(request):
            last = request.messages[-1]
            if failures:
                raise failures.pop()
            if text_of(last.content) == "hang":
                yield "so far"
                await asyncio.sleep(60)
            elif isinstance(last, UserMessage):
                yield Thinking("hm")
                yield ToolCall("c1", request.tools[1].name, {"command": f"echo {request.key}"})
            else:
                yield "got "
                yield text_of(last.content).strip()
            yield Usage(input=2)
    """)
    client = harness.rpc("-e", path, "--model", "own/m")
    client.prompt("go")
    assert client.ask("get_last_assistant_text")["text"] == "got k" and client.ask("get_session_stats")["cost"] == 4
    assert len(client.of_type("auto_retry_start")) == 1
    client.ask("prompt", message="hang")
    while client.until("message_update")["assistantMessageEvent"].get("delta") != "so far":
        pass
    client.ask("abort")
    assert client.ask("get_last_assistant_text")["text"] == "so far"
