"""A session in the browser: the conversation, the editor, extensions, and the pages around them."""

import base64
import io
import json
import re

from PIL import Image
from playwright.sync_api import expect

from inspan.frontends.shared.slash_commands import COMMANDS
from inspan.frontends.testing.scripted_model import call, fail, say
from inspan.frontends.web.pages.commands import HANDLERS
from support.fleet import GATED, bash, wait_for
from support.machines import make_checkout
from support.tui import Stream, Tmux, write_history
from support.web import Client, assert_usable, button, editor, link, see, send, session_of, settled, start_session

EXTENSION = '''
from inspan.extension import Extension

extension = Extension()


@extension.command
async def survey(arguments, ctx):
    """Ask some questions"""
    ctx.set_status("mode", "asking <b>now</b>")
    ctx.set_widget("list", "[ ] first item")
    sure = await ctx.confirm("Go on?", "It is **safe**.", format="markdown")
    colour = await ctx.select("Which colour?", ["red", "green"])
    name = await ctx.input("Your name?")
    text = await ctx.editor("Edit this", "\\nfirst draft")
    skipped = await ctx.input("Anything else?")
    ctx.set_widget("list", None)
    ctx.set_editor_text(repr([sure, colour, name, text, skipped]))


@extension.shortcut("ctrl+y")
def flip(ctx):
    """Flip the mode"""
    ctx.set_status("mode", "flipped")
'''


def png(size):
    data = io.BytesIO()
    Image.new("RGB", size, "teal").save(data, "PNG")
    return data.getvalue()


def prompts_of(request):
    return request.texts("user")


def test_a_reply_streams_with_its_thinking_and_its_markdown(either, harness):
    page = either
    reply = Stream()
    harness.model.play(reply.response)
    start_session(page, harness, "explain")
    reply.say("Let me think.\n\nAnd think again.", "reasoning_content")
    see(page, "And think again.")
    reply.say("# Title\n\nSome **bo")
    see(page, "Some **bo")
    reply.say(
        "ld** text\n\n```python\ndef f():\n    return '" + "long " * 40 + "'\n```\n\n| a | b |\n|---|---|\n| 1 | 2 |\n"
    )
    expect(page.locator(".reply strong")).to_have_text("bold")
    expect(page.locator(".listing .keyword").first).to_have_text("def")
    reply.end()
    settled(page)
    expect(page.locator(".reply td")).to_have_text(["1", "2"])
    expect(page.get_by_text("And think again.")).to_have_count(0)
    page.get_by_role("button", name="Thinking").click()
    see(page, "And think again.")
    assert_usable(page)


def test_tools_show_live_output_diffs_and_images(either, harness):
    page = either
    (harness.project / "load.py").write_text("def load(path):\n    return read(path)\n")
    (harness.project / "shot.png").write_bytes(png((30, 20)))
    edit = "edit", {"path": "load.py", "edits": [{"oldText": "read(path)", "newText": "parse(path)"}]}
    harness.model.play(
        call(bash(f"seq 101 120; {GATED}; false")), call(edit, ("read", {"path": "shot.png"})), say("Done.")
    )
    start_session(page, harness, "work")
    expect(page.locator(".tool .body pre")).to_have_text("116 117 118 119 120")
    expect(page.locator(".tool").get_by_role("img", name="running")).to_be_visible()
    harness.release()
    see(page, "exit 1", "Done.")
    expect(page.locator(".line.removed .lost")).to_have_text("read")
    expect(page.locator(".line.added .keyword")).to_have_text("return")
    expect(page.locator(".picture img")).to_have_js_property("naturalWidth", 30)
    button(page, "16 earlier lines").click()
    expect(page.locator(".tool .body pre").first).to_contain_text("101")
    assert_usable(page)


def test_steering_following_up_and_stopping_by_keyboard(page, harness):
    harness.model.play(call(bash(GATED)), say("steered"), say("followed"), call(bash("sleep 600")))
    start_session(page, harness, "task")
    harness.wait_until_held()
    expect(editor(page)).to_be_focused()
    for text, key in (("later", "Alt+Enter"), ("now", "Enter")):
        page.keyboard.type(text)
        page.keyboard.press(key)
    expect(page.locator(".queue li")).to_have_text(["follow-uplater", "steeringnow"])
    harness.release()
    see(page, "followed")
    assert prompts_of(harness.model.requests[-1]) == ["task", "now", "later"]
    settled(page)
    send(page, "again")
    see(page, "sleep 600")
    send(page, "never sent")
    see(page, "never sent", within=".queue")
    editor(page).fill("it was never sent, was it?")
    page.keyboard.press("Escape")
    see(page, "interrupted")
    expect(editor(page)).to_have_value("never sent\n\nit was never sent, was it?")
    editor(page).fill("")
    for earlier in ("again", "later"):
        page.keyboard.press("ArrowUp")
        expect(editor(page)).to_have_value(earlier)


def test_a_failed_request_can_be_tried_again(phone, harness):
    harness.model.play(fail(400, "The model is unwell."), say("Better now."))
    start_session(phone, harness, "hello")
    see(phone, "The model is unwell.", within="#content")
    assert_usable(phone)
    button(phone, "Continue").tap()
    see(phone, "Better now.")


def test_commands_and_files_complete(page, harness):
    (harness.project / "src").mkdir()
    (harness.project / "src/parser.py").touch()
    harness.offer({"id": "other"}, reasoning=True)
    start_session(page, harness)
    page.keyboard.type("look at @pars")
    expect(page.get_by_role("option", name="src/parser.py")).to_be_visible()
    page.keyboard.press("Tab")
    expect(editor(page)).to_have_value("look at @src/parser.py ")
    editor(page).fill("/thin")
    expect(page.get_by_role("option").first).to_contain_text("/thinking")
    page.keyboard.press("Enter")
    expect(page.get_by_role("option", name="high")).to_be_visible()
    page.keyboard.press("Tab")
    expect(editor(page)).to_have_value(re.compile("^/thinking off"))
    editor(page).fill("/thinking ")
    expect(page.get_by_role("option", name="high")).to_be_visible()
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    expect(editor(page)).to_have_value(re.compile("^/thinking high"))
    editor(page).fill("/thinking ")
    page.get_by_role("option", name="high").click()
    page.keyboard.press("Enter")
    see(page, "high", within=".model")
    send(page, "/nonsense")
    see(page, "There is no /nonsense")
    expect(editor(page)).to_have_value("/nonsense")
    send(page, "!echo from the $((40 + 2))")
    see(page, "from the 42")
    send(page, "/name Renamed")
    expect(page).to_have_title(re.compile("Renamed · inspan"))
    page.locator(".model").click()
    assert_usable(page)
    page.get_by_role("button", name="test/other").click()
    send(page, "hello")
    see(page, "ok", within=".reply")
    assert harness.model.requests[-1].json["model"] == "other"


def test_each_command_has_a_handler_or_needs_the_terminal():
    assert COMMANDS.keys() - HANDLERS.keys() == {"scoped-models", "image", "import", "login", "logout", "quit"}
    assert HANDLERS.keys() <= COMMANDS.keys()


def test_every_command_runs_and_leads_to_a_page_that_can_be_shown(harness, server):
    make_checkout(harness.project)
    harness.offer(reasoning=True)
    harness.run("--session-id", "commanded", "-p", "hello")
    with Client(server.link()).tab("/sessions/commanded") as tab:
        replies = {name: tab.call("send", {"text": f"/{name}"}) for name in HANDLERS if name not in ("init", "compact")}
        assert [name for name, reply in replies.items() if "error" in reply] == ["parent"]
        assert replies["copy"]["copy"] == "ok" and "hello" in replies["export"]["download"]["text"]
        assert "only in the terminal" in tab.call("send", {"text": "/login"})["error"]
        picture = f"data:image/png;base64,{base64.b64encode(png((4, 4))).decode()}"
        reply = tab.call("send", {"text": "/task --name Aside do it", "image": picture})
        assert reply["notice"] == "Started 1 task." and "draft" not in reply
        wait_for(lambda: any("data:image/png" in json.dumps(each.json) for each in harness.model.requests))
        tab.until("Aside")
        tab.call("send", {"text": "/init"})
        tab.until("Study this project")
        for visit, address in enumerate({reply["go"] for reply in replies.values() if "go" in reply}, 2):
            tab.send(type="open", visit=visit, address=address)
            while (frame := tab.receive()).get("visit") != visit:
                pass
            assert "Cannot show" not in frame["title"], address
    harness.run("discard", "Aside", "--yes")


def test_a_session_is_labelled_compacted_and_deleted(page, harness):
    harness.configure(compaction={"keepRecentTokens": 1})
    harness.model.play(say("one " * 50), say("two"), say("A short summary."), say("A short summary."))
    session = start_session(page, harness, "first")
    see(page, "one one")
    settled(page)
    send(page, "second")
    see(page, "two")
    settled(page)
    send(page, "/compact")
    page.get_by_role("button", name="Compacted").click()
    see(page, "A short summary.")
    link(page, "Rewind or fork from this prompt").last.click()
    page.get_by_role("textbox", name="Label").fill("milestone")
    button(page, "Label").click()
    expect(page.locator(".entry", has_text="second").locator("mark")).to_have_text("milestone")
    link(page, "Details").click()
    button(page, "Delete").click()
    button(page.get_by_role("dialog"), "Delete").click()
    see(page, "The session was deleted.")
    expect(page.locator(f'#side a[href*="{session}"]')).to_have_count(0)


def test_the_theme_is_kept_and_the_title_tells_of_a_finished_run(page, harness):
    link(page, "Settings").click()
    assert_usable(page)
    button(page, "Dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    start_session(page, harness)
    page.evaluate("document.hasFocus = () => false")
    send(page, "hello")
    expect(page).to_have_title(re.compile("^● .*hello · inspan"))


def test_a_draft_with_a_pasted_image_survives_a_reload_and_is_sent(page, harness):
    data = base64.b64encode(png((12, 8))).decode()
    start_session(page, harness)
    editor(page).fill("what is\nthis?")
    editor(page).evaluate(
        """(field, data) => {
            const clipboardData = new DataTransfer();
            clipboardData.items.add(new File([Uint8Array.fromBase64(data)], "a.png", { type: "image/png" }));
            field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
        }""",
        data,
    )
    expect(button(page, "Remove image 1")).to_be_visible()
    page.reload()
    expect(editor(page)).to_have_value("what is\nthis?")
    expect(button(page, "Remove image 1")).to_be_visible()
    send(page, "/reload")  # a command leaves the image for the next message
    see(page, "were read again")
    expect(button(page, "Remove image 1")).to_be_visible()
    editor(page).fill("what is this?")
    button(page, "Send").click()
    expect(page.locator(".prompt img")).to_have_js_property("naturalWidth", 12)
    see(page, "ok", within=".reply")
    assert "data:image/png;base64," in json.dumps(harness.model.requests[-1].json)
    page.reload()
    expect(editor(page)).to_have_value("")
    page.get_by_label("Attach images").set_input_files({"name": "b.png", "mimeType": "image/png", "buffer": b"<svg/>"})
    expect(button(page, "Remove image 1")).to_be_visible()
    send(page, "and this?")
    see(page, "An attached file is not")
    expect(editor(page)).to_have_value("and this?")


def test_an_extensions_questions_widgets_status_and_shortcuts(phone, harness):
    folder = harness.project / ".inspan/extensions"
    folder.mkdir(parents=True)
    (folder / "survey.py").write_text(EXTENSION)
    start_session(phone, harness, "/survey")
    expect(editor(phone)).to_have_value("/survey")  # it waits until the project is trusted
    button(phone, "Trust it for this session only").tap()
    expect(button(phone, "Flip the mode")).to_be_visible()
    button(phone, "Send").tap()
    expect(phone.locator(".question strong")).to_have_text("safe")
    see(phone, "asking <b>now</b>", "[ ] first item")
    assert_usable(phone)
    button(phone, "Yes").tap()
    button(phone, "green").tap()
    see(phone, "Your name?")
    phone.get_by_label("Your answer").fill("Ada")
    button(phone, "Answer").tap()
    expect(phone.get_by_label("Your answer")).to_have_value("\nfirst draft")
    phone.get_by_label("Your answer").fill("second\ndraft")
    button(phone, "Answer").tap()
    see(phone, "Anything else?")
    button(phone, "Dismiss").tap()
    expect(editor(phone)).to_have_value(repr([True, "green", "Ada", "second\ndraft", None]))
    expect(phone.locator(".widgets")).to_have_count(0)
    button(phone, "Flip the mode").tap()
    see(phone, "flipped", within=".status")
    link(phone, "Board").tap()
    expect(phone.locator(".task", has_text="New session")).to_have_count(0)  # it is blank, and idle again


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


def test_a_browser_and_a_terminal_share_a_session(page, harness):
    harness.model.play(say("first answer"), call(bash("touch made")), say("second answer"))
    with Tmux(harness) as tmux:
        window = tmux.inspan("-e", "approvals", "--session-id", "together", "from the terminal")
        window.see("first answer")
        page.goto("/sessions/together")
        see(page, "from the terminal", "first answer", "with tui")
        send(page, "from the browser")
        window.see("from the browser", "touch made", "with web")
        button(page, "Allow once").click()
        window.see("second answer")
        see(page, "second answer")
        assert (harness.project / "made").exists()


def test_text_stays_text_and_nothing_is_fetched(page, harness):
    elsewhere = harness.model.url
    hostile = f'<img src="{elsewhere}/a" onerror="document.title=1"><script>document.title=1</script>'
    markdown = f"![secret]({elsewhere}/b) [run](javascript:alert(1)) [here](/settings) [out]({elsewhere}/c)"
    harness.model.play(
        call(("write", {"path": "<i>x.html", "content": hostile}), bash("cat *.html; printf '\\033[31mred'")),
        say(f'{hostile}\n\n{markdown}\n\n```"><u>\n</code></pre>{hostile}\n```'),
    )
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    session = start_session(page, harness, hostile)
    see(page, "Image, not loaded: secret", f"{hostile}red")
    expect(page.locator(".reply a[href]")).to_have_text(["Image, not loaded: secret", "out"])
    expect(link(page, "out")).to_have_attribute("rel", "noopener noreferrer")
    settled(page)
    for address in ("", "/changes", "/tree", "/details"):
        page.goto(f"/sessions/{session}{address}")
        see(page, "<img src=", within="#content" if address != "/details" else "#header")
        assert page.locator("body :is(img, script, i, u)").count() == 0
    page.goto("/search?q=onerror")
    see(page, "<img src=", within="#content")
    assert page.locator("body :is(img, script, i, u)").count() == 0
    assert {url.split("/")[2] for url in requested} == {page.url.split("/")[2]}


def test_the_tree_rewinds_files_branches_and_forks(either, harness):
    page = either
    notes = harness.project / "notes.txt"
    write = [("write", {"path": "notes.txt", "content": text}) for text in ("one\n", "two\n")]
    harness.model.play(call(write[0]), say("wrote one"), call(write[1]), say("wrote two"), say("another way"))
    session = start_session(page, harness, "first")
    see(page, "wrote one")
    settled(page)
    send(page, "second")
    see(page, "wrote two")
    settled(page)
    send(page, "/rewind")
    link(page, "second").click()
    expect(page.locator(".line.removed code")).to_have_text("two")
    assert_usable(page)
    button(page, "Rewind").click()
    expect(editor(page)).to_have_value("second")
    see(page, "Restored 1 file", "wrote one")
    assert notes.read_text() == "one\n" and "wrote two" not in page.locator("#content").inner_text()
    send(page, "third")
    see(page, "another way")
    settled(page)
    link(page, "Tree").click()
    expect(page.locator(".entry.current.user .said")).to_have_text(["first", "third"])
    expect(page.locator(".entry.user:not(.current) .said")).to_have_text(["second"])
    assert_usable(page)
    page.get_by_role("searchbox").fill("wrote two")
    expect(page.locator(".entry")).to_have_count(1)
    page.locator(".entry").click()
    see(page, "second", "This point", within="#content")
    button(page, "Fork").click()
    see(page, "This is a fork")
    expect(page).not_to_have_url(re.compile(session))
    see(page, "wrote two", within="#content")
    page.goto(f"/sessions/{session}/undo")
    button(page, "Undo it").click()
    see(page, "wrote two", within="#content")
    assert notes.read_text() == "two\n"


def test_the_tree_and_the_cost_keep_up_with_the_session(page, harness):
    harness.run("--session-id", "growing", "-p", "first")
    page.goto("/sessions/growing/tree")
    expect(page.locator(".entry .said")).to_have_text(["first", "ok"])
    harness.run("--session", "growing", "-p", "second")
    expect(page.locator(".entry.current .said")).to_have_text(["first", "ok", "second", "ok"])
    expect(page.locator(".entry").last).to_contain_text("Here")
    expect(page.locator(".entry .badge")).to_have_count(1)
    link(page, "Cost").click()
    see(page, "for 2 requests")
    harness.run("--session", "growing", "-p", "third")
    see(page, "for 3 requests")
    expect(page.locator(".chart g")).to_have_count(3)


def test_a_long_tree_keeps_its_rows_as_it_grows(page, harness):
    write_history(harness.project / "long.jsonl", harness.project, 300, 1000)
    source = harness.project / "long.jsonl"
    source.write_text(source.read_text().replace('"id": "history"', '"id": "long-tree"'))
    harness.run("import", "long.jsonl")
    page.goto("/sessions/long-tree/tree")
    rows = page.locator(".entry .said")
    expect(rows.last).to_have_text("answer 299")
    first = rows.first.inner_text()
    harness.run("--session", "long-tree", "-p", "one more")
    expect(rows.last).to_have_text("ok")
    expect(rows.get_by_text(first, exact=True)).to_have_count(1)
    expect(button(page, "Earlier entries")).to_be_attached()


def test_a_hit_whose_terms_overlap_shows_its_text_once(page, harness):
    harness.run("-p", "a quagga grazes here")
    page.goto('/search?q="quagga grazes" grazes')
    expect(page.locator(".snippet")).to_have_text("a quagga grazes here")


def test_search_charts_and_back(either, harness):
    page = either
    word = f"zebra{harness.project.name}"
    harness.offer(cost={"input": 3, "output": 15})
    harness.model.play(call(bash("true"), prompt_tokens=100_000), say(f"I found a {word} here."))
    session = start_session(page, harness, "look around")
    see(page, word)
    settled(page)
    link(page, "Cost").click()
    see(page, "Time by turn", "Cost: $0.300 for 2 requests", "Context: ")
    expect(page.locator(".chart g")).to_have_count(2)
    assert_usable(page)
    link(page, "Details").click()
    with page.expect_download() as download:
        button(page, "Markdown").click()
    assert word in download.value.path().read_text()
    assert_usable(page)
    page.go_back()
    see(page, "Time by turn")
    page.go_back()
    expect(editor(page)).to_be_visible()
    page.goto("/usage")
    see(page, "Cost by day", "test/scripted", harness.project.name)
    assert_usable(page)
    page.get_by_label("7 days").check()
    expect(page.locator(".chart g")).to_have_count(7)
    link(page, "Search").click()
    page.get_by_role("searchbox").fill(word)
    page.locator(".hit", has_text=word).click()
    see(page, f"I found a {word} here.")
    assert session_of(page) == session
    page.go_back()
    expect(page.locator(".hit mark").first).to_be_visible()
    assert_usable(page)
    link(page, "Search").click()
    expect(page.get_by_role("searchbox")).to_have_value("")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value(word)


def test_a_long_session_is_held_only_in_part_and_keeps_its_place(page, harness):
    write_history(harness.project / "long.jsonl", harness.project, 400, 150)
    harness.run("import", "long.jsonl")
    page.goto("/sessions/history")
    expect(page.get_by_text("answer 399")).to_be_in_viewport()

    def scroll_up():
        page.locator("#scroller").evaluate("scroller => scroller.scrollTo(0, 0)")
        return page.locator("#content").get_by_text("question 0", exact=True).count()

    wait_for(scroll_up)
    numbers = [int(text.split()[1]) for text in page.locator(".prompt").all_inner_texts()]
    assert numbers == list(range(len(numbers))) and len(numbers) < 200
    page.get_by_text("question 60", exact=True).scroll_into_view_if_needed()
    harness.run("send", "history", "one more")
    expect(page.get_by_text("question 60", exact=True)).to_be_in_viewport()
    page.locator("#to-end").click()
    expect(page.get_by_text("one more", exact=True).last).to_be_in_viewport()
    see(page, "answer 399")


def test_a_wrong_address_says_so(page):
    for address in ("/sessions/none", "/nowhere", "/best-of/none", "/sessions/history/at?entry=x"):
        page.goto(address)
        see(page, "Cannot show this page")
        assert "Internal error" not in page.locator("#content").inner_text()
