"""The board, and a task's way from the New page to the user's files."""

import re

import pytest
from playwright.sync_api import expect

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import GATED, bash, wait_for
from support.machines import obedient
from support.tasks import start, task, until
from support.web import Device, assert_usable, button, editor, link, see
from support.worktrees import prepare_checkout, read, replacing, sh

# A headless window is always in front. And asking Chromium for its notifications removes one that is being shown.
IN_THE_BACKGROUND = """() => {
    document.hasFocus = () => false;
    const { showNotification } = ServiceWorkerRegistration.prototype;
    ServiceWorkerRegistration.prototype.showNotification = async function (title, options) {
        await showNotification.call(this, title, options);
        window.notified = title;
    };
}"""


@pytest.fixture
def checkout(harness):
    yield prepare_checkout(harness)
    harness.run("stop", "--all")
    for row in harness.json("ps"):
        until(harness, row["id"], activity="")
        harness.run("discard", row["id"], "--yes")


def row(page, title):
    return page.locator(".task", has_text=title)


def start_from_page(page, harness, prompt, **options):
    link(page.get_by_role("navigation", name="Main"), "New").click()
    page.get_by_role("combobox", name="Folder", exact=True).fill(str(harness.project))
    page.get_by_label("In its own workspace").check()
    page.get_by_text("More options").click()
    for label, value in options.items():
        page.get_by_label(label.replace("_", " ").capitalize(), exact=True).fill(value)
    editor(page).fill(prompt)
    assert_usable(page)
    button(page, "Start").click()


def test_a_task_is_started_reviewed_commented_on_and_committed(either, checkout):
    page = either

    def script(request):
        if "I have reviewed" not in request.texts("user")[-1]:
            return obedient(request)
        is_done = request.json["messages"][-1]["role"] == "tool"
        return say("Made it loud.") if is_done else call(bash(replacing("five", "FIVE")))

    checkout.model.follow(script)
    start_from_page(page, checkout, replacing("line 5", "five"), name="Spell it", check="grep -qi five text")
    expect(row(page, "Spell it").first).to_contain_text("+1 −1 · ✓ check passed")
    link(row(page, "Spell it"), "Review").click()
    removed, added = (page.locator(f".line.{kind}") for kind in ("removed", "added"))
    expect(added.locator("code")).to_have_text("five")
    is_wide = page.viewport_size["width"] > 1000
    assert (removed.bounding_box()["y"] == added.bounding_box()["y"]) == is_wide
    added.get_by_role("button").click()
    comment = page.get_by_role("textbox", name="Comment on line 5 of text")
    expect(comment).to_be_focused()
    comment.fill("Make it loud")
    assert_usable(page)
    page.reload()
    expect(comment).to_have_value("Make it loud")
    page.locator(".file .fold").click()  # which must not take the comment away
    button(page, "Send 1 comment").click()
    expect(added.locator("code")).to_have_text("FIVE")
    assert "text, line 5:\n```\nfive\n```\nMake it loud" in checkout.model.requests[-1].texts("user")[-1]
    assert "line 5" in read(checkout, "text")
    checkout.model.follow(obedient)
    button(page, "Apply and commit").click()
    see(page, "Applied 1 file. Committed")
    assert "FIVE" in sh(checkout, "git show HEAD:text") and not sh(checkout, "git status --porcelain")


def test_a_conflict_is_resolved_by_the_agent_and_another_task_is_discarded(page, checkout):
    kept = start(checkout, replacing("line 5", "theirs"))
    dropped = start(checkout, "touch unwanted")
    until(checkout, kept, state="ready to review")
    until(checkout, dropped, state="ready to review")
    sh(checkout, replacing("line 5", "mine"))
    page.goto(f"/sessions/{kept}/details")
    button(page, "Delete").click()
    see(page, "It was not applied", within="dialog")
    page.goto(f"/sessions/{kept}/changes")
    button(page, "Apply").click()
    see(page, "Nothing was applied", "Merge conflict in text")
    checkout.model.play(call(bash("sed '/^[<=>]\\{7\\}/d' text > .new && mv .new text")), say("Kept both."))
    button(page, "Resolve the conflict").click()
    see(page, "Kept both.")
    button(page, "Apply").click()
    see(page, "Applied 1 file.")
    assert "line 4\nmine\ntheirs\nline 6" in read(checkout, "text")
    link(row(page, "touch unwanted"), "Review").click()
    button(page, "Discard").click()
    button(page.get_by_role("dialog"), "Cancel").click()
    assert task(checkout, dropped)["state"] == "ready to review"
    button(page.locator("#dock"), "Discard").click()
    button(page.get_by_role("dialog"), "Discard").click()
    expect(row(page, "touch unwanted")).to_contain_text("discarded")
    assert not (checkout.project / "unwanted").exists()


def test_the_best_of_several_is_picked(page, checkout):
    start_from_page(page, checkout, "echo $INSPAN_SESSION_ID > winner", best_of="2")
    link(page, "Compare").first.click()
    expect(button(page, "Pick")).to_have_count(2)
    expect(page.locator(".candidate .line.added")).to_have_count(2)
    assert_usable(page)
    second = page.locator(".candidate").nth(1)
    shown = second.locator(".line.added code").inner_text()
    button(second, "Pick").click()
    button(page.get_by_role("dialog"), "Pick").click()
    see(page, "Applied 1 file.")
    assert read(checkout, "winner").strip() == shown and not checkout.json("ps")


def test_the_board_has_what_needs_the_user_first_and_tells_of_it(browser, server, checkout):
    with Device(browser, server.link()) as device:
        page = device.page
        device.context.grant_permissions(["notifications"])
        page.evaluate(IN_THE_BACKGROUND)
        working = start(checkout, GATED, "--name", "Slow one")
        expect(row(page, "Slow one")).to_contain_text("until [ -e gate ]")
        asking = start(checkout, "touch allowed", "-e", "approvals", "--name", "Asks first")
        expect(page.locator(".section h2").first).to_have_text("Needs you")
        expect(page.locator(".task .title").first).to_have_text("Asks first")
        expect(page).to_have_title(re.compile(r"^● \(1\) Board"))
        assert wait_for(lambda: page.evaluate("window.notified")) == "Needs you: Asks first"
        assert_usable(page)
        button(page, "Allow once").click()
        until(checkout, asking, state="ready to review")
        button(row(page, "Slow one"), "Stop").click()
        until(checkout, working, state="paused")
        assert not device.problems


def test_a_call_is_denied_from_the_board_in_the_users_own_words(phone, checkout):
    asking = start(checkout, "touch refused", "-e", "approvals")
    words = phone.get_by_role("textbox", name="Or type why not, to deny it")
    words.fill("1")  # which on the command line would choose the first option
    assert_usable(phone)
    words.press("Enter")
    until(checkout, asking, state="ready to review")
    assert checkout.model.requests[-1].texts("tool") == ["The user refused this call, and says: 1"]


def test_the_keyboard_alone_goes_from_the_board_to_an_applied_task(page, checkout):
    until(checkout, start(checkout, "touch by-keys"), state="ready to review")
    expect(page.locator(".task .title").first).to_have_text("touch by-keys")
    page.keyboard.press("j")
    page.keyboard.press("Tab")  # to the row's button
    page.keyboard.press("k")
    page.keyboard.press("Enter")
    expect(editor(page)).to_be_focused()
    page.keyboard.press("Escape")
    page.keyboard.press("2")
    expect(button(page, "Apply")).to_be_visible()
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == "Apply":
            break
    page.keyboard.press("Enter")
    see(page, "Applied 1 file.")
    assert (checkout.project / "by-keys").exists()


def test_a_start_that_is_refused_keeps_the_prompt(phone, harness):
    link(phone, "New").tap()
    for folder, place, refusal in (
        (harness.project / "missing", "In the folder", "There is no folder"),
        ("relative", "In the folder", "Give the whole path"),
        (harness.project, "In its own workspace", "git"),
    ):
        phone.get_by_role("combobox", name="Folder", exact=True).fill(str(folder))
        phone.get_by_label(place).check()
        editor(phone).fill("my long prompt")
        button(phone, "Start").tap()
        phone.locator(".toast.error", has_text=refusal).tap()
        expect(editor(phone)).to_have_value("my long prompt")
    assert not harness.model.requests


def test_a_review_hides_no_part_of_a_line(page, checkout):
    session = start(checkout, r"printf 'safe\033]; rm -r x\007 \342\200\256abc\r\n' > script")
    until(checkout, session, state="ready to review")
    page.goto(f"/sessions/{session}/changes")
    expect(page.locator(".line.added code")).to_have_text(r"safe\x1b]; rm -r x\x07 \u202eabc")


def test_a_long_line_number_is_shown_whole(phone, checkout):
    sh(checkout, "seq 12345 > long && git add long && git commit -qm long")
    session = start(checkout, "echo more >> long")
    until(checkout, session, state="ready to review")
    phone.goto(f"/sessions/{session}/changes")
    assert button(phone, "Comment on line 12346").evaluate("""number => {
        const digits = new Range();
        digits.selectNodeContents(number);
        return digits.getBoundingClientRect().left >= 0;
    }""")


def test_the_files_of_a_large_diff_load_as_they_come_into_view(page, checkout):
    session = start(
        checkout, "for n in $(seq 10 39); do seq 200 > file$n; done; seq 3000 > large; seq -s, 30000 > minified"
    )
    until(checkout, session, state="ready to review")
    page.goto(f"/sessions/{session}/changes")
    expect(page.locator(".file")).to_have_count(32)
    assert page.locator(".diff").count() < 10
    page.locator(".file-index summary").click()
    page.locator(".file-index button", has_text="file39").click()
    expect(page.locator(".file", has_text="file39").locator(".line")).to_have_count(200)
    expect(page.locator(".file .fold", has_text="minified")).to_have_attribute("aria-expanded", "false")
    large = page.locator(".file", has_text="large")
    expect(large.locator(".line")).to_have_count(0)
    large.get_by_role("button").click()
    expect(large.locator(".line")).to_have_count(3000)
    assert not large.locator(".line").nth(2500).evaluate("line => line.checkVisibility({contentVisibilityAuto: true})")
