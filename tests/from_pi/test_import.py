"""`inspan import --from-pi`, on folders as people keep them."""

import json
import os
import pty
import re
import select

import pytest

from support.fleet import wait_for
from support.folders import Link, build, recorded, skill, system_prompt, tool_names
from support.mcp_server import entry, tool
from support.tui import drive

PI = ".pi/agent"
TEST = {"defaultProvider": "test", "defaultModel": "scripted"}
OAUTH = {"type": "oauth", "access": "ACCESS-OF-PI", "refresh": "REFRESH-OF-PI", "expires": 9e12}
THEME = {"name": "Dusk", "vars": {"a": "#88c0d0"}, "colors": {"accent": "a", "text": ""}, "export": {}}


def session(name):
    header = {"type": "session", "version": 3, "id": name, "timestamp": "2026-01-01T00:00:00Z", "cwd": "/"}
    message = {"type": "message", "id": "a", "parentId": None, "message": {"role": "user", "content": "hello"}}
    return f"{json.dumps(header)}\n{json.dumps(message)}\n"


# By owner: the files in the home folder, what must be in the system prompt, and what the report must name.
FOLDERS = {
    "plain": ({f"{PI}/AGENTS.md": "RULE-1", f"{PI}/skills/a/SKILL.md": skill("a")}, ["RULE-1", "ABOUT-a"], []),
    "stow": (
        {
            "dot/AGENTS.md": "RULE-1 @more.md",
            "dot/more.md": "RULE-2",
            "dot/skills/a/SKILL.md": skill("a"),
            "dot/settings.json": TEST,
            "dot/keys.json": {"tui.select.up": ["up", "ctrl+p"]},
            f"{PI}/AGENTS.md": Link("../../dot/AGENTS.md"),
            f"{PI}/skills": Link("../../dot/skills"),
            f"{PI}/settings.json": Link("../../dot/settings.json"),
            f"{PI}/keybindings.json": Link("../../dot/keys.json"),
        },
        ["RULE-1", "RULE-2", "ABOUT-a"],
        ["The link settings.json"],
    ),
    "whole folder linked": (
        {
            "dot/pi/agent/skills/a": Link("../../../shared/a"),
            "dot/shared/a/SKILL.md": skill("a"),
            ".pi": Link("dot/pi"),
        },
        ["ABOUT-a"],
        [],
    ),
    "skills installer": (
        {
            ".agents/skills/a/SKILL.md": skill("a"),
            ".agents/skills/off/SKILL.md": skill("off"),
            f"{PI}/skills/a": Link("../../../.agents/skills/a"),
            f"{PI}/skills/off": Link("../../../.agents/skills/off"),
            f"{PI}/skills/gone": Link("../../../.agents/skills/gone"),
            f"{PI}/settings.json": TEST | {"skills": ["-skills/off/SKILL.md"]},
        },
        ["ABOUT-a"],
        ["skills/gone"],
    ),
    "listed paths": (
        {
            ".claude/skills/a/SKILL.md": skill("a"),
            ".claude/skills/off/SKILL.md": skill("off"),
            f"{PI}/own/b/SKILL.md": skill("b"),
            f"{PI}/skills/c/SKILL.md": skill("c"),
            f"{PI}/settings.json": TEST
            | {"skills": ["../../.claude/skills", "-../../.claude/skills/off", "./own", f"-~/{PI}/skills/c", "~/none"]},
        },
        ["ABOUT-a", "ABOUT-b"],
        ["~/none"],
    ),
    "collector": (
        {
            f"{PI}/npm/node_modules/@x/kit/package.json": {"pi": {"skills": ["res/*"], "extensions": ["i.ts"]}},
            f"{PI}/npm/node_modules/@x/kit/res/a/SKILL.md": skill("a"),
            f"{PI}/npm/node_modules/@x/kit/res/off/SKILL.md": skill("off"),
            f"{PI}/git/github.com/u/looks/themes/dusk.json": THEME,
            f"{PI}/git/github.com/u/looks/extensions/tool.py": "raise OSError",
            f"{PI}/extensions/permission-gate.ts": "",
            f"{PI}/agents/scout.md": "",
            f"{PI}/settings.json": TEST
            | {
                "theme": "Dusk",
                "extensions": ["~/x.ts", "-extensions/y.ts"],
                "packages": [
                    {"source": "npm:@x/kit@1.2", "skills": ["!off"]},
                    "git:git@github.com:u/looks.git@v1",
                    "npm:pi-mcp-adapter",
                    ".",
                ],
            },
        },
        ["ABOUT-a"],
        [
            "2 packages",
            "the code of npm:@x/kit",
            "pi-mcp-adapter (MCP is built in)",
            "gate.ts (set `approvals`)",
            "agents/",
            "x.ts",
        ],
    ),
    "subscriber": (
        {f"{PI}/auth.json": dict.fromkeys(("anthropic", "openai-codex", "github-copilot"), OAUTH)},
        [],
        ["inspan login anthropic", "inspan login chatgpt", "Copilot"],
    ),
    "old version": (
        {
            "sk/a/SKILL.md": skill("a"),
            f"{PI}/settings.json": TEST | {"queueMode": "all", "skills": {"customDirectories": ["~/sk"]}},
            f"{PI}/keybindings.json": {"cycleModelForward": "alt+p", "jumpForward": "ctrl+]"},
        },
        ["ABOUT-a"],
        ["jumpForward"],
    ),
    "tinkerer": (
        {
            f"{PI}/settings.json": TEST
            | {"quietStartup": "header", "tuiMode": "regular", "retry": {"provider": {}}, "treeFilterMode": 3},
            f"{PI}/keybindings.json": {"$schema": "x", "app.exit": {"key": "q"}, "tui.altScreen.search": "ctrl+f"},
        },
        [],
        ["tuiMode", "retry.provider (use", "treeFilterMode", "app.exit"],
    ),
    "many servers": (
        {
            f"{PI}/mcp.json": {
                "imports": ["cursor"],
                "mcpServers": {"old": {"type": "sse", "url": "http://127.0.0.1:9"}, "off": {"enabled": False}},
            },
            f"{PI}/mcp-auth.json": {"a": OAUTH},
        },
        [],
        ["server old", '"imports"', "inspan mcp login"],
    ),
    "prompt writer": (
        {
            f"{PI}/CLAUDE.md": "@rules/a.md",
            f"{PI}/rules/a.md": "RULE-1 @b.md",
            f"{PI}/rules/b.md": "RULE-2",
            f"{PI}/APPEND_SYSTEM.md": "\ufeffRULE-3\r\n",
            f"{PI}/skills/a/SKILL.md": f"---\ndescription: ABOUT-a. Use when: {'asked, ' * 200}RULE-4\n---\n",
        },
        ["RULE-1", "RULE-2", "RULE-3", "RULE-4", "ABOUT-a"],
        [],
    ),
    "historian": (
        {
            f"{PI}/sessions/--a--/1_one.jsonl": session("one"),
            f"{PI}/sessions/--a--/notes.jsonl": "{}\n",
            "elsewhere/2_two.jsonl": session("two"),
            f"{PI}/settings.json": TEST | {"sessionDir": "~/elsewhere"},
        },
        [],
        ["2 sessions", "notes.jsonl"],
    ),
}


@pytest.fixture
def home(harness):
    """A home folder for Pi's files, and no configuration of ours."""
    harness.agent_dir.settings.unlink()
    harness.agent_dir.models.unlink()
    return harness.root / "home"


def with_model(harness, home, files):
    build(home, files)
    usual = {"settings.json": TEST, "models.json": {"providers": {"test": harness.model.provider()}}}
    build(home / PI, {name: content for name, content in usual.items() if not (home / PI / name).exists()})


def own(harness, name):
    return json.loads((harness.agent_dir.path / name).read_text())


@pytest.mark.parametrize("owner", FOLDERS)
def test_a_folder_works_after_one_command(harness, home, owner):
    files, prompted, named = FOLDERS[owner]
    with_model(harness, home, files)
    before = recorded(home)
    report = harness.run("import", "--from-pi").stdout
    assert all(words in report for words in named), report
    assert "Not imported" in report if named else "Not imported" not in report
    assert "nothing new" in (again := harness.run("import", "--from-pi").stdout) and "were kept" not in again
    assert "no theme" not in harness.run("doctor").stdout

    @drive(harness)
    async def _(me):
        me.send("hi")
        await me.see("  ok", without=["skipped"])

    assert sorted(re.findall(r"(?:RULE|ABOUT)-\w+", system_prompt(harness))) == sorted(prompted)
    assert recorded(home) == before and b"-OF-PI" not in repr(recorded(harness.agent_dir.path)).encode()


def test_keys_and_servers_are_used_and_a_plan_is_never_swapped_for_a_key(harness, home, tmp_path):
    provider = harness.model.provider() | {"compat": {"supportsStore": False}}
    del provider["apiKey"]
    server = entry(tmp_path, tools=[tool("look"), tool("drop")], config={"toolExposure": {"drop": "hidden"}})
    files = {
        "models.json": {"providers": {"test": provider, "openai-codex": {"modelOverrides": {}}}},
        "auth.json": {"test": {"type": "api_key", "key": "KEY-FROM-PI"}, "openai": OAUTH, "anthropic": OAUTH},
        "mcp.json": {"mcpServers": server},
        "settings.json": TEST,
    }
    build(home / PI, files)
    harness.env["ANTHROPIC_API_KEY"] = "KEY-OF-THE-SHELL"
    report = harness.run("import", "--from-pi", home / ".pi").stdout
    assert "ANTHROPIC_API_KEY, which is not billed to your plan" in report
    assert "compat.supportsStore" in report and "KEY-FROM-PI" not in report
    assert not harness.run("-p", "hi").stderr and tool_names(harness)[-1:] == ["mcp__s__look"]
    assert harness.model.requests[-1].headers["authorization"] == "Bearer KEY-FROM-PI"
    assert own(harness, "auth.json")["openai"] == {"type": "oauth"} and not harness.agent_dir.auth.stat().st_mode & 0o77


def test_nothing_of_ours_is_replaced_mixed_or_hidden(harness, home):
    ours = {
        "settings.json": '{\n  // mine\n  "defaultModel": "mine", "retry": {"maxRetries": 1}, "skills": ["!x"]\n}',
        "CLAUDE.md": "OURS",
        "skills/a/SKILL.md": "OURS",
        "auth.json": {"groq": {"key": "ours"}},
    }
    build(harness.agent_dir.path, ours)
    theirs = {
        "settings.json": TEST | {"retry": {"maxRetries": 9, "enabled": False}, "skills": ["!y"]},
        "AGENTS.md": "THEIRS",
        "skills": Link("../../linked"),
        "auth.json": {"groq": {"key": "theirs"}, "xai": {"key": "new"}},
    }
    build(home / PI, theirs)
    build(home / "linked", {"a/SKILL.md": "THEIRS", "a/run.sh": "", "b/SKILL.md": skill("b")})
    kept = harness.json("import", "--from-pi")["kept"]
    assert kept[:3] == ["CLAUDE.md", "skills/a", "groq in auth.json"] and len(kept) == 5
    text = harness.agent_dir.settings.read_text()
    merged = {"defaultModel": "mine", "retry": {"maxRetries": 1, "enabled": False}, "skills": ["!x", "!y"]}
    assert "// mine" in text and json.loads(re.sub(r"// mine|,(?=\s*})", "", text)) == merged
    assert [login["key"] for login in own(harness, "auth.json").values()] == ["ours", "new"]
    agent = harness.agent_dir.path
    assert os.listdir(agent / "skills/a") == ["SKILL.md"] and not (agent / "AGENTS.md").exists()
    assert (agent / "skills/b").resolve() == home / "linked/b"


def test_a_broken_file_costs_only_itself_and_comes_once_it_is_mended(harness, home):
    with_model(harness, home, {f"{PI}/settings.json": '{"theme": "dark" "a": 1}', f"{PI}/AGENTS.md": "RULE"})
    report = harness.run("import", "--from-pi", status=1).stdout
    assert "line 1, column 18" in report and "1 instruction file, 1 provider" in report
    build(home / PI, {"settings.json": {"defaultProvider": "github-copilot", "defaultModel": "x", "theme": "dark"}})
    assert "/model" in harness.run("import", "--from-pi").stdout and own(harness, "settings.json") == {"theme": "dark"}
    assert "none of Pi's files" in harness.refused("import", "--from-pi", harness.project)


def test_a_projects_folder_goes_beside_it_and_reaches_no_further(harness):
    build(harness.root, {"home/private.json": {"mcpServers": {"a": {"command": "SECRET"}}}})
    files = {"skills/a": Link("../../shared/a"), "settings.json": {"defaultTools": ["read"]}}
    build(harness.project / ".pi", files | {"mcp.json": Link("../../home/private.json")})
    build(harness.project, {"shared/a/SKILL.md": skill("a")})
    assert "--from-pi .pi" in harness.run("doctor").stdout
    assert "outside the project" in harness.run("import", "--from-pi", ".", status=1).stdout
    assert os.readlink(harness.project / ".inspan/skills/a") == "../../shared/a"
    harness.run("-a", "-p", "hi")
    assert "ABOUT-a" in system_prompt(harness) and tool_names(harness) == ["read"]
    assert "SECRET" not in repr(recorded(harness.project)) and "defaultTools" not in own(harness, "settings.json")


def test_the_first_run_offers_it_once(harness, home):
    def converse(*exchanges):
        """Runs the TUI on a terminal. Each exchange is a text to wait for, and what to type then."""
        screen, terminal = pty.openpty()
        process = harness.start("hi", stdin=terminal, stdout=terminal, stderr=terminal, start_new_session=True)
        seen = bytearray()

        def shows(text):
            seen.extend(os.read(screen, 65536) if select.select([screen], [], [], 0)[0] else b"")
            return text in seen

        for text, typed in exchanges:
            wait_for(lambda text=text: shows(text), text)
            os.write(screen, typed)
        process.kill()
        process.wait()
        os.close(screen)
        os.close(terminal)
        return seen

    with_model(harness, home, {})
    converse((b"from Pi? [Y/n]", b"n\n"), (b"Welcome", b""))
    assert b"[Y/n]" not in converse((b"Welcome", b"")) and not harness.agent_dir.settings.exists()
    (harness.agent_dir.path / "pi-import-offered").unlink()
    converse((b"from Pi? [Y/n]", b"\n"), (b"Press Enter", b"\n"), (b"scripted", b""))
    assert own(harness, "settings.json") == TEST
