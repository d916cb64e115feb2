"""What happens to a command before the core sees it: slash commands, input hooks, skills, templates and images."""

from msgspec.structs import replace

from inspan.actors.coordinator.core.run_context import RunContext
from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.actors.coordinator.extensions.manager import ExtensionHostManager
from inspan.actors.coordinator.session.log_writer import LogWriter
from inspan.actors.coordinator.workspace.router import WorkspaceRouter
from inspan.bus.messages.commands import Action, AppendEntry, Invoke, Notify, Reload, RunUserCommand, SetMode, Submit
from inspan.bus.messages.executor import FitImages
from inspan.bus.messages.hooks import OnInput, OnUserCommand
from inspan.bus.messages.store import ReadEntry
from inspan.bus.messages.workspace_queries import ReadPath
from inspan.bus.model.caller import Caller
from inspan.bus.model.conversation import Image, Text, UserMessage, as_blocks, text_of
from inspan.bus.model.entries import LabelEntry
from inspan.bus.model.modes import MODES, Mode, parse_mode
from inspan.bus.model.records import Notified
from inspan.bus.model.resources import SlashCommand
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError
from inspan.runtime.templates import expand_skill, expand_template, split_command

MODE_COMMAND = SlashCommand(
    "mode", "Show or change the permission mode.", "extension", "mode", "bundled", f"[{'|'.join(MODES)}]"
)


def with_reload(action: Action) -> Action:
    """Turn a typed `/reload` into its action, so that it also works in frontends without commands of their own."""
    return Reload(reload=True) if command_in(action) == ("reload", "") else action


def command_in(action: Action) -> tuple[str, str] | None:
    """The name and the arguments of the slash command that an action may be."""
    match action:
        case Invoke(name, arguments):
            return name, arguments
        case Submit(UserMessage() as message, verbatim=False):
            return split_command(text_of(message.content))
    return None


def mode_command(arguments: str, current: Mode) -> Action:
    """What `/mode` does."""
    if arguments:
        return SetMode(parse_mode(arguments))
    lines = (f"{'●' if mode == current else '○'} /mode {mode}: {info.description}" for mode, info in MODES.items())
    return Notify(Notified("\n".join(lines), "info"))


class InputPreprocessor:
    """Prepares one command, with the run context that it is about to be applied in."""

    def __init__(
        self,
        deps: CoordinatorDeps,
        state: SessionState,
        run_context: RunContext,
        caller: Caller,
        *,
        log: LogWriter,
        host: ExtensionHostManager,
        router: WorkspaceRouter,
    ) -> None:
        self._deps = deps
        self._state = state
        self._run_context = run_context
        self._caller = caller
        self._log = log
        self._host = host
        self._manifest = host.manifest
        self._router = router

    async def preprocess(self, action: Action) -> Action:
        match action:
            case AppendEntry(LabelEntry(target_id=target)):
                await self._log.saved()
                await self._deps.store.ask(ReadEntry(self._state.id, target))
            case Invoke(name) if not self._is_command(name) and all(s.key != name for s in self._manifest.shortcuts):
                raise InspanError(f"No extension has a command or a shortcut {name!r}.")
            case RunUserCommand() if "user_bash" in self._manifest.registered.hooks:
                return replace(action, command=await self._host.ask(OnUserCommand(action.command)))
            case Submit(UserMessage() as message, verbatim=False):
                return await self._typed(action, message)
            case Submit():
                return await self._with_images_fitted(action)
        return action

    async def _typed(self, submit: Submit, typed: UserMessage) -> Action:
        slash = split_command(text_of(typed.content))
        if slash and self._is_command(slash[0]):
            return Invoke(*slash, submit.detach)
        message = typed
        if "input" in self._manifest.registered.hooks:
            result = await self._host.ask(OnInput(typed, bool(self._state.run)))
            if not result.message:  # an extension has dealt with it
                return Notify()
            message = result.message
            slash = split_command(text_of(message.content))
        if slash and (text := await self._expanded(*slash)):
            images = (block for block in as_blocks(message.content) if isinstance(block, Image))
            message = replace(message, content=(Text(text), *images))
        return await self._with_images_fitted(replace(submit, message=message))

    async def _expanded(self, name: str, arguments: str) -> str | None:
        found = self._run_context.discovery.resources
        state = self._state
        for skill in found.skills if self._run_context.settings.enable_skill_commands else ():
            if name == f"skill:{skill.name}":
                read = ReadPath(state.id, state.config.cwd, self._caller, skill.path)
                # Until the workspace is reached, the skills that are known are those on this machine.
                is_here = state.config.placement and not self._run_context.address
                asked = self._deps.workers.ask("executor", read) if is_here else self._router.query(read, self._caller)
                text = (await asked).text
                if text is None:
                    raise InspanError(f"The skill {skill.path} is gone.")
                return expand_skill(skill, text, arguments)
        return next(
            (expand_template(each.body, arguments) for each in found.templates if each.entry.name == name), None
        )

    def _is_command(self, name: str) -> bool:
        return any(command.name == name for command in self._manifest.commands)

    async def _with_images_fitted(self, submit: Submit) -> Submit:
        content = submit.message.content
        if isinstance(content, str) or not any(isinstance(block, Image) for block in content):
            return submit
        fitted = await self._deps.workers.ask("executor", FitImages(content, self._run_context.image_limits))
        return replace(submit, message=replace(submit.message, content=fitted))
