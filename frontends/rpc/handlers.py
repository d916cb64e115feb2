"""One method for each RPC command. It returns the response's `data`, or an awaitable if that takes time."""

from collections.abc import Callable
from typing import Any

from msgspec import UNSET, Raw

from inspan.bus.messages import commands
from inspan.bus.messages.commands import ModelSelector
from inspan.bus.messages.executor import ShellResult
from inspan.bus.messages.gateway import ListModels
from inspan.bus.model.entries import LabelEntry, MessageEntry, read_entry
from inspan.bus.model.inputs import Lane
from inspan.bus.model.snapshots import Selection
from inspan.common.errors import InspanError
from inspan.frontends.client import actions, rewind
from inspan.frontends.client.locate import find
from inspan.frontends.client.projector import QueueTexts
from inspan.frontends.client.session import Session, new_id, user_message
from inspan.frontends.rpc import protocol
from inspan.frontends.rpc.protocol import NoFields
from inspan.store.projections.tree import prompt_in, tree_json

_DONE = {"cancelled": False}


class Handlers:
    """The RPC commands, each as the method of its name, for the current session."""

    def __init__(self, session: Session, attach: Callable[[Session], None]) -> None:
        self.session = session
        self._attach = attach
        self._connection = session.connection
        self.shell_ids: dict[str, Any] = {}  # a running command's work id, to the id that the client gave it

    async def prompt(self, request: protocol.Prompt) -> object:
        return await self._submit(request, request.streaming_behavior, wake=True)

    async def steer(self, request: protocol.Prompt) -> object:
        return await self._submit(request, "steer", wake=False)

    async def follow_up(self, request: protocol.Prompt) -> object:
        return await self._submit(request, "followUp", wake=False)

    async def abort(self, _: NoFields) -> object:
        return _then(await self.session.abort(), lambda _: UNSET)

    async def abort_retry(self, _: NoFields) -> object:
        return await self._do(commands.Abort("retry"))

    async def abort_bash(self, _: NoFields) -> object:
        return await self._do(commands.Abort("shell"))

    async def clear_queue(self, _: NoFields) -> object:
        taken = QueueTexts(await actions.clear_queue(self.session)).update()
        return {"steering": taken.steering, "followUp": taken.follow_up}

    async def get_state(self, _: NoFields) -> object:
        model = await self.session.model()
        branch = await self.session.branch()
        state = self.session.state
        settings = self.session.settings
        return protocol.StateData(
            thinking_level=state.thinking or "off",
            is_streaming=state.run is not None,
            is_compacting=state.job is not None,
            steering_mode=settings.steering_mode,
            follow_up_mode=settings.follow_up_mode,
            session_id=state.id,
            auto_compaction_enabled=settings.compaction.enabled,
            message_count=len(branch.items),
            pending_message_count=sum(queued.lane in ("steer", "followUp") for queued in state.queue),
            permission_mode=self.session.mode,
            model=model,
            session_file=None if state.header.ephemeral else state.id,
            session_name=state.name,
        )

    async def get_session_stats(self, _: NoFields) -> object:
        model = await self.session.model()
        tokens = (await self.session.branch()).tokens
        session = self.session.id
        totals = self.session.state.totals
        used = totals.usage
        spent = used.prompt_tokens + used.output
        share = 100 * tokens / max(model.context_window, 1) if model else 0
        return protocol.StatsData(
            session_file=session,
            session_id=session,
            user_messages=totals.user_messages,
            assistant_messages=totals.assistant_messages,
            tool_calls=totals.tool_calls,
            tool_results=totals.tool_results,
            total_messages=totals.messages,
            tokens=protocol.Tokens(used.input, used.output, used.cache_read, used.cache_write, spent),
            cost=used.cost.total,
            context_usage=protocol.ContextUsage(tokens, model.context_window, share) if model else UNSET,
        )

    async def get_messages(self, _: NoFields) -> object:
        return {"messages": (await self.session.branch()).messages}

    async def get_last_assistant_text(self, _: NoFields) -> object:
        return {"text": actions.last_answer(await self.session.branch())}

    async def get_commands(self, _: NoFields) -> object:
        return {"commands": list(map(protocol.describe_command, self.session.catalog.commands))}

    async def reload(self, _: NoFields) -> object:
        return await self._do(commands.Reload(reload=True))

    async def get_available_models(self, _: NoFields) -> object:
        return {"models": await self._connection.coordinator.ask(ListModels(self._connection.caller))}

    async def set_model(self, request: protocol.SetModel) -> object:
        usable = await self._connection.coordinator.ask(ListModels(self._connection.caller))
        if not any((model.provider, model.id) == (request.provider, request.model_id) for model in usable):
            raise InspanError(f"{request.provider}/{request.model_id} is not among the models that have credentials.")
        await self._do(commands.SetModel(ModelSelector(request.model_id, request.provider)))
        return await self.session.model()

    async def cycle_model(self, _: NoFields) -> object:
        cycled = await actions.cycle_model(self.session)
        return cycled and {"model": cycled[0], "thinkingLevel": self.session.state.thinking, "isScoped": cycled[1]}

    async def get_available_thinking_levels(self, _: NoFields) -> object:
        return {"levels": model.thinking_levels if (model := await self.session.model()) else ["off"]}

    async def set_thinking_level(self, request: protocol.SetLevel) -> object:
        return await self._do(commands.SetModel(ModelSelector(thinking=request.level)))

    async def cycle_thinking_level(self, _: NoFields) -> object:
        level = await actions.cycle_thinking(self.session)
        return level and {"level": level}

    async def set_permission_mode(self, request: protocol.SetPermissionMode) -> object:
        return await self._do(commands.SetMode(request.mode))

    async def set_steering_mode(self, request: protocol.SetMode) -> object:
        return await self._save("steeringMode", request.mode)

    async def set_follow_up_mode(self, request: protocol.SetMode) -> object:
        return await self._save("followUpMode", request.mode)

    async def set_auto_compaction(self, request: protocol.SetEnabled) -> object:
        return await self._save("compaction.enabled", request.enabled)

    async def set_auto_retry(self, request: protocol.SetEnabled) -> object:
        return await self._save("retry.enabled", request.enabled)

    async def compact(self, request: protocol.Compact) -> object:
        return await actions.compact(self.session, request.custom_instructions)

    async def bash(self, request: protocol.Bash) -> object:
        async def result() -> ShellResult:
            ran = await running
            del self.shell_ids[work]
            if not self.session.state.run:  # its entry is the next thing in the log
                await self.session.until(lambda state: state.run or all(s.started.work != work for s in state.shells))
            return ShellResult(
                ran.output, ran.cancelled, ran.truncated, ran.exit_code, ran.full_output_path, ran.full_output_error
            )

        work = new_id()
        self.shell_ids[work] = request.id
        running = await self.session.shell(commands.RunUserCommand(request.command, request.exclude_from_context), work)
        return result()

    async def new_session(self, request: protocol.NewSession) -> object:
        return await self._switch(await actions.new_session_like(self.session, request.parent_session))

    async def switch_session(self, request: protocol.SwitchSession) -> object:
        return await self._switch(await find(self._connection, request.session_path))

    async def fork(self, request: protocol.Fork) -> object:
        new, text = await actions.fork(self.session, request.entry_id)
        return {"text": text, **await self._switch(new)}

    async def clone(self, _: NoFields) -> object:
        return await self._switch((await actions.fork(self.session))[0])

    async def navigate(self, request: protocol.Navigate) -> object:
        summarise = request.summarize
        instructions = request.custom_instructions
        moving = await actions.navigate(self.session, request.entry_id, summarise=summarise, instructions=instructions)
        moved = _then(moving, lambda text: {"leafId": self.session.state.leaf, "text": text, **_DONE})
        return moved if summarise else await moved

    async def rewind(self, request: protocol.Rewind) -> object:
        if request.dry_run:
            return await rewind.preview(self.session, request.entry_id)
        include = Selection(request.all, request.include)
        pending = await rewind.rewind(self.session, request.entry_id, include)
        _, restoration = await pending
        return restoration

    async def undo_rewind(self, _: NoFields) -> object:
        return await rewind.undo(self.session)

    async def label(self, request: protocol.SetLabel) -> object:
        return await self._do(commands.AppendEntry(LabelEntry(request.entry_id, request.label or None)))

    async def set_session_name(self, request: protocol.SetName) -> object:
        await actions.rename(self.session, request.name)
        return UNSET

    async def get_fork_messages(self, _: NoFields) -> object:
        said = (entry for entry in map(read_entry, await self._entries()) if isinstance(entry, MessageEntry))
        return {"messages": [{"entryId": entry.id, "text": text} for entry in said if (text := prompt_in(entry))]}

    async def get_entries(self, request: protocol.GetEntries) -> object:
        return {"entries": await self._entries(request.since), "leafId": self.session.state.leaf}

    async def get_tree(self, _: NoFields) -> object:
        return {"tree": Raw(tree_json(await self._entries())), "leafId": self.session.state.leaf}

    async def search(self, request: protocol.Search) -> object:
        from inspan.bus.messages.store_admin import Search

        query = Search(request.query, request.cwd, request.session_id, limit=request.limit)
        return {"hits": await self._connection.store.ask(query)}

    async def export_html(self, request: protocol.Export) -> object:
        from inspan.frontends.export.formats import export_session

        return {"path": await export_session(self._connection.store, self.session.id, request.output_path, "html")}

    async def _submit(self, request: protocol.Prompt, lane: Lane | None, *, wake: bool) -> object:
        message = user_message(request.message, request.images or ())
        return {"disposition": (await self.session.do(commands.Submit(message, lane, wake))).disposition}

    async def _do(self, action: commands.Action) -> object:
        await self.session.do(action)
        return UNSET

    async def _save(self, path: str, value: object) -> object:
        await actions.save_setting(self.session, path, value)
        return UNSET

    async def _entries(self, since: str | None = None) -> list[Raw]:
        from inspan.frontends.client.transfer import read_entries

        return await read_entries(self._connection.store, self.session.id, since)

    async def _switch(self, to: Session | str) -> dict[str, bool]:
        """Attaches to another session. The old session is left only once the new one is open."""
        if to != self.session.id:
            opened = await Session.open(self._connection, to) if isinstance(to, str) else to
            await self.session.detach()
            self.session = opened
            self._attach(opened)
        return _DONE


async def _then(pending: Any, convert: Callable[[Any], object]) -> object:
    return convert(await pending)
