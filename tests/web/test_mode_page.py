"""Permission modes, approvals and the to-do list in the browser."""

from playwright.sync_api import expect

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import bash
from support.web import assert_usable, button, link, see, send, settled, start_session


def test_a_mode_is_chosen_and_a_message_denies_a_call(phone, harness):
    listed = ("todo", {"items": [{"text": "Mend the parser", "status": "in_progress"}]})
    harness.model.play(say("Hello."), call(listed), call(bash("touch a")), call(bash("touch b")), say("Done."))
    start_session(phone, harness, "hi")
    see(phone, "Hello.")
    link(phone, "allow all mode").tap()
    todos = phone.locator(".choice", has_text="to-do list")
    todos.tap()
    expect(todos.locator(".badge")).to_have_text("On")
    assert_usable(phone)
    phone.locator(".choice", has_text="Ask before each call").tap()
    expect(link(phone, "ask mode")).to_be_visible()
    send(phone, "go")
    see(phone, "Allow bash?", "touch a")
    assert_usable(phone)
    send(phone, "not that one")
    see(phone, "and says: not that one", "touch b")
    button(phone, "Allow once").tap()
    see(phone, "Done.", "To do: 0 of 1 done")
    settled(phone)
    assert [path.name for path in harness.project.iterdir()] == ["b"]


def test_a_session_is_started_in_a_mode(page, harness):
    harness.model.play(call(bash("touch a")), say("Done."))
    page.goto("/new")
    page.get_by_label("Permissions").select_option("ask")
    start_session(page, harness, "go")
    see(page, "Allow bash?", "ask mode")
    assert not (harness.project / "a").exists()
