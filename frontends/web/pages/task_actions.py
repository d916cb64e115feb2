"""The actions on a task. Each is given its id as the field `task`, so any page that shows one can have its buttons."""

from inspan.bus.model.changes import Applied, MergeConflict
from inspan.common.text import pluralise
from inspan.frontends.client import changes
from inspan.frontends.client.tasks import best_of, control
from inspan.frontends.shared.question_message import YES
from inspan.frontends.web.pages.base import Form, Page, action
from inspan.frontends.web.protocol import Reply


class TaskActions(Page):
    """A page with tasks on it."""

    shows_tasks = True

    @action
    async def answer(self, form: Form) -> None:
        value = form["agrees"] == YES if form["agrees"] else form.fields.get("value")
        await control.answer_verbatim(self.connection, form["task"], form["question"], value)

    @action
    async def stop_task(self, form: Form) -> None:
        await control.stop(self.connection, form["task"])

    @action
    async def resume(self, form: Form) -> None:
        await control.resume(self.connection, form["task"])

    @action
    async def apply(self, form: Form) -> Reply:
        return _landed(await changes.apply(self.connection, form["task"]))

    @action
    async def commit(self, form: Form) -> Reply:
        return _landed(await changes.apply(self.connection, form["task"], commit=True))

    @action
    async def pick(self, form: Form) -> Reply:
        return _landed(await best_of.pick(self.connection, form["task"], commit=bool(form["commit"])))

    @action
    async def resolve(self, form: Form) -> Reply:
        if conflicts := await changes.resolve(self.connection, form["task"]):
            return Reply(notice=f"The agent is resolving {pluralise(len(conflicts), 'conflict')} in its workspace.")
        return Reply(notice="The task is up to date with your files now, and can be applied.")

    @action
    async def discard(self, form: Form) -> Reply:
        notes = await changes.discard(self.connection, form["task"])
        return Reply(notice=" ".join(("Discarded.", *notes)), go="/")


def _landed(outcome: Applied | MergeConflict) -> Reply:
    if isinstance(outcome, MergeConflict):
        return Reply(error=f"Nothing was applied: {changes.describe_conflict(outcome)}.")
    said = [f"Applied {pluralise(len(outcome.files), 'file')}." if outcome.files else "Your files already had it all."]
    if outcome.commit:
        said.append(changes.describe_commit(outcome.commit))
    return Reply(notice=" ".join((*said, *outcome.notes)), go="/")
