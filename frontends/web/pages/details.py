"""What a session is and works with, its relatives, and the actions on it as a whole."""

from collections.abc import Sequence

from htpy import Element, button, div, form, h2, input, section

from inspan.bus.messages.store import ListSessions
from inspan.bus.messages.store_admin import Delete
from inspan.frontends.shared.session_summary import facts_of
from inspan.frontends.shared.task_text import describe_deletion
from inspan.frontends.shared.view.draft_meaning import BuiltInCommand
from inspan.frontends.shared.view.session_facts import status_facts
from inspan.frontends.web.frames import Part
from inspan.frontends.web.pages.base import Form, action, parts, reading_action
from inspan.frontends.web.pages.commands import export_session, run_command
from inspan.frontends.web.pages.live import LivePage
from inspan.frontends.web.protocol import Reply
from inspan.frontends.web.render.tasks import task_row
from inspan.frontends.web.render.widgets import action_button, facts
from inspan.store.projections.tasks import task_of

_EXPORTS = {"HTML": ".html", "Markdown": ".md", "JSONL": ".jsonl"}
_COMMANDS = {"new": "New like this", "clone": "Clone", "compact": "Compact", "reload": "Reload", "trust": "Trust…"}


class DetailsPage(LivePage):
    """`/sessions/ID/details`."""

    name = "Details"
    tab = "details"

    async def read(self) -> None:
        own = self.session.state
        states = await self.connection.store.ask(ListSessions())
        self._parents = [state for state in states if state.id == own.header.parent_session]
        self._children = [state for state in states if state.header.parent_session == own.id]

    def content(self) -> Sequence[Part]:
        state = self.session.state
        known = dict(facts_of(state)) | (dict(status_facts(self.shared.view)) if self.session.is_attached else {})
        exports = (action_button(name, "export", {"name": f"inspan-{state.id}{end}"}) for name, end in _EXPORTS.items())
        relatives = {"It came from": self._parents, "Subagents and forks": self._children}
        return parts(
            self._actions() if self.can_act else None,
            section(".card")[h2["About"], facts(known.items())],
            section(".card")[h2["Export"], div(".buttons")[exports]],
            *(
                section(".card")[h2[title], [task_row(task_of(each)) for each in states]] if states else None
                for title, states in relatives.items()
            ),
        )

    def _actions(self) -> Element:
        state = self.session.state
        naming = form(".feedback", data_action="command")[
            input(type="hidden", name="command", value="name"),
            input(name="argument", value=state.name or "", placeholder=state.title, aria_label="Name", required=True),
            button(".button")["Rename"],
        ]
        commands = (action_button(label, "command", {"command": name}) for name, label in _COMMANDS.items())
        question = f"Delete “{state.title}” for good, with its subagents? {describe_deletion(state)}".rstrip()
        delete = action_button("Delete", "delete", style="button quiet error", data_confirm=question)
        return section(".card")[h2["Session"], naming, div(".buttons")[commands, delete]]

    @action
    async def command(self, form: Form) -> Reply | None:
        return await run_command(self, BuiltInCommand(form["command"], form["argument"].strip()), form)

    @action
    async def delete(self, _: Form) -> Reply:
        await self.connection.store.ask(Delete((self.session.id,)))
        return Reply(go="/", notice="The session was deleted.")

    @reading_action
    async def export(self, form: Form) -> Reply:
        return await export_session(self, form["name"])
