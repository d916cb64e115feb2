"""What each built-in slash command does in a browser. Most lead to a page. Those not listed need the terminal.

A tab sends a command again if its link dropped, perhaps to a new server. So a handler that changes the session does so
under the call's id, and one that makes a session gives it the call's `new_session_id`.
"""

import asyncio
from collections.abc import Awaitable, Callable

from inspan.bus.messages import commands
from inspan.bus.messages.commands import ModelSelector, SetModel
from inspan.bus.messages.gateway import ListModels
from inspan.common.errors import InspanError
from inspan.common.text import pluralise
from inspan.frontends.client import actions, extensions
from inspan.frontends.client.session import Session, prompt_action, user_message
from inspan.frontends.client.tasks.review import last_answer
from inspan.frontends.client.tasks.starting import has_started
from inspan.frontends.client.transfer import read_session
from inspan.frontends.export import formats
from inspan.frontends.shared.board.new_task import parse_new_task, start_new_task
from inspan.frontends.shared.slash_commands import SlashCommand, available_commands, init_prompt, is_built_in
from inspan.frontends.shared.view.draft_meaning import BuiltInCommand
from inspan.frontends.web.pages.base import Form
from inspan.frontends.web.pages.session_base import SessionPage
from inspan.frontends.web.protocol import Download, Reply
from inspan.frontends.web.render.widgets import address, session_address

Handler = Callable[[SessionPage, str, Form], Awaitable[Reply | None]]  # given the text after the command's name


def offered_commands(session: Session) -> dict[str, SlashCommand]:
    available = available_commands(session.catalog).items()
    return {name: each for name, each in available if name in HANDLERS or not is_built_in(name, session.catalog)}


async def run_command(page: SessionPage, command: BuiltInCommand, form: Form) -> Reply | None:
    if command.name not in HANDLERS:
        raise InspanError(f"/{command.name} works only in the terminal; `inspan attach` opens this session there.")
    if await page.has_accepted(form):
        return None
    return await HANDLERS[command.name](page, command.argument, form)


async def export_session(page: SessionPage, name: str) -> Reply:
    """The session as a download. As in the terminal, the suffix of `name` says in which format."""
    kind = formats.format_of(name)
    pieces = formats.render(*await read_session(page.connection.store, page.session.id), kind)
    content = await asyncio.to_thread(b"".join, pieces)
    stem = name.rpartition("/")[2].rpartition(".")[0] or f"inspan-{page.session.id}"
    return Reply(download=Download(stem + formats.SUFFIXES[kind], content.decode()))


def _goes_to(where: Callable[[SessionPage, str], str]) -> Handler:
    async def go(page: SessionPage, text: str, _: Form) -> Reply:
        return Reply(go=where(page, text))

    return go


async def _model(page: SessionPage, name: str, form: Form) -> Reply:
    connection = page.session.connection
    if model := actions.model_named(await connection.coordinator.ask(ListModels(connection.caller)), name):
        await page.session.do(SetModel(ModelSelector(model.id, model.provider)), form.id)
        return Reply(notice=f"Model: {model.ref}")
    return Reply(go=page.address("model", q=name))


async def _thinking(page: SessionPage, level: str, form: Form) -> Reply | None:
    if not level:
        return Reply(go=page.address("model"))
    await actions.set_thinking(page.session, level, command=form.id)
    return None


async def _new(page: SessionPage, _: str, form: Form) -> Reply:
    if not await has_started(page.connection, form.new_session_id):
        await actions.new_session_like(page.session, session_id=form.new_session_id)
    return Reply(go=session_address(form.new_session_id))


async def _clone(page: SessionPage, _: str, form: Form) -> Reply:
    copy = await actions.copy_path(page.session, page.session.state.leaf, session_id=form.new_session_id)
    return Reply(go=session_address(copy), notice="This is a copy; the original is as it was.")


async def _name(page: SessionPage, name: str, form: Form) -> Reply | None:
    if not name:
        return Reply(go=page.address("details"))
    await actions.rename(page.session, name, command=form.id)
    return None


async def _init(page: SessionPage, instructions: str, form: Form) -> None:
    message = user_message(init_prompt(instructions))
    await page.session.send(prompt_action(message, detach=page.shared.view.detach), form.id)


async def _compact(page: SessionPage, instructions: str, form: Form) -> Reply:
    """The transcript shows how it ends, as it does to every frontend."""
    page.shared.spawn(await actions.compact(page.session, instructions or None, command=form.id))
    return Reply(go=page.address())


async def _continue(page: SessionPage, _: str, form: Form) -> Reply | None:
    receipt = await page.session.send(commands.Resume(page.shared.view.detach), form.id)
    return Reply(notice="There is nothing to go on with.") if receipt.disposition == "handled" else None


async def _parent(page: SessionPage, *_: object) -> Reply:
    return Reply(go=session_address(actions.parent_of(page.session.state)))


async def _copy(page: SessionPage, *_: object) -> Reply:
    if not (answer := await last_answer(page.connection, page.session.id)):
        raise InspanError("There is no answer to copy yet.")
    return Reply(copy=answer)


async def _reload(page: SessionPage, *_: object) -> Reply:
    await extensions.reload(page.session)
    return Reply(notice="Settings, extensions and skills were read again.")


async def _trust(page: SessionPage, *_: object) -> Reply:
    page.shared.ask_trust(True)
    return Reply(go=page.address())


async def _task(page: SessionPage, typed: str, form: Form) -> Reply:
    if not typed:
        return Reply(go=address("/new", folder=page.session.state.config.cwd))
    wanted = parse_new_task(typed)
    started = await start_new_task(page.connection, page.session.state, wanted, form.images(), form.new_session_id)
    return Reply(notice=f"Started {pluralise(len(started), 'task')}.")


HANDLERS: dict[str, Handler] = {
    "model": _model,
    "thinking": _thinking,
    "new": _new,
    "clear": _new,
    "clone": _clone,
    "name": _name,
    "init": _init,
    "compact": _compact,
    "continue": _continue,
    "parent": _parent,
    "copy": _copy,
    "reload": _reload,
    "trust": _trust,
    "task": _task,
    "export": lambda page, name, _: export_session(page, name),
    "resume": _goes_to(lambda _, words: address("/search", q=words)),
    "search": _goes_to(lambda page, words: address("/search", q=words, session=page.session.id)),
    "tree": _goes_to(lambda page, _: page.address("tree")),
    "fork": _goes_to(lambda page, _: page.address("tree", filter="user-only")),
    "rewind": _goes_to(lambda page, word: page.address("undo" if word.lower() == "undo" else "rewind")),
    "diff": _goes_to(lambda page, _: page.address("changes")),
    **dict.fromkeys(("context", "cost"), _goes_to(lambda page, _: page.address("cost"))),
    **dict.fromkeys(("session", "status", "children"), _goes_to(lambda page, _: page.address("details"))),
    **dict.fromkeys(("board", "fleet"), _goes_to(lambda *_: "/")),
    **dict.fromkeys(("settings", "theme"), _goes_to(lambda *_: "/settings")),
    **dict.fromkeys(("hotkeys", "help"), _goes_to(lambda *_: "/help")),
}
