"""Every branch as one HTML file, which shows the current one even without its script.

Session text is escaped, or is Markdown without HTML or images. Besides, the page's policy lets only its own
script and style run, and lets nothing be fetched.
"""

import base64
import hashlib
import html
from collections.abc import Iterator
from importlib.resources import files

from msgspec import Raw

from inspan.bus.model.conversation import (
    AssistantMessage,
    BashMessage,
    BranchSummaryMessage,
    CompactionSummaryMessage,
    Content,
    CustomMessage,
    SystemMessage,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    as_blocks,
)
from inspan.bus.model.entries import CompactionEntry, Entry, read_entry
from inspan.bus.model.state import SessionState
from inspan.common.text import printable
from inspan.frontends.export import prose
from inspan.frontends.shared.entry_summary import Calls, arguments_of, headline, note_on, subject_of
from inspan.frontends.shared.formatting import edit_diff, local_time
from inspan.frontends.shared.session_summary import facts_of, title_of
from inspan.frontends.shared.tree_rows import outline_entries
from inspan.store.projections.messages import entry_time, message_in
from inspan.store.projections.system_prompt_patches import SystemPrompt
from inspan.store.projections.tree import Tree, lineage

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def render(state: SessionState, entries: list[Raw]) -> Iterator[str]:
    tree = Tree(map(read_entry, entries))
    calls = Calls(tree, tree.entries.values())
    current = set(lineage(tree.parents, state.leaf))
    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    policy = f"default-src 'none'; img-src data:; style-src {policy_digest(style)}; script-src {policy_digest(script)}"
    title = _text(title_of(state))
    facts = "".join(f"<div><dt>{name}</dt><dd>{_text(value)}</dd></div>" for name, value in facts_of(state))
    yield f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1"><meta name="referrer" content="no-referrer">
<title>{title}</title><style>{style}</style></head><body>
<nav aria-label="Session tree"><div class="controls"><input type="search" placeholder="Filter" aria-label="Filter">
<button type="button" aria-pressed="false">Unfold all</button></div><div class="tree">
"""
    ordered = [row.entry for row in tree.rows()]  # a parent comes before its children
    numbers = {entry.id: number for number, entry in enumerate(ordered)}
    for entry, guide in tree.rows(outline_entries(tree, state.leaf)):
        kind, line = headline(entry, 80)
        classes = f"{_class_of(kind)}{' on' if entry.id in current else ''}"
        yield (
            f'<a href="#e{numbers[entry.id]}" class="{classes}"><tt>{guide}</tt><i></i>'
            f"{_label(tree, entry)}<span>{_text(line or kind)}</span></a>\n"
        )
    yield f'</div></nav><main data-leaf="{numbers.get(state.leaf or "", -1)}">'
    yield f"<header><h1>{title}</h1><dl>{facts}</dl></header>\n"
    for number, entry in enumerate(ordered):
        parent = numbers.get(tree.parents[entry.id] or "", -1)
        yield f'<article id="e{number}" data-parent="{parent}"{"" if entry.id in current else " hidden"}>'
        yield _label(tree, entry)
        yield from _body(entry, calls)
        yield "</article>\n"
    yield f"</main><script>{script}</script></body></html>\n"


def _body(entry: Entry, calls: Calls) -> Iterator[str]:
    if isinstance(entry, CompactionEntry):
        yield _fold("summary", "Compacted", f"from {entry.tokens_before:,} tokens", _prose(entry.summary))
    elif note := note_on(entry):
        yield f'<p class="note">{_text(note)}</p>'
    match message := message_in(entry):
        case UserMessage():
            when = local_time(at) if (at := entry_time(entry)) else ""
            yield f'<div class="prompt"><time>{when}</time>{_content(message.content, "p")}</div>'
        case AssistantMessage():
            yield from _reply(entry.id, message, calls)
        case ToolResultMessage():
            call = calls.asked_by.get(entry.id) or ToolCall("", message.tool_name, {})
            diff = edit_diff(message.details)
            yield _call(
                call, "failed" if message.is_error else "done", _diff(diff) if diff else _content(message.content)
            )
        case BashMessage():
            outcome = "failed" if message.exit_code or message.cancelled else "done"
            call = ToolCall("", "!!" if message.exclude_from_context else "!", {"command": message.command})
            yield _call(call, outcome, _content(message.output))
        case BranchSummaryMessage() | CompactionSummaryMessage():
            yield _fold("summary", "Summary", "of another branch", _prose(message.summary))
        case CustomMessage() if message.display:
            yield _fold("summary", message.custom_type, headline(entry).text, _content(message.content))
        case SystemMessage():
            tools = ", ".join(tool.name for tool in message.tools_added)
            yield _fold("quiet", "System prompt", tools, _content(SystemPrompt().apply(message).text))


def _reply(entry_id: str, reply: AssistantMessage, calls: Calls) -> Iterator[str]:
    for block in reply.content:
        if isinstance(block, Text):
            yield _prose(block.text)
        elif isinstance(block, Thinking):
            yield _fold("quiet", "Thinking", "", _prose(block.thinking)) if block.thinking else ""
        elif calls.unanswered(entry_id, block):
            yield _call(block, "", '<p class="note">No result was recorded.</p>')
    if reply.failed:
        yield f'<p class="failure">{_text(reply.error_message or reply.stop_reason.title())}</p>'


def _call(call: ToolCall, outcome: str, result: str) -> str:
    arguments = (f"<h6>{_text(name)}</h6><pre>{_text(text)}</pre>" for name, text in arguments_of(call))
    return _fold(f"call {outcome}", call.name, subject_of(call), "".join(arguments) + result)


def _fold(classes: str, name: str, subject: str, inside: str) -> str:
    heading = f"<summary><b>{_text(name)}</b><span>{_text(subject)}</span></summary>"
    return f'<details class="{classes}">{heading}{inside}</details>'


def _content(content: str | Content, tag: str = "pre") -> str:
    return "".join(
        f"<{tag}>{_text(block.text)}</{tag}>"
        if isinstance(block, Text)
        else f'<img alt="An image" src="data:{block.mime_type};base64,{_text(block.data)}">'
        for block in as_blocks(content)
        if isinstance(block, Text) or block.mime_type in _IMAGE_TYPES
    )


def _diff(diff: str) -> str:
    tags = ((line, {"+": "ins", "-": "del"}.get(line[:1], "span")) for line in diff.removesuffix("\n").split("\n"))
    return '<pre class="diff">' + "".join(f"<{tag}>{_text(line)}\n</{tag}>" for line, tag in tags) + "</pre>"


def _prose(text: str) -> str:
    marked_up = prose.as_html(printable(text))
    return f'<div class="prose">{_content(text) if marked_up is None else marked_up}</div>'


def _label(tree: Tree, entry: Entry) -> str:
    return f"<mark>{_text(label.text)}</mark>" if (label := tree.labels.get(entry.id)) else ""


def _class_of(kind: str) -> str:
    return f"by-{kind}" if kind in ("user", "assistant", "summary") else "by-other"


def _text(text: str) -> str:
    return html.escape(printable(text))


def policy_digest(source: str) -> str:
    """What allows an inline script or style in a content security policy."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
