"""Starting a session or a task."""

import os
from collections.abc import Sequence

from htpy import Element, button, datalist, details, div, fieldset, form, input, label, legend, select, span, summary
from htpy import option as select_option

from inspan.bus.messages.commands import AppendEntry, ConfigChange, ModelSelector, PlacementOptions
from inspan.bus.messages.gateway import ListModels
from inspan.bus.model.config import Config
from inspan.bus.model.conversation import UserMessage
from inspan.bus.model.entries import SessionInfoEntry
from inspan.bus.model.modes import MODES, parse_mode
from inspan.bus.model.placement import FLEET, Sandbox
from inspan.common.errors import InspanError
from inspan.common.text import pluralise
from inspan.frontends.client.locate import new_header
from inspan.frontends.client.session import Session, prompt_action, user_message
from inspan.frontends.client.tasks.starting import (
    MAX_BEST_OF,
    TaskOptions,
    has_started,
    start_best_of,
    start_task,
)
from inspan.frontends.shared.formatting import short_path
from inspan.frontends.web.frames import Part
from inspan.frontends.web.pages.base import Form, Page, action, parts
from inspan.frontends.web.protocol import Cursor, Draft, Reply
from inspan.frontends.web.render.composer import editor
from inspan.frontends.web.render.widgets import callout, option, session_address

_FOLDERS_OFFERED = 30
_NO_MODEL = "No provider has a key yet. Run `inspan login` in a terminal, then come back."


class NewPage(Page):
    """`/new`."""

    kind = "new"
    name = "New"
    is_for_watchers = False

    async def enter(self, cursor: Cursor) -> None:
        self._models = await self.connection.coordinator.ask(ListModels(self.connection.caller))

    def content(self) -> Sequence[Part]:
        known = (self.query.get("folder"), self.services.folder, *(task.cwd for task in self.services.feed.latest))
        folders = [self._shown(path) for path in dict.fromkeys(known) if path][:_FOLDERS_OFFERED]
        models = (select_option(value=str(model.ref))[str(model.ref)] for model in self._models)
        modes = (select_option(value=mode)[info.label.capitalize()] for mode, info in MODES.items())
        start = button(".button.primary")["Start"]
        fields = form(".new", data_action="start", data_outbox=True)[
            div(".pair.basics")[
                _field("Folder", "folder", value=next(iter(folders), ""), list="folders", required=True),
                label(".field")[span["Model"], select(name="model")[select_option(value="")["Default"], models]],
                label(".field")[span["Permissions"], select(name="mode")[select_option(value="")["Default"], modes]],
            ],
            datalist("#folders")[(select_option(value=path) for path in folders)],
            fieldset(".pair")[
                legend["Where it works"],
                option(
                    "place", "folder", "In the folder", "A session that changes your files as it goes", checked=True
                ),
                option("place", "task", "In its own workspace", "A task on a copy of the checkout, for you to review"),
            ],
            details[
                summary["More options"],
                div(".pair")[
                    _field("Name", "name", placeholder="From the prompt"),
                    _field("Check", "check", placeholder="A command that must pass, such as pytest"),
                    _field(
                        "Best of", "best_of", type="number", min="2", max=str(MAX_BEST_OF), placeholder="For a task"
                    ),
                    _field("Machine", "on", placeholder="A label for a task, or MACHINE:/path"),
                ],
                option("sandbox", "on", "Sandbox", "Tools can write only there, and have no network", kind="checkbox"),
            ],
            editor("new", "What should the agent do?", span(".spacer"), start, completes=False, rows=4),
        ]
        return parts(None if self._models else callout(_NO_MODEL), fields)

    @action
    async def start(self, form: Form) -> Reply:
        text = form["text"].strip()
        images = form.images()
        folder = self._resolved(form["folder"].strip())
        on = form["on"].strip() or None
        is_task = form["place"] == "task"
        if form["best_of"] and not is_task:
            raise InspanError("Best of needs a workspace for each attempt; choose “In its own workspace”.")
        placement = PlacementOptions(
            on if is_task else on or f"{FLEET}:{folder}", sandbox=Sandbox() if form["sandbox"] else None
        )
        mode = parse_mode(form["mode"]) if form["mode"] else None
        options = TaskOptions(
            Config(folder),
            ConfigChange(placement=placement, check=form["check"].strip() or None, mode=mode),
            ModelSelector(form["model"] or None),
            name=form["name"].strip() or None,
            session_id=form.new_session_id,
        )
        if is_task:
            return await self._start_tasks(user_message(text, images), options, form.number("best_of"))
        if await has_started(self.connection, form.new_session_id):
            return Reply(go=session_address(form.new_session_id))
        return await self._start_session(user_message(text, images) if text or images else None, options)

    async def _start_tasks(self, prompt: UserMessage, options: TaskOptions, best_of: int) -> Reply:
        if best_of:
            await start_best_of(self.connection, prompt, options, best_of)
        else:
            await start_task(self.connection, prompt, options)
        return Reply(go="/", notice=f"Started {pluralise(best_of or 1, 'task')}.")

    async def _start_session(self, prompt: UserMessage | None, options: TaskOptions) -> Reply:
        header = new_header(options.config, options.session_id)
        session = await Session.open(self.connection, header, options.change, options.selector)
        if problem := session.opened.problem:
            raise InspanError(problem.message, problem.code)
        if options.name:
            await session.send(AppendEntry(SessionInfoEntry(options.name)))
        if prompt and session.catalog.undecided:
            notice = "Say whether you trust this project, then send your message."
            return Reply(go=session_address(session.id), draft=Draft.of(session.id, [prompt]), notice=notice)
        if prompt:
            await session.send(prompt_action(prompt, detach=True))
        return Reply(go=session_address(session.id))

    def _shown(self, path: str) -> str:
        return path if self.connection.is_remote else short_path(path)

    def _resolved(self, folder: str) -> str:
        path = folder if self.connection.is_remote else os.path.expanduser(folder)
        if not path.startswith("/") or "\0" in path:
            raise InspanError("Give the whole path of the folder, such as /srv/project.")
        return path if self.connection.is_remote else os.path.realpath(path)


def _field(title: str, name: str, **attributes: str | bool) -> Element:
    return label(".field")[span[title], input(name=name, autocapitalize="off", spellcheck="false", **attributes)]
