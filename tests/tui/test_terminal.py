"""The real command in a real terminal."""

import os
import pty
import select
import signal
import subprocess
import sys
import time

import pytest

from inspan.frontends.testing.scripted_model import Response, call, chunk, ending, say
from support.fleet import GATED, Lines, bash, is_alive, wait_for
from support.tui import Stream

MODES = "#{alternate_on}#{mouse_any_flag}#{cursor_flag}#{wrap_flag}"


def app_in(harness):
    (pid,) = wait_for(lambda: harness.pids(sys.executable))
    return pid


def assert_restored(window):
    assert window.variable(MODES) == "0011"
    window.send("clear; stty -a | grep -c -- ' -icanon\\| -echo ' | sed s/^/raw=/")
    window.see("raw=0")


def test_two_apps_a_tail_and_a_script_share_one_session(harness, tmux):
    harness.model.play((reply := Stream()).response, say("went left"), say("went right"), say("and back"))
    one = tmux.inspan("task")
    reply.say("from the start")
    one.see("from the start")
    two = tmux.inspan("attach")
    two.see("› task", "from the start", "with tui")
    session = harness.json("ps")[0]["id"]
    tail, script = Lines(harness.start("tail", "-f", session).stdout), harness.rpc("--session", session)
    two.send("left")
    one.see("steering: left", "with rpc, tui")
    one.type("back")
    one.press("M-Enter")
    two.see("follow-up: back")
    script.ask("steer", message="right")
    reply.end()
    for window in (one, two):
        window.see("from the start", "› left", "went left", "› right", "went right", "› back", "and back")
    assert "went right" in tail.until("and back")
    script.until("agent_settled")
    two.see(without=["esc stops"])
    two.press("C-d")
    two.see("status 0", f"inspan attach {session[-8:]}")
    assert_restored(two)
    one.see("with rpc ·")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_restores_the_terminal(harness, tmux, number):
    window = tmux.inspan()
    window.see("% of")
    assert window.variable(MODES) == "1100"
    os.kill(app_in(harness), number)
    window.see(f"status {128 + number}")
    assert_restored(window)


def test_a_crash_restores_the_terminal_and_shows_no_secret(harness, tmux, monkeypatch):
    broken = (
        "import inspan.frontends.tui.actions.scroll as s; s.ScrollActions.fold_tools = lambda _, key='s3' * 2: 1 / 0"
    )
    monkeypatch.setattr(
        harness, "command", [sys.executable, "-c", f"{broken}; from inspan.frontends.cli import main; main()"]
    )
    window = tmux.inspan(size=(100, 200))
    window.see("% of")
    window.press("C-o")
    assert "s3s3" not in window.see("ZeroDivisionError", "status 1")
    assert_restored(window)


def test_suspending_and_an_external_editor(harness, tmux):
    harness.configure(externalEditor="perl -pi -e s/rough/polished/")
    window = tmux.shell()
    window.send(harness.command[0])
    window.see("% of")
    window.type("a rough draft")
    window.see("a rough draft")
    window.press("C-z")
    window.see("Stopped")
    assert_restored(window)
    window.send("fg")
    window.see("› a rough draft", "% of")
    window.press("C-g")
    window.see("› a polished draft", "% of")
    window.press("Enter")
    window.see("  ok")


def test_closing_the_window_detaches(harness, tmux):
    harness.model.play(call(bash(GATED)), say("finished alone"))
    window = tmux.inspan("task")
    window.see("● bash")
    pid = app_in(harness)
    tmux.run("kill-server")
    wait_for(lambda: not is_alive(pid), "the app to end")
    harness.release()
    wait_for(lambda: "finished alone" in harness.run("sessions", "show").stdout)


def test_resume_asks_first_and_then_sends(harness, tmux):
    harness.run("-p", "earlier work")
    window = tmux.inspan("-r", "go on")
    window.see("Sessions in", "earlier work")
    window.press("Enter")
    window.see("› earlier work", "› go on")
    window = tmux.inspan("-r", "never sent")
    window.see("Sessions in")
    window.press("Escape")
    window.see("status 0")
    assert [request.texts("user")[-1] for request in harness.model.requests] == ["earlier work", "go on"]


def test_stopping_the_fleet_ends_the_app_and_saves_the_draft(harness, tmux):
    window = tmux.inspan(size=(250, 30))
    window.see("% of")
    window.type("half a thought")
    window.see("half a thought")
    harness.run("down")
    window.see("The fleet was stopped", "Your draft is kept", "status 1")
    tmux.inspan().see("› half a thought", "left unsent")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_the_draft_for_the_next_app_in_that_folder(harness, tmux, how):
    window = tmux.inspan()
    window.see("% of")
    window.type("see \x1b[200~" + "a line\n" * 30 + "\x1b[201~")
    window.see("see [paste #1: 30 lines]")
    app = subprocess.check_output(["pgrep", "-P", window.variable("#{pane_pid}")])
    os.kill(int(app), how)
    window.see(f"status {128 + how}")
    window = tmux.inspan()
    window.see("a line", "left unsent")
    window.press("Enter")
    wait_for(lambda: harness.model.requests)
    assert harness.model.requests[0].texts("user")[-1] == "see " + ("a line\n" * 30).strip()
    assert not any(b"a line" in file.read_bytes() for file in (harness.agent_dir.path / "drafts").iterdir())


def test_the_wheel_scrolls(harness, tmux):
    harness.model.play(say("\n\n".join(f"line {number}." for number in range(40))))
    window = tmux.inspan("go")
    window.see("line 39.", without=["esc stops"])
    window.type("\x1b[<64;10;5M" * 30)
    window.see("› go", without=["line 39."])
    window.type("\x1b[<65;10;5M" * 30)
    window.see("line 39.", without=["ctrl+end"])
    window.press("F1")
    window.see("▸ Choose a model")
    window.type("\x1b[<65;10;28M")
    window.see("▸ Choose the models")


def test_the_demo_plays_in_the_app(tmux):
    window = tmux.inspan("demo", size=(100, 80))
    window.see("─ Tasks · 3 ready", "Your turn")
    window.type("c")
    window.see("Commit it")
    window.press("Enter")
    window.see("Committed", "2 ready")
    window.press("Escape")
    window.see("replies are scripted", "+ async def load_config", "and passes")
    window.press("C-d")
    window.see("status 0", without=["inspan attach", "inspan board"])


def test_attaching_needs_a_terminal(harness):
    assert "tail -f" in harness.refused("attach")


class Raw:
    """A pseudo-terminal, for the very bytes."""

    def __init__(self, harness, *arguments):
        self.screen, tty = pty.openpty()
        self.process = harness.start(*arguments, stdin=tty, stdout=tty, stderr=tty, start_new_session=True)
        self.seen = b""
        os.close(tty)

    def until(self, text):
        while text not in self.seen:
            assert select.select([self.screen], (), (), 30)[0], self.seen[-2000:]
            self.seen += os.read(self.screen, 1 << 16)


def test_a_paste_in_chunks_is_one_draft_and_no_code_comes_back(harness):
    harness.model.play(say("clip\x1b]52;c;aGk=\x07board \x1b[?1049l\x9b2JEND"))
    text = "".join(f"line {n} \x1b[31mé\r" for n in range(500))
    raw, sent = Raw(harness), f"\x1b[200~{text}\x1b[201~".encode()
    raw.until(b"% of")
    for start in range(0, len(sent), 2501):
        os.write(raw.screen, sent[start : start + 2501])
        time.sleep(0.12)  # longer than anything waits for the rest of a key
    raw.until(b"500 lines]")
    assert not harness.model.requests
    os.write(raw.screen, b"\r")
    raw.until(b"END")
    assert harness.model.requests[0].texts("user") == [text.replace("\r", "\n")]
    assert not any(code in raw.seen for code in (b"\x1b]52", b"\x1b[?1049l", "\x9b".encode()))
    os.close(raw.screen)
    assert raw.process.wait(30) == 128 + signal.SIGHUP


def test_a_notice_comes_when_nobody_is_looking(harness):
    harness.configure(notify="desktop")
    raw = Raw(harness, "task")
    raw.until(b"\x1b]9;inspan: ok\x07\x07")
    os.close(raw.screen)


def test_a_stalled_app_holds_nobody_up_and_catches_up(harness):
    raw = Raw(harness, "hello")
    raw.until(b"ok")
    raw.process.send_signal(signal.SIGSTOP)
    harness.model.play(Response([chunk({"content": "w "}) * 100_000, chunk({"content": "THEEND"}), ending()]))
    assert harness.run("-c", "-p", "a lot").stdout.endswith("THEEND\n")
    raw.process.send_signal(signal.SIGCONT)
    raw.until(b"THEEND")
    os.close(raw.screen)
