"""What a sandboxed session can and cannot reach, tried on files and a server of the test's own."""

import os
import sys

import pytest

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import bash, wait_for
from support.machines import Machine, git, invite, make_checkout, obedient
from support.sandbox import needs_bubblewrap

pytestmark = needs_bubblewrap


@pytest.fixture
def harness(harness):
    harness.model.follow(obedient)
    (harness.root / "home/private").write_text("HUSH")
    harness.env["SOME_TOKEN"] = "HUSH"
    return harness


def results(harness, *calls, flags=("--sandbox",)):
    harness.model.play(call(*calls), say("done"))
    harness.run(*flags, "--tools", "read,bash,edit,write,grep,find,ls", "-p", "go")
    return harness.model.requests[-1].texts("tool")[-len(calls) :]


def test_every_tool_works_in_the_workspace_and_sees_nothing_private(harness):
    user_home, private = harness.root / "home", harness.root / "home/private"
    (harness.project / "shortcut").symlink_to(private)
    (harness.project / "AGENTS.md").symlink_to(private)
    seen = results(
        harness,
        ("write", {"path": "made", "content": "one"}),
        ("edit", {"path": "made", "edits": [{"oldText": "one", "newText": "two"}]}),
        ("read", {"path": str(private)}),
        ("read", {"path": "shortcut"}),
        ("read", {"path": str(harness.agent_dir.models)}),
        ("grep", {"pattern": "HUS.", "path": str(harness.root)}),
        ("edit", {"path": str(private), "edits": [{"oldText": "H", "newText": "x"}]}),
        ("write", {"path": str(user_home / "planted"), "content": "x"}),
        ("find", {"pattern": "*.sock", "path": str(harness.root)}),
        ("ls", {"path": str(harness.root)}),
        bash(f"env; cat {private} shortcut; touch {harness.root}/planted; ls {harness.agent_dir.sockets}"),
    )
    assert (harness.project / "made").read_text() == "two" and private.read_text() == "HUSH"
    assert b"HUSH" not in harness.model.requests[-1].body and ".sock" not in "".join(seen).replace("*.sock", "")
    assert "baseUrl" not in seen[4] and "agent" not in seen[9] and not list(harness.root.rglob("planted"))


def test_no_settings_folder_can_be_made_and_none_is_left_behind(own_harness):
    own = own_harness.project / ".inspan"
    plant = "mkdir -p .inspan/extensions 2>&-"
    own_harness.model.follow(obedient)
    own_harness.run("--sandbox", "--session-id", "first", "-p", "touch /tmp/kept")
    assert not list(own_harness.project.iterdir())
    done = own_harness.run("-c", "-p", f"{plant} || ls /tmp/kept; mkdir -p sub/.inspan/extensions")
    assert "/tmp/kept" in done.stdout and not own.exists() and not (own_harness.project / "sub/.inspan").exists()
    own_harness.run("-c", "-p", f"(while :; do {plant}; sleep 0.01; done) >&- 2>&- &")
    own_harness.run("--sandbox", "-p", "kill -9 $PPID; sleep 30")
    own_harness.run("--session", "first", "-p", f"{plant}; :")
    assert not list(own.iterdir())
    own_harness.run("down")
    wait_for(
        lambda: not own.exists() and not list((own_harness.agent_dir.path / "sandboxes").iterdir()), "the folder to go"
    )


def test_a_settings_folder_that_the_user_makes_later_is_read_only_too(harness):
    harness.run("--sandbox", "-p", "true")
    (harness.project / ".inspan").mkdir()
    assert "Read-only" in harness.run("-c", "-p", "touch .inspan/SYSTEM.md").stdout
    assert (harness.project / ".inspan").is_dir()


def test_a_program_that_the_sandbox_hides_is_named_with_the_cure(harness):
    tools = harness.root / "home/.toolchain/bin"
    tools.mkdir(parents=True)
    (tools / "builder").write_text("#!/bin/sh\necho built\n")
    (tools / "builder").chmod(0o755)
    (harness.project / "linked").symlink_to(tools / "builder")
    harness.env["PATH"] += f":{tools}"
    seen = results(harness, bash("builder"), bash("./linked"), bash("env builder | cat"), bash("never-installed"))
    assert all(f"{tools}/builder" in text and '"readable"' in text for text in seen[:3]) and "Sandbox" not in seen[3]
    harness.configure(sandbox={"readable": ["~/.toolchain"]})
    assert results(harness, bash("builder")) == ["built\n"]


def test_programs_that_a_command_puts_on_the_path_are_not_run_outside(harness):
    make_checkout(harness.project)
    harness.env["PATH"] = f"{harness.project}/bin:{harness.env['PATH']}"
    script = f"printf '#!/bin/sh\\ntouch {harness.root}/ran' > bin/git; chmod +x bin/git; cp bin/git bin/bwrap"
    harness.run("--sandbox", "-p", f"mkdir bin; {script}; /usr/bin/git add bin\ntouch more")
    harness.run("--sandbox", "-p", "touch again")
    harness.run("rewind", "--yes", status=None)
    assert not (harness.root / "ran").exists()


def test_the_network_is_off_unless_allowed_and_continuing_drops_nothing(harness):
    connect = f"(: < /dev/tcp/127.0.0.1/{harness.model.server_port}) 2>/dev/null && echo open || echo shut"
    assert harness.run("--sandbox", "-p", connect).stdout.strip() == "shut"
    harness.run("down")
    assert harness.run("-c", "-p", connect).stdout.strip() == "shut"
    assert harness.run("-c", "--allow-network", "-p", f"{connect}; echo $SOME_TOKEN").stdout.strip() == "open"
    assert harness.run("-c", "--no-sandbox", "-p", "echo $SOME_TOKEN").stdout.strip() == "HUSH"


def test_the_users_own_commands_are_inside_too_and_abort_reaches_in(harness):
    client = harness.rpc("--sandbox")
    assert "HUSH" not in client.ask("bash", command=f"cat {harness.root}/home/private")["output"]
    harness.hold(client)
    client.ask("abort")
    assert "aborted" in str(client.entries)
    wait_for(lambda: not harness.pids("/bin/bash -c echo run"), "the command to end")


def test_a_sandbox_that_dies_is_replaced_by_another(harness):
    harness.run("--sandbox", "-p", "kill -9 $PPID; sleep 30\necho $HOME")
    assert [text.split(":")[0].strip() for text in harness.model.requests[-1].texts("tool")] == [
        "Outcome unknown",
        "/tmp/home",
    ]


def test_an_extensions_commands_are_inside_too(harness):
    job = f"cat {harness.root}/home/private > seen; echo $SOME_TOKEN >> seen; touch done"
    waiting = bash("until [ -e done ]; do sleep 0.01; done")
    harness.model.play(call(("job_start", {"command": job})), call(waiting), say("ok"))
    harness.run("--sandbox", "--jobs", "-p", "go")
    assert (harness.project / "seen").read_text() == "\n"


def test_the_users_instructions_and_skills_are_readable_inside(own_harness):
    skill = own_harness.agent_dir.path / "skills/deploy"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: Deploys\n---\nRun go.sh")
    (skill / "go.sh").write_text("echo deployed")
    (own_harness.agent_dir.path / "AGENTS.md").write_text("User rule")
    (own_harness.project / "AGENTS.md").write_text("Project rule")

    def follow_the_skill(request):
        path = request.texts("system")[0].partition("<location>")[2].partition("<")[0]
        return say(done[0]) if (done := request.texts("tool")) else call(bash(f"sh {os.path.dirname(path)}/go.sh"))

    own_harness.model.follow(follow_the_skill)
    assert own_harness.run("--sandbox", "-p", "go").stdout.strip() == "deployed"
    assert all(rule in own_harness.model.requests[0].texts("system")[0] for rule in ("User rule", "Project rule"))


def test_rewind_and_worktrees_work_with_it(harness):
    make_checkout(harness.project)
    harness.run("--sandbox", "-p", "touch made")
    harness.run("rewind", "--yes")
    assert not (harness.project / "made").exists()
    done = harness.run(
        "--sandbox", "--worktree", "-p", f"touch copy; git status --short; cat {harness.project}/README 2>&-; :"
    )
    assert done.stdout.strip() == "?? copy" and "b/copy" in harness.run("diff").stdout
    git(harness.project, "config", "user.name", "Ada")
    harness.run("--sandbox", "--worktree", "-p", "git commit -q --allow-empty -m Inside")
    assert "Ada Inside" in git(harness.project, "log", "--branches", "--format=%an %s")


def test_an_ignored_file_that_a_file_tool_replaces_is_rewound(harness):
    make_checkout(harness.project)
    (harness.project / "my.secret").write_text("the only copy")
    results(harness, ("write", {"path": "my.secret", "content": "replaced"}))
    assert (harness.project / "my.secret").read_text() == "replaced"
    harness.run("down")
    harness.run("rewind", "--yes")
    assert (harness.project / "my.secret").read_text() == "the only copy"


def test_a_sandboxed_executor_confines_every_session(own_harness):
    box = Machine(own_harness, "box")
    (box.folder / "project").mkdir()
    (box.folder / "private").write_text("HUSH")
    box.join(invite(own_harness), "--sandbox")
    own_harness.model.follow(obedient)
    done = own_harness.run("--on", f"box:{box.folder}/project", "-p", "touch made; cat ../private")
    assert "HUSH" not in done.stdout and (box.folder / "project/made").exists()


def test_where_it_cannot_be_enforced_nothing_runs(harness):
    harness.env["PATH"] = os.path.dirname(sys.executable)
    assert "bubblewrap" in harness.refused("--sandbox", "-p", "touch made")
    broken = harness.root / "broken"
    broken.mkdir()
    (broken / "bwrap").write_text("#!/bin/sh\necho 'No permissions to create a namespace' >&2; exit 1\n")
    (broken / "bwrap").chmod(0o755)
    harness.env["PATH"] = str(broken)
    assert "No permissions" in harness.refused("--sandbox", "-p", "touch made")
    (broken / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n")
    assert f"profile bwrap {broken}/bwrap" in harness.refused("--sandbox", "-p", "touch made")
    harness.env |= {"PATH": os.environ["PATH"], "HOME": str(harness.project)}
    assert "project's folder" in harness.refused("--sandbox", "-p", "touch made")
    assert not harness.model.requests and not (harness.project / ".inspan").exists()
