"""One odd line costs only itself, is named, and lifts no restriction."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import convert

from inspan.actors.executor.resources.frontmatter import read_frontmatter
from inspan.bus.model.settings import Settings
from inspan.frontends.tui.input.keymap import Keymap
from inspan.frontends.tui.preferences import Preferences
from inspan.runtime.settings_files import repaired_settings
from support.folders import Link, build, skill, system_prompt, tool_names
from support.mcp_server import configure, entry, tool
from support.tui import drive

KEYS = [*Settings.__struct_encode_fields__, *Preferences.__struct_encode_fields__, "enabled", "source", "max_cost"]
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, -1, 1.5, 10**30, "", "true", "7", "all", "nan"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=4))
def test_any_settings_are_repaired_and_the_sound_keys_kept(content):
    for shape in (Settings, Preferences):
        repaired = repaired_settings(content | {"defaultModel": "m", "theme": "t"}, shape).content
        convert(repaired, shape)
        assert (repaired["defaultModel"], repaired["theme"]) == ("m", "t")
        assert not repaired_settings(repaired, shape).mistakes


@pytest.mark.parametrize(
    ("written", "meant", "is_mistake"),
    [
        ({"queueMode": "all"}, {"steeringMode": "all"}, False),
        ({"httpIdleTimeoutMs": "disabled"}, {"httpIdleTimeoutMs": 0}, False),
        ({"retry": {"maxAgentDelayMs": 5}}, {"retry": {"maxDelayMs": 5}}, False),
        ({"skills": {"customDirectories": ["a"]}}, {"skills": ["a"]}, False),
        ({"enabledModels": None}, {}, False),
        ({"unattended": {"max_cost": "1.5"}}, {"unattended": {"maxCost": 1.5}}, True),
        ({"retry": {"maxRetries": 2.0}}, {"retry": {"maxRetries": 2}}, True),
        ({"compaction": False}, {"compaction": {"enabled": False}}, True),
        ({"defaultTools": "read"}, {"defaultTools": ["read"]}, True),
        ({"defaultTools": {"read": True}}, {"defaultTools": []}, True),
        ({"images": {"blockImages": "please"}}, {"images": {"blockImages": True}}, True),
        ({"approvals": True}, {"approvals": {}}, True),
        ({"modelThinkingLevels": {"a": "low", "b": "ultra"}}, {"modelThinkingLevels": {"a": "low"}}, True),
        ({"packages": ["a", {"source": "b", "skills": 1}]}, {"packages": ["a"]}, True),
    ],
)
def test_what_an_odd_setting_comes_to(written, meant, is_mistake):
    content, mistakes = repaired_settings(written)
    assert (content, bool(mistakes)) == (meant, is_mistake)


def test_a_projects_odd_settings_leave_the_users_in_force(harness):
    harness.configure(defaultTools=["read"], defaultThinkingLevel="ultra")
    own = {"defaultTools": ["+ls"], "defaultModel": 5, "http_proxy": "http://127.0.0.1:9"}
    build(harness.project, {".inspan/settings.json": own})
    said = harness.run("-a", "-p", "hi").stderr
    assert tool_names(harness) == ["read", "ls"]
    assert all(key in said for key in ("defaultThinkingLevel", "defaultModel", "http_proxy"))


def test_the_tui_starts_with_odd_values_and_doctor_names_all_that_it_did(harness):
    harness.configure(theme={"name": "x"}, doubleEscapeAction="menu", quietStartup="header", tuiMode="regular")
    keys = {"submit": "ctrl+s", "app.exit": 5, "app.tree.filter.all": "ctrl+a"}
    files = {"keybindings.json": keys, "trust.json": {"/a": "yes!"}, "mcp.json": {"mcpServers": {"odd": {}}}}
    build(harness.agent_dir.path, files | {"AGENTS.md": Link("../gone.md"), "skills/lost": Link("../../nowhere")})

    @drive(harness)
    async def _(me):
        await me.see("doubleEscapeAction")
        me.press("a", "ctrl+s")
        await me.see("  ok")

    checks = json.loads(harness.run("doctor", "--json", status=1).stdout)
    problems = [check["detail"] for check in checks if check["status"] == "problem"]
    for word in ('"theme"', "doubleEscapeAction", "app.exit", '"/a"', "server odd", "gone.md", "nowhere"):
        assert sum(word in problem for problem in problems) == 1, (word, problems)
    notes = str([check for check in checks if check["status"] == "note"])
    assert "tuiMode" in notes and "app.tree.filter.all" in notes and len(problems) == 7


def test_pis_ids_of_actions_are_ours():
    keymap = Keymap({"tui.altScreen.pageUp": [], "newLine": "ctrl++", "tree": "ctrl+y", "selectUp": ["cmd+k", "k"]})
    assert keymap.keys["app.transcript.pageUp"] == [] and keymap.actions("ctrl+plus_sign") == ["tui.input.newLine"]
    assert keymap.actions("ctrl+y")[0] == "app.session.tree" and keymap.keys["tui.select.up"] == ["k"]
    assert len(keymap.mistakes) == 1 and not keymap.unknown


def test_what_is_switched_off_stays_off(harness, tmp_path):
    home = harness.root / "home"
    names = ("on", "off", "old-a", "old-kept", "group/deep", "by-project")
    build(harness.agent_dir.path, {f"skills/{name}/SKILL.md": skill(name.rpartition("/")[2]) for name in names})
    build(home, {f"{at}/{name}/SKILL.md": skill(name) for at, name in [(".agents/skills", "shared"), ("more", "far")]})
    kit = {f"kit/lib/{name}/SKILL.md": skill(name) for name in ("taken", "untaken", "draft")}
    build(home, kit | {"kit/package.json": {"pi": {"skills": ["./lib", "!draft"]}}})
    build(harness.agent_dir.path, {"prompts/a.md": "A", "prompts/b.md": "B", "extensions/loud.py": "raise OSError"})
    configure(harness, entry(tmp_path, tools=[tool("a")]))
    off = [
        "-skills/off/SKILL.md",
        "+skills/old-kept",
        "!old-*",
        "!**/group/**",
        "-skills/shared",
        "~/more",
        "-~/more/far",
    ]
    packages = [{"source": "~/kit", "skills": ["-lib/untaken/SKILL.md"]}]
    harness.configure(skills=off, prompts=["-prompts/b.md"], extensions=["-builtin:mcp", "!loud.py"], packages=packages)
    theirs = str(harness.agent_dir.path / "skills/by-project/SKILL.md")
    build(harness.project, {".inspan/settings.json": {"skills": [theirs, f"-{theirs}"]}})
    assert not harness.run("-a", "-p", "/a", "/b").stderr
    assert sorted(re.findall(r"ABOUT-([\w-]+)", system_prompt(harness))) == ["old-kept", "on", "taken"]
    assert harness.model.requests[-1].texts("user") == ["A", "/b"] and "mcp__s__a" not in tool_names(harness)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Reviews. Use when: asked", "Reviews. Use when: asked"),
        ("Fixes issue #12 too", "Fixes issue #12 too"),
        ("Short # a comment", "Short"),
        ("[beta] Does it", "[beta] Does it"),
        ('"Deploy" means: ship', '"Deploy" means: ship'),
        ('"Say "hi" first"', 'Say "hi" first'),
        ("`git` helper\n  over: two lines", "`git` helper over: two lines"),
        ("@alice's way\nwithout an indent", "@alice's way without an indent"),
        (">\n  Folded: one\n  two", "Folded: one two"),
    ],
)
def test_a_description_as_people_write_it(written, meant):
    fields = read_frontmatter(f"name: 'a'\ndescription: {written}\ndisable-model-invocation: true # why\n")
    assert fields == {"name": "a", "description": meant, "disable-model-invocation": "true"}


def test_imports_are_followed_once_and_not_in_code(harness):
    text = "See @docs/a.md, and @types/node.\n`@no.md`\n```\n@no.md\n```\nme@no.md\n@gone.md\n- @my\\ notes.md\n"
    files = {"docs/a.md": "RULE-A @b.md", "docs/b.md": "RULE-B @a.md @../CLAUDE.md", "my notes.md": "RULE-C"}
    build(harness.project, files | {"CLAUDE.md": text, "no.md": "RULE-NO"})
    build(harness.root, {"home/mine.md": "RULE-MINE", "agent/AGENTS.md": "@~/mine.md"})
    (warning,) = harness.run("-p", "hi").stderr.splitlines()
    assert re.findall(r"RULE-(\w+)", system_prompt(harness)) == ["MINE", "A", "B", "C"] and "@gone.md" in warning


def test_a_project_imports_nothing_from_outside_nor_its_secrets(harness):
    outside = harness.root / "home/key"
    written = [str(outside), "~/key", "../home/key", "link.md", ".env", ".git/config", "inner.md"]
    files = {".env": "SECRET", ".git/config": "# SECRET", "link.md": Link(str(outside)), "inner.md": "@~/key"}
    build(harness.project, files | {"AGENTS.md": "\n".join(f"@{path}" for path in written)})
    build(harness.root, {"home/key": "SECRET", "home/src/theirs.md": "@../key", "agent/AGENTS.md": "@~/src/theirs.md"})
    said = harness.run("-a", "-p", "hi").stderr
    assert "SECRET" not in system_prompt(harness) and said.count("was not imported") == 8
