"""Whatever is cut or killed, a tab ends up with each word once, and each message lands once."""

import pytest
from playwright.sync_api import expect

from inspan.frontends.testing.scripted_model import say
from support.fleet import PATIENCE, wait_for
from support.machines import make_checkout
from support.tasks import until
from support.tui import Stream
from support.web import Client, Device, assert_usable, button, editor, see, send, settled, start_session


class Line:
    """Stands between a device's tabs and their sockets, to lose what the server says or to cut the connection."""

    def __init__(self, device):
        self.loses_answers = False
        self.is_down = False
        self.received = []
        self._open = []
        device.context.route_web_socket("**/socket", self._connect)
        device.page.reload()

    def _connect(self, socket):
        def pass_on(message):
            if not self.loses_answers:
                self.received.append(message)
                socket.send(message)

        if self.is_down:
            socket.close()
        else:
            upstream = socket.connect_to_server()
            upstream.on_message(pass_on)
            self._open += [socket, upstream]

    def cut(self):
        self.is_down = True
        self.loses_answers = False
        while self._open:
            self._open.pop().close()
        self.received.clear()


def replies(page):
    return page.locator(".reply p")


def test_a_kill_of_the_server_in_mid_reply_loses_and_doubles_nothing(either, harness, server):
    page = either
    reply = Stream()
    harness.model.play(reply.response, say("Heard you."))
    start_session(page, harness, "count")
    reply.say("one\n\ntwo ")
    expect(replies(page)).to_have_text(["one", "two"])
    server.kill()
    expect(page.get_by_text("Offline.")).to_be_visible()
    reply.say("and a half\n\nthree")
    send(page, "sent while offline")
    see(page, "sent while offline", within="#outbox")
    editor(page).fill("half a thought")
    assert_usable(page)
    server.start()
    expect(replies(page)).to_have_text(["one", "two and a half", "three"])
    expect(page.get_by_text("Offline.")).to_be_hidden()
    see(page, "sent while offline", within=".queue")
    reply.end()
    expect(replies(page)).to_have_text(["one", "two and a half", "three", "Heard you."])
    expect(page.locator(".prompt")).to_have_text(["count", "sent while offline"])
    expect(editor(page)).to_have_value("half a thought")
    expect(page.locator("#outbox")).to_be_empty()


@pytest.mark.parametrize("role", ["coordinator", "store"])
def test_a_kill_of_an_actor_in_mid_reply_leaves_one_whole_reply(page, harness, role):
    cut = Stream()
    harness.model.play(cut.response, say("the whole answer"), say("and the next"))
    start_session(page, harness, "talk")
    cut.say("the whole")
    see(page, "the whole")
    harness.kill(role)
    if role == "store":  # the reply goes on
        cut.say(" answer")
        harness.model.play(say("and the next"))
        cut.end()
    expect(replies(page)).to_have_text(["the whole answer"])
    settled(page)
    send(page, "more")
    expect(replies(page)).to_have_text(["the whole answer", "and the next"])
    cut.end()


@pytest.mark.parametrize("also_killed", [(), ("web", "coordinator")], ids=["link", "processes"])
def test_a_message_whose_answer_was_lost_lands_once(browser, harness, server, also_killed):
    with Device(browser, server.link()) as device:
        page = device.page
        line = Line(device)
        harness.model.play(say("first answer"), say("second answer"), say("third answer"))
        start_session(page, harness, "first")
        see(page, "first answer")
        settled(page)
        line.loses_answers = True
        send(page, "second")
        wait_for(lambda: page.evaluate("1") and len(harness.model.requests) == 2)
        harness.run("-c", "-p", "third")
        line.cut()
        expect(page.get_by_text("Offline.")).to_be_visible()
        if also_killed:
            server.kill()
            harness.kill("coordinator")
            server.start()
        line.is_down = False
        expect(page.locator("#outbox")).to_be_empty()
        expect(replies(page)).to_have_text(["first answer", "second answer", "third answer"])
        expect(page.locator(".prompt")).to_have_text(["first", "second", "third"])
        assert len(harness.model.requests) == 3
        transcript_parts = [message for message in line.received if '\\"block reply' in message]
        assert transcript_parts and not any("<p>first answer" in message for message in transcript_parts)


def test_a_tab_that_wakes_to_a_dead_connection_notices_and_catches_up(browser, harness, server):
    with Device(browser, server.link()) as device:
        page = device.page
        page.clock.install()
        line = Line(device)
        session = start_session(page, harness, "before the sleep")
        see(page, "ok", within=".reply")
        settled(page)
        line.loses_answers = True  # and nobody closes the socket
        harness.run("--session", session, "-p", "during the sleep")
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        page.clock.fast_forward(9000)
        expect(page.get_by_text("Offline.")).to_be_visible()
        line.loses_answers = False
        page.clock.fast_forward(9000)
        expect(page.locator(".prompt")).to_have_text(["before the sleep", "during the sleep"])
        expect(replies(page)).to_have_text(["ok", "ok"])


def test_a_repeated_start_task_or_review_lands_once_even_in_another_process(harness, server):
    make_checkout(harness.project)
    client = Client(server.link())
    harness.run("--session-id", "reviewed", "-p", "first")
    started = set()
    for is_repeat in (False, True):
        if is_repeat:
            server.kill()
            server.start()
        with client.tab("/new") as tab:
            started.add(tab.call("start", {"folder": str(harness.project), "text": "hello"}, "start")["go"])
            tab.address = "/sessions/reviewed"
            assert "notice" in tab.call("send", {"text": "/task aside"}, "task")
            tab.address += "/changes"
            assert "notice" in tab.call("send_review", {"note": "shorter"}, "review", seq=1)
    (address,) = started
    (aside,) = (row["id"] for row in harness.json("ps") if row["title"] == "aside")
    until(harness, aside, activity="")
    for session, before in ((address.rpartition("/")[2], 1), ("reviewed", 2)):
        harness.run("--session", session, "-p", "last")
        assert len(harness.model.requests[-1].texts("user")) == before + 1
    harness.run("discard", aside, "--yes")


def test_a_repeated_best_of_starts_only_the_tasks_that_are_left(harness, server):
    def send_task(options):
        server.kill()
        server.start()
        with client.tab("/sessions/origin") as tab:
            return tab.call("send", {"text": f"/task {options} attempt"}, "same call")

    make_checkout(harness.project)
    client = Client(server.link())
    harness.run("--session-id", "origin", "-p", "first")
    model = harness.json("sessions", "show", "origin")["model"]
    # These leave what a server's death would: a task without its prompt, and then a group without its last task.
    assert "error" in send_task(f"--best-of 2 --models {model},no-such-model")
    assert "notice" in send_task("--best-of 2")
    assert send_task("--best-of 3")["notice"] == "Started 3 tasks."
    tasks = [row for row in harness.json("ps") if row["cwd"] == str(harness.project) and row["group"]]
    assert [row["group"] for row in tasks] == [tasks[0]["group"]] * 3
    for row in tasks:
        until(harness, row["id"], activity="")
        harness.run("--session", row["id"], "-p", "last")
        assert harness.model.requests[-1].texts("user") == ["attempt", "last"]
        harness.run("discard", row["id"], "--yes")


def test_a_repeated_slash_command_takes_effect_once_even_in_another_process(harness, server):
    def send_commands():
        with client.tab("/sessions/repeated") as tab:
            for typed in ("/name Old", "/new", "/clone", "/compact"):
                reply = tab.call("send", {"text": typed}, typed, seq=1)
                assert "error" not in reply
                made.setdefault(typed, set()).add(reply.get("go"))
            tab.until("Compacted")

    harness.configure(compaction={"keepRecentTokens": 1})
    harness.run("--session-id", "repeated", "-p", "first", "second")
    client = Client(server.link())
    made = {}
    send_commands()
    harness.run("--session", "repeated", "--name", "New", "-p", "third")
    requests = len(harness.model.requests)
    server.kill()
    server.start()
    send_commands()
    harness.run("--session", "repeated", "-p", "last")
    assert len(made["/new"]) == len(made["/clone"]) == 1
    assert len(harness.model.requests) == requests + 1
    assert harness.json("sessions", "show", "repeated")["name"] == "New"


def test_what_several_tabs_send_while_offline_lands_once_each(browser, harness, server):
    make_checkout(harness.project)
    harness.run("--session-id", "offline", "-p", "first")
    with Device(browser, server.link()) as device:
        addresses = ("/new", "/sessions/offline/changes", "/sessions/offline")
        new, review, chat = tabs = [device.open(address) for address in addresses]
        device.page.goto("/sessions/offline")
        editor(chat).fill("typed in one tab")
        expect(editor(device.page)).to_have_value("typed in one tab")
        server.kill()
        new.get_by_role("combobox", name="Folder", exact=True).fill(str(harness.project))
        for prompt in ("start one", "start two"):
            send(new, prompt)
        note = review.get_by_label("A note to the agent")
        note.fill("make it shorter")
        for _ in range(2):
            button(review, "Send").click()
        button(chat, "Send").click()
        expect(editor(device.page)).to_have_value("")
        expect(chat.locator("#outbox li")).to_have_text(["start one", "start two", "Your review", "typed in one tab"])
        server.start()
        for tab in tabs:
            expect(tab.locator("#outbox")).to_be_empty()
        expect(note).to_have_value("")
        expect(review.locator("#review")).not_to_have_attribute("aria-busy", "true")
        see(chat, "start one", "start two", within="#side")
        see(chat, "make it shorter", "typed in one tab", within="#content")
        settled(chat)
        expect(chat.locator(".prompt")).to_have_count(3)
        assert not device.problems


def test_a_stalled_tab_is_sent_nothing_more_and_holds_up_nobody(page, harness, server):
    reply = Stream()
    harness.model.play(reply.response)
    session = start_session(page, harness, "talk")
    with Client(server.link()).tab(f"/sessions/{session}") as stalled:
        for number in range(20):
            reply.say(f"word{number} ")
            see(page, f"word{number}")
        stalled.send(type="ping")
        waiting = list(iter(lambda: stalled.socket.recv(PATIENCE).startswith('{"type":"frame"'), False))
        assert len(waiting) <= 4
        stalled.send(type="ack")
        stalled.until("word19")
    reply.end()


def test_a_button_that_is_pressed_offline_says_so(page, harness, server):
    reply = Stream()
    harness.model.play(reply.response)
    start_session(page, harness, "talk")
    expect(button(page, "Stop")).to_be_visible()
    server.kill()
    expect(page.get_by_text("Offline.")).to_be_visible()
    button(page, "Stop").click()
    see(page, "You are offline")
    server.start()
    reply.end()
