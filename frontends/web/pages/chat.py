"""A session's conversation, with its editor."""

from collections.abc import Sequence

from htpy import Element
from msgspec.structs import replace

from inspan.bus.messages.commands import RunUserCommand, Submit
from inspan.bus.model.conversation import UserMessage
from inspan.frontends.client import actions, extensions
from inspan.frontends.shared.command_arguments import argument_choices
from inspan.frontends.shared.view import completion
from inspan.frontends.shared.view.draft_meaning import BuiltInCommand, read_draft
from inspan.frontends.shared.view.labels import loaded_resources
from inspan.frontends.shared.view.prompt_history import earlier_prompts
from inspan.frontends.shared.view.trust import trust_question
from inspan.frontends.web.frames import Part, part
from inspan.frontends.web.images import data_url
from inspan.frontends.web.pages.base import Form, action, reading_action
from inspan.frontends.web.pages.commands import offered_commands, run_command
from inspan.frontends.web.pages.session_base import SessionPage
from inspan.frontends.web.protocol import Cursor, Draft, Reply
from inspan.frontends.web.render.composer import session_dock
from inspan.frontends.web.render.questions import question_form
from inspan.frontends.web.render.widgets import empty_state, facts
from inspan.frontends.web.transcript import Window

_SUGGESTIONS = 50
_HINT = "Type `/` for commands, `@` for files, or `!` to run a shell command."


class TranscriptPage(SessionPage):
    """A page with a window on a transcript."""

    window: Window

    @property
    def cursor(self) -> Cursor:
        return self.window.cursor(self.session.state.seq)

    @reading_action
    async def earlier(self, _: Form) -> None:
        await self.window.earlier()

    @reading_action
    async def later(self, _: Form) -> None:
        self.window.later()

    @reading_action
    async def latest(self, _: Form) -> None:
        self.window.to_end()

    @reading_action
    async def toggle(self, form: Form) -> None:
        self.window.toggle(form["key"])

    @reading_action
    async def image(self, form: Form) -> Reply:
        return Reply(image=data_url(self.window.image(form["key"], form.number("number"))))


class ChatPage(TranscriptPage):
    """`/sessions/ID`."""

    kind = "session"

    async def load(self, cursor: Cursor) -> None:
        self.window = Window(self.shared.transcript)
        await self.window.restore(cursor)

    def content(self) -> Sequence[Part]:
        if blocks := self.window.parts():
            return blocks
        loaded = loaded_resources(self.session.catalog, self.session.state.config.cwd)
        listed = facts((kind.title(), ", ".join(names)) for kind, names in loaded.items())
        return [part("empty", empty_state("What should the agent do?", _HINT, listed))]

    def dock(self) -> Sequence[Part]:
        def render() -> list[Part]:
            return session_dock(self.shared.view, self.shared.problem, can_act=self.can_act, above=self._trust_form())

        return self.shared.rendered(f"dock {self.can_act}", render)

    def _trust_form(self) -> Element | None:
        if not self.shared.asks_trust:
            return None
        question, _ = trust_question(self.session)
        return question_form(question, self.session.id, "", can_act=True, action="trust")

    @action
    async def trust(self, form: Form) -> None:
        _, decisions = trust_question(self.session)
        if decision := decisions.get(form["value"]):
            await extensions.decide_trust(self.session, *decision)
        self.shared.ask_trust(False)

    @action
    async def send(self, form: Form) -> Reply | None:
        """Sends the draft under the call's id, by which the session knows a repeat even from another process."""
        typed = form["text"]
        meaning = read_draft(
            typed.strip(),
            form.images(),
            self.session.catalog,
            "followUp" if form["lane"] == "followUp" else "steer",
            first_typed=typed[:1],
            detach=self.shared.view.detach,
        )
        reply = None
        if isinstance(meaning, BuiltInCommand):
            reply = await run_command(self, meaning, form)
        elif meaning:
            await self.session.send(meaning, form.id, form.seq)
        if (images := form.fields.getlist("image")) and not _takes_images(meaning):  # they stay in the editor
            return replace(reply or Reply(), draft=Draft(self.session.id, "", tuple(images)))
        return reply

    @action
    async def stop(self, form: Form) -> Reply | None:
        """Stops a `!` command, or else the run. What was queued goes back to the editor."""
        return await self.dequeue(form) if await actions.interrupt(self.session) else None

    @action
    async def dequeue(self, _: Form) -> Reply:
        taken = [each.message for each in await actions.clear_queue(self.session)]
        messages = [message for message in taken if isinstance(message, UserMessage)]
        return Reply(draft=Draft.of(self.session.id, messages))

    @action
    async def shortcut(self, form: Form) -> None:
        await extensions.invoke(self.session, form["key"], detach=self.shared.view.detach)

    @reading_action
    async def complete(self, form: Form) -> Reply:
        if not self.can_act:
            return Reply()
        await self.attached()
        before = form["before"]
        view = self.shared.view
        if completion.COMMAND.fullmatch(before):
            return Reply(word=before, suggestions=completion.suggest_commands(before, offered_commands(self.session)))
        if mention := completion.MENTION.search(before):
            return Reply(word=mention[0], suggestions=await completion.suggest_paths(view, mention[0]))
        if argument := completion.ARGUMENT.fullmatch(before):
            found = completion.suggest_arguments(argument[2], await argument_choices(view, argument[1]))
            return Reply(word=argument[2], suggestions=found[:_SUGGESTIONS])
        return Reply()

    @reading_action
    async def recall(self, form: Form) -> Reply:
        """The prompt that is `back` steps back: this session's come first, and then the folder's others."""
        back = form.number("back")
        known = dict.fromkeys(reversed(self.shared.view.timeline.prompts))
        sessions = earlier_prompts(self.connection, self.session.state.config.cwd)
        while len(known) < back and (prompts := await anext(sessions, None)) is not None:
            known |= dict.fromkeys(prompts)
        return Reply(draft=Draft(self.session.id, list(known)[back - 1])) if 0 < back <= len(known) else Reply()


def _takes_images(meaning: BuiltInCommand | RunUserCommand | Submit | None) -> bool:
    if isinstance(meaning, BuiltInCommand):
        return meaning.name == "task" and bool(meaning.argument)
    return isinstance(meaning, Submit)
