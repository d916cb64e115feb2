"""The real coordinator core and projections, in a world that is driven by one source of chance.

The world stands in for the shell, the store, executors, an extension host, frontends and the model. It reaches the
core only as the shell does, through `SessionCore.handle`. Each step does one thing: a command, an answer, a write to
the log, or a fault. After each, the invariants are checked.
"""

from collections import Counter
from itertools import count

from msgspec.structs import replace

from inspan.actors.coordinator.core import effects, events
from inspan.actors.coordinator.core.effects import Failed, must_be_logged_first
from inspan.actors.coordinator.core.run_context import RunContext, WorkspaceAddress
from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.bus.codec import decoder, encode
from inspan.bus.messages import commands as asked
from inspan.bus.messages.compactor import Summarised
from inspan.bus.messages.executor import ShellResult
from inspan.bus.messages.hooks import BeforeTool, ToolCallDecision
from inspan.bus.messages.workspace_queries import Discovery
from inspan.bus.messages.workspace_sync import ExportedChanges
from inspan.bus.model import records as facts
from inspan.bus.model.caller import Caller
from inspan.bus.model.changes import ChangeSize
from inspan.bus.model.checks import Check
from inspan.bus.model.config import Config
from inspan.bus.model.conversation import (
    AssistantMessage,
    CustomMessage,
    SystemMessage,
    Text,
    ToolCall,
    ToolDeclaration,
    ToolResultMessage,
    Usage,
    UserMessage,
    text_of,
)
from inspan.bus.model.entries import CompactionEntry, ContextEditEntry
from inspan.bus.model.models import Model, Prices, PromptCache
from inspan.bus.model.modes import MODES
from inspan.bus.model.output_schema import OutputSchema
from inspan.bus.model.placement import Checkpoint, SyncedCopy, is_move_note
from inspan.bus.model.questions import Question
from inspan.bus.model.records import Record
from inspan.bus.model.settings import Compaction, Settings
from inspan.bus.model.tools import Tool, ToolResult
from inspan.bus.model.tree_jobs import Summary
from inspan.common.errors import InspanError
from inspan.frontends.client import events as shown
from inspan.frontends.client.follower import start_of_run
from inspan.frontends.client.projector import Projector
from inspan.store.projections.branch import Branch
from inspan.store.projections.fold import fold
from inspan.store.projections.messages import message_in
from inspan.store.projections.repair import TargetModel, repair

MODEL = Model("p", "m", "m", "api", "", context_window=1500, max_tokens=200)
# With this one the context is large enough to be pruned and refreshed, and the cache expires in a moment.
COSTLY = replace(MODEL, context_window=300_000, cost=Prices(4, 20, 0.2, 5), prompt_cache=PromptCache(2))
ANYTHING = {"type": "object"}
TOOLS = (Tool(ToolDeclaration("look", "", ANYTHING), read_only=True), Tool(ToolDeclaration("change", "", ANYTHING)))
STEPS = {"progress": 70, "save": 16, "command": 13, "repeat": 2, "late": 2, "wait": 3}
STEPS |= {"ask": 2, "answer_question": 4, "change_frontend": 1, "background_job": 2, "land": 2}
FAULTS = {"crash": 3, "power_cut": 1, "lose_executor": 2, "toggle_connection": 1, "crash_extension_host": 1}
NO_ANSWER = object()  # the worker is away


class Simulation:
    """One session, and a world around it."""

    def __init__(self, chance, is_costly=False):
        self.gated = set()  # the calls that the gate was asked about, each with the mode
        self.chance = chance
        self.numbers = count()
        self.now = 1000
        self.calm = False  # no more faults, so that the session can finish
        mode = chance.choice(("one-at-a-time", "all"))
        settings = Settings(
            default_tools=("+sleep",),
            check_timeout_seconds=chance.choice((0, 2)),
            tool_execution=chance.choice(("parallel", "sequential")),
            steering_mode=mode,
            follow_up_mode=mode,
            compaction=Compaction(reserve_tokens=600, keep_recent_tokens=100),
        )
        self.is_costly = is_costly
        model = COSTLY if self.is_costly else MODEL
        self.run_context = RunContext(settings, model, discovery=Discovery(TOOLS), caller=Caller(b""))
        self.is_synced_copy = chance.random() < 0.35
        base = Checkpoint("base", None)
        place = SyncedCopy("any", "/", "", base, base) if self.is_synced_copy else None
        config = Config("/", max_turns=chance.choice((None, None, 3)), placement=place)
        config = replace(config, check=chance.choice((None, None, Check("check", rounds=1))))
        config = replace(config, output_schema=chance.choice((None, None, None, OutputSchema({"type": "array"}, 1))))
        opening = [facts.Created("session", "", config)]
        gated = chance.random()
        gate = facts.Registered("gate", hooks=("tool_call", "tool_result"), changes_run_alone=gated < 0.15)
        opening += [gate] * (gated < 0.3)
        self.log = [Record(seq, self.now, fact) for seq, fact in enumerate(opening, 1)]
        self.synced = len(self.log)
        self.frontend = "person"  # or "script", or None
        self.executor = "executor"  # the one that takes new work
        self.statuses = {self.executor: "here"}
        self.lost_machines = set()  # by their executors
        self.files = {"base": set()}  # by checkpoint or folder, the calls whose changes it has
        self.ledger = set()  # each worker with the work that it has done
        self.runs = Counter()  # by the id of a call or a command
        self.forbidden = set()
        self.unacknowledged = {}
        self.acknowledged = {}
        self.answered = []  # effects, each with its answer
        self.load()

    def new_name(self, kind):
        return f"{kind}{next(self.numbers)}"

    # The shell

    def load(self):
        self.extension_host = self.new_name("extensions/")  # it ends with the coordinator
        self.unsaved = []
        self.running = {}  # each effect that has no answer yet, with the seq that must be saved before it starts
        self.started = set()
        self.forget_log()
        self.replay(self.log)
        self.core = SessionCore(self.state, Branch(self.path(self.state.leaf)), f"{self.new_name('load')}-")
        accepted = (record.fact.command for record in self.log if isinstance(record.fact, facts.Accepted))
        self.report(events.CommandsRecalled(tuple(accepted)))
        self.load_context()
        self.report(events.WorldChanged())
        for command, (action, _) in list(self.unacknowledged.items()):
            self.send(command, action)

    def load_context(self):
        executor = self.world().executor
        address = WorkspaceAddress(executor, self.state.folder) if executor and self.is_synced_copy else None
        token = f"a-token-renewed-at-{self.now}"  # after the context's model was resolved
        self.report(events.SecretsAdded((token,)))
        self.report(events.ContextLoaded(replace(self.run_context, address=address)))
        assert token in self.core.run_context.secrets

    def world(self):
        lease = self.state.lease
        status = self.statuses[lease.worker] if lease else "here"
        leased = lease.worker if lease and status == "here" else None
        return events.World(
            self.now,
            executor=leased if self.is_synced_copy else self.executor,
            attended=self.frontend is not None,
            scripted=self.frontend == "script",
            extension_host=self.extension_host,
            lease_status=status,
        )

    def report(self, event):
        core = self.core
        step = core.handle(event, self.world())
        if step.bug:
            raise step.bug
        if step.refusal and not isinstance(step.refusal, InspanError):
            raise step.refusal
        self.running = {effect: seq for effect, seq in self.running.items() if effect in core.wanted}
        for effect in core.wanted:
            if effect not in self.started:
                waits = must_be_logged_first(effect) or isinstance(effect, effects.RunInvocation)
                self.running[effect] = core.state.seq if waits else 0
        self.started = set(core.wanted)
        if step.records:
            self.unsaved.append((step.records, step.sync))
        self.replay(step.records)
        if not isinstance(event, events.SetupEvent):
            self.check()
        return step.receipt

    def send(self, command, action):
        self.unacknowledged.pop(command, None)
        if receipt := self.report(events.CommandReceived(command, action)):
            self.unacknowledged[command] = action, receipt.seq

    def path(self, leaf):
        path = []
        while leaf:
            path.append(self.entries[leaf])
            leaf = path[-1].parent_id
        return path[::-1]

    # What can happen

    def run(self, steps):
        names, weights = zip(*(STEPS | FAULTS).items(), strict=True)
        weights = [weight * self.chance.choice((0.2, 1, 1, 3)) for weight in weights]  # each schedule has its own bent
        for _ in range(steps):
            getattr(self, self.chance.choices(names, weights)[0])()
        self.calm = True
        self.statuses[self.executor] = "here"
        self.report(events.WorldChanged())
        for _ in range(2000):
            if not (self.core.state.busy or self.unsaved):
                return self.check_followers()
            self.save()
            self.progress()
        raise AssertionError(f"the session is stuck: {self.core.state}")

    def command(self):
        chance = self.chance
        command = self.new_name("command")
        said = UserMessage(command, timestamp=0)
        entry = chance.choice([None, *self.entries])
        choices = {
            asked.Submit(said, "steer"): 5,
            asked.Submit(said, "followUp", detach=chance.random() < 0.3): 5,
            asked.Submit(said, "steer", wake=False): 1,
            asked.Submit(CustomMessage("note", command, True, timestamp=0), "aside", wake=False): 1,
            asked.SetMode(chance.choice((None, *MODES))): 2,
            asked.Resume(): 1,
            asked.Abort(chance.choice((None, None, "retry", "shell"))): 3,
            asked.ClearQueue(): 1,
            asked.Compact(): 2,
            asked.Navigate(entry, summarise=chance.random() < 0.5): 2,
            asked.RunUserCommand(command): 1,
            asked.Invoke(command, detach=chance.random() < 0.3): 2,
            asked.AppendEntry(ContextEditEntry(entry or "", None)): 1,
        }
        self.send(command, chance.choices(list(choices), list(choices.values()))[0])

    def land(self):
        """The user applies, commits, merges or discards the work. The executor may have answered too late."""
        place = self.state.config.placement
        if not self.is_synced_copy:
            return
        updated = facts.WorkspaceUpdated(self.renewed(), ChangeSize())
        applied = facts.ChangesApplied(is_complete=self.chance.random() < 0.5)
        fact = self.chance.choice((applied, facts.ApplyConflicted(("path",)), updated))
        if not (self.state.unsynced or self.chance.randrange(4)):
            fact = facts.Discarded()
        self.report(events.LandingFinished(fact, place.latest))

    def renewed(self):
        """The synced copy on a new base, which has all that was synced back."""
        place = self.state.config.placement
        checkpoint = Checkpoint(self.new_name("commit"), None)
        self.files[checkpoint.commit] = set(self.files[place.latest.commit])
        return replace(place, base=checkpoint, latest=checkpoint, closed=None)

    def repeat(self):
        if recent := list(self.acknowledged.items())[-5:]:
            self.send(*self.chance.choice(recent))

    def late(self):
        """An answer comes again, after its effect has been withdrawn."""
        if self.answered:
            effect, answer = self.chance.choice(self.answered)
            if effect not in self.core.wanted:
                self.report(events.EffectFinished(effect, answer))

    def wait(self):
        self.now += self.chance.choice((1, 500, 3000))
        self.report(events.WorldChanged())

    def ask(self):
        method = self.chance.choice(("confirm", "select", "input"))
        expires = self.chance.choice((None, self.now + 1000))
        free_text = method != "confirm" and self.chance.random() < 0.5
        name = self.new_name("question")
        question = Question(name, method, "", options=("listed",), expires=expires, free_text=free_text)
        self.report(events.QuestionAsked(question))

    def answer_question(self):
        """The latest question may be closed already, and the answer may not fit it."""
        if self.questions:
            *_, question = self.questions
            value = self.chance.choice((None, True, "listed", "other"))
            self.send(self.new_name("command"), asked.AnswerQuestion(question, value))

    def background_job(self):
        """A job starts or ends. One that ends may have outlived its wait."""
        key = self.chance.choice("ab")
        starts = self.chance.random() < 0.5
        if not starts:
            command = self.new_name("command")
            self.send(command, asked.Wake(CustomMessage("note", command, True, timestamp=0)))
        self.send(self.new_name("command"), asked.SetWait(key, "a job" if starts else None))

    def change_frontend(self):
        self.frontend = self.chance.choice(("person", "person", "script", None))
        self.report(events.WorldChanged() if self.frontend else events.FrontendsLeft())

    def save(self):
        if self.unsaved:
            records, sync = self.unsaved.pop(0)
            self.log += records
            self.synced = len(self.log) if sync else self.synced
        for command, (_, seq) in list(self.unacknowledged.items()):
            if seq <= self.synced:
                self.acknowledged[command] = self.unacknowledged.pop(command)[0]

    def crash(self):
        self.load()

    def power_cut(self):
        del self.log[self.synced :]
        self.replace_executor("lost")
        self.load()

    def lose_executor(self):
        self.replace_executor(self.chance.choice(("lost", "draining")) if self.is_synced_copy else "lost")
        self.report(events.WorldChanged())

    def replace_executor(self, status):
        self.statuses[self.executor] = status
        if self.is_synced_copy and self.chance.random() < 0.5:
            self.lost_machines.add(self.executor)
        self.executor = self.new_name("executor")
        self.statuses[self.executor] = "here"

    def toggle_connection(self):
        if self.is_synced_copy:
            self.statuses[self.executor] = "away" if self.statuses[self.executor] == "here" else "here"
            self.report(events.WorldChanged())

    def crash_extension_host(self):
        self.extension_host = self.new_name("extensions/")
        self.report(events.ExtensionHostCrashed("It crashed.", None))

    def progress(self):
        """Takes one wanted effect a step further. A call may be sent any number of times before its answer is heard."""
        ready = [effect for effect, seq in self.running.items() if seq <= len(self.log)]
        if not ready:
            return
        effect = self.chance.choice(ready)
        answer = self.answer(effect)
        is_heard = self.calm or self.chance.random() < (0.15 if isinstance(effect, effects.Summarise) else 0.8)
        if is_heard and answer is not NO_ANSWER:
            self.now += 1
            del self.running[effect]
            self.answered.append((effect, answer))
            self.report(events.EffectFinished(effect, answer))

    def answer(self, effect):
        chance = self.chance
        status = self.statuses.get(getattr(effect, "worker", None))
        fails = not self.calm and chance.random() < 0.15
        match effect:
            case effects.AskModel():
                self.check_request()
                return Failed("gone", lost=True) if fails else self.reply()
            case effects.RefreshCache():
                usage = Usage(cache_read=chance.choice((0, 60_000, 60_000)), output=1)
                return Failed("gone", lost=True) if fails else replace(self.reply(), content=(), usage=usage)
            case _ if status == "away":
                return NO_ANSWER
            case _ if status == "lost":
                return Failed("gone", lost=True)
            case effects.RenewWorkspace():
                return Failed("the checkout is gone") if fails else self.renewed()
            case effects.AcquireWorkspace() if fails and chance.random() < 0.5:
                return facts.SetupFailed("exit code 1")
            case effects.AcquireWorkspace():
                return Failed("no room on the disk") if fails else self.lease(effect.worker)
            case effects.TakeOverWorkspace():
                return Failed("no room on the disk") if fails else self.take_over(effect.gone)
            case effects.SyncBack():
                return Failed("no room on the disk") if fails else self.sync_back()
            case effects.ReloadContext():
                self.load_context()
            case effects.RunInvocation():
                if effect.worker != self.extension_host:
                    return Failed("gone", lost=True)
                self.execute(effect, effect.name, "an extension command")
                return Failed("it raised") if fails else None
            case effects.RunCall():
                call = self.state.run.calls[effect.index].asked
                assert call.id not in self.forbidden, "a call ran that was blocked or cut off"
                if call.name == "change":
                    self.execute(effect, call.id, "a call")
                    self.files.setdefault(self.state.folder, set()).add(call.id)
                size = chance.choice((0, 500, 700, 900, 2500)) * (10 if self.is_costly else 1)
                return ToolResult.text(f"result of {call.id} " + "x" * size)
            case effects.RunUserShell(command="check"):
                self.execute(effect, effect.work, "a check")
                return ShellResult("output", False, False, chance.choice((0, 1)))
            case effects.RunUserShell():
                self.execute(effect, effect.command, "a user's command")
                return ShellResult("output", False, False)
            case effects.CallHook(question=BeforeTool() as question):
                self.gated.add((question.call_id, question.mode))
                return Failed("broken") if fails else ToolCallDecision("no" if question.arguments["bad"] else None)
            case effects.CallHook():
                return Failed("broken") if fails else effect.question.result
            case effects.Summarise() | effects.SummariseAbandoned():
                usage = self.spend_on_summary(effect)
                return Summarised(None, "failed", usage) if fails else Summarised(Summary("summary"), None, usage)
            case effects.FetchPath():
                return self.path(effect.leaf) if effect.leaf in (None, *self.entries) else Failed("no such entry")
            case effects.Timer():
                self.now = max(self.now, effect.at)
            case effects.AwaitSnapshots():
                return ""
        return None

    def spend_on_summary(self, effect):
        """Each time is a new attempt, as after a restart of the compactor. No other request has `reasoning` tokens."""
        kind = "compaction" if isinstance(effect, effects.Summarise) else "branch_summary"
        spent = facts.SummarySpent(effect.work, self.new_name("attempt"), kind, Usage(1, reasoning=1))
        self.report(events.SummaryProgressed(effect.work, spent))
        return spent.usage

    def execute(self, effect, name, what):
        """As a worker does, whose ledger turns a repeat into the first result."""
        if (effect.worker, effect.work) not in self.ledger:
            on_disk = (getattr(record.fact, "work", None) for record in reversed(self.log[: self.synced]))
            assert effect.work in on_disk, f"{what} ran before its record was on the disk"
            self.ledger.add((effect.worker, effect.work))
            self.runs[name] += 1
            assert self.runs[name] == 1, f"{what} ran twice"

    def lease(self, worker):
        """The copy that is there already, or a new one from the last checkpoint."""
        if worker:
            return self.state.lease
        if self.statuses[self.executor] == "away":
            return NO_ANSWER
        folder = self.new_name("/copy")
        self.files[folder] = set(self.files[self.state.config.placement.latest.commit])
        return facts.WorkspaceLeased(self.executor, "machine", folder)

    def take_over(self, gone):
        """The copy is still on the disk unless its machine was lost with the executor."""
        if self.statuses[self.executor] == "away":
            return NO_ANSWER
        return self.executor if self.statuses[gone] == "lost" and gone not in self.lost_machines else ""

    def sync_back(self):
        commit = self.new_name("commit")
        self.files[commit] = set(self.files[self.state.folder])
        return ExportedChanges(Checkpoint(commit, None))

    def reply(self):
        chance = self.chance
        endings = {("stop", None): 12, ("length", None): 1, ("error", "transient"): 2, ("error", "overflow"): 1}
        stop, kind = ("stop", None) if self.calm else chance.choices(list(endings), list(endings.values()))[0]
        tools = ("look", "change", "change", "sleep", "unknown") + ("look",) * 20 * self.is_costly
        names = [] if self.calm else chance.choices(tools, k=chance.randrange(12 if self.is_costly else 4))
        calls = [ToolCall(self.new_name("call"), name, {"bad": chance.random() < 0.2, "seconds": 2}) for name in names]
        is_hooked = bool(self.core.state.registrations)
        self.forbidden |= {call.id for call in calls if stop != "stop" or (is_hooked and call.arguments["bad"])}
        usage = Usage(self.core.branch.estimated * (10 if self.is_costly else 1), 5)
        text = chance.choice(("words", "[]")) if self.state.config.output_schema else "words"
        return AssistantMessage((Text(text), *calls), "api", "p", "m", usage, stop, None, kind, timestamp=0)

    # The invariants

    def forget_log(self):
        """Clears what `replay` has gathered."""
        self.state = None
        self.entries = {}
        self.delivered = Counter()
        self.taken_back = set()
        self.typed_answers = set()  # each is the name of its command
        self.questions = {}
        self.changes = set()  # the calls that the model was told have changed files
        self.move_notes = ""
        self.was_taken_over = False
        self.summary_attempts = 0

    def replay(self, records):
        """As a follower has them: through JSON, and knowing nothing but the log."""
        for record in decoder(list[Record]).decode(encode(records)):
            before = self.state
            fact = record.fact
            assert record.seq == (before.seq if before else 0) + 1
            self.state = fold(before, record)
            self.check_fact(fact, before)

    def check_fact(self, fact, before):
        match fact:
            case facts.Added():
                self.check_entry(fact.entry, before)
            case facts.Dequeued(delivered=False):
                assert not any(map(is_move_note, fact.inputs)), "the note of a move was taken back"
                self.taken_back |= set(fact.inputs)
            case facts.Queued() if is_move_note(fact.input.id):
                self.move_notes += fact.input.message.content
            case facts.CopyTakenOver():
                self.was_taken_over = True
            case facts.LeaseLost() if before.unsynced:
                assert before.lease.worker in self.lost_machines, "changes were dropped though their copy was there"
            case facts.RunStarted(continues=True):
                assert not (before.settled.aborted or before.settled.paused), "a job woke an agent that was stopped"
            case facts.ModelAsked() | facts.CallDispatched() | facts.CheckStarted():
                assert not before.run.aborted_at, "work began after an abort"
                if isinstance(fact, facts.CallDispatched) and any(each.hooks for each in before.registrations):
                    checked = before.run.calls[fact.index].asked.id, before.config.mode
                    assert checked in self.gated, "a call started in a mode that no gate had checked it in"
                    running = [call.dispatched for call in before.run.calls if call.dispatched and not call.finished]
                    overlaps = running and any(each.changes for each in (fact, *running))
                    assert not (overlaps and before.registrations[0].changes_run_alone), "a change did not run alone"
                if self.is_synced_copy and getattr(fact, "worker", effects.TIMER) != effects.TIMER:
                    assert before.run.leased and fact.worker == before.lease.worker, "a call went out without a lease"
            case facts.Settled():
                assert not before.run.calls, "a run settled with calls open"
                if before.config.check and before.run.replied and not (fact.aborted or fact.paused or before.failure):
                    assert before.run.checked and before.check.passed, "a run was done without passing its check"
                assert fact.aborted or fact.paused or not before.unsynced, "a run ended before it had synced back"
            case facts.AnswerRejected():
                assert fact.attempt == before.run.rejected_answers + 1 and not before.run.aborted_at
            case facts.SummarySpent():
                self.summary_attempts += 1
            case facts.Asked():
                self.questions[fact.question.id] = fact.question
            case facts.Answered():
                self.check_answer(fact, before)
            case facts.InvocationEnded():
                assert any(each.work == fact.work for each in before.invocations), "an extension command ended twice"
                assert fact.error or self.runs[fact.work], "an extension command that never ran was reported as done"

    def check_answer(self, answered, before):
        assert any(each.question.id == answered.question for each in before.questions), "a question got two answers"
        fitting = {"confirm": (True,), "select": ("listed",), "input": ("listed", "other")}
        question = self.questions[answered.question]
        if question.free_text and isinstance(answered.value, str):
            self.typed_answers.add(answered.value)
        else:
            assert answered.value in (None, *fitting[question.method]), "an answer does not fit its question"

    def check_entry(self, entry, before):
        assert entry.id not in self.entries and entry.parent_id == before.leaf
        self.entries[entry.id] = entry
        message = message_in(entry)
        run = before.run
        if run and run.written < len(run.calls) and (message or isinstance(entry, CompactionEntry)):
            expected = run.calls[run.written].asked.id
            assert getattr(message, "tool_call_id", None) == expected, "something came between a call and its result"
        if isinstance(message, ToolResultMessage):
            text = text_of(message.content)
            call = message.tool_call_id
            expected = "It is now" if message.tool_name == "sleep" else f"result of {call} "
            assert message.is_error or text.startswith(expected), "a call got another's result"
            assert not (text.startswith("Not run") and self.runs[call]), "a call that ran was reported as not run"
            if message.tool_name == "change" and not message.is_error:
                self.changes.add(call)
        elif isinstance(message, UserMessage) or getattr(message, "custom_type", None) == "note":
            self.delivered[message.content] += 1
            assert self.delivered[message.content] == 1, "an input was delivered twice"
        elif isinstance(entry, ContextEditEntry) and entry.pruned:
            self.check_pruning(entry, before)
        elif isinstance(entry, CompactionEntry):
            kept = self.entries.get(entry.first_kept_entry_id)
            assert kept in self.path(entry.id), "a summary was installed on another branch"
            assert not isinstance(message_in(kept), ToolResultMessage), "a cut parted a call from its result"

    def check_pruning(self, edit, before):
        assert not (before.job or before.run.calls), "the context was pruned while it was in use"
        results = [entry.id for entry in self.path(edit.id) if isinstance(message_in(entry), ToolResultMessage)]
        assert edit.target_id not in results[-10:], "a recent result was pruned"
        target = message_in(self.entries[edit.target_id])
        assert isinstance(target, AssistantMessage | ToolResultMessage), "someone's words were pruned"

    def check(self):
        core = self.core
        state = self.state
        assert core.state == state, "the live state is not the fold of the log"
        is_away = self.world().lease_status == "away"
        assert not state.busy or self.running or is_away, "a busy session waits for nothing"
        assert sum(isinstance(effect, effects.Summarise) for effect in core.wanted) <= 1, "two summaries at once"
        assert sum(isinstance(effect, effects.RefreshCache) for effect in core.wanted) <= 1, "two refreshes at once"
        assert not core.branch.is_pruned or "recall" in core.active_tools.active, "what was pruned cannot be recalled"
        counted = state.totals.usage.reasoning + bool(state.summary_spent)
        assert counted == self.summary_attempts, "a summary was not counted once"
        assert not state.summary_spent or state.job or state.background_summary, "a summary's cost was left open"
        known = {queued.id for queued in state.queue} | self.delivered.keys() | self.taken_back | self.typed_answers
        inputs = (
            command for command, action in self.acknowledged.items() if isinstance(action, asked.Submit | asked.Wake)
        )
        assert known.issuperset(inputs), "an acknowledged input was lost"
        assert all(wait.worker == self.extension_host for wait in state.waits), "a wait outlived its extension host"
        self.check_questions()
        if self.is_synced_copy:
            self.check_files()

    def check_questions(self):
        state = self.state
        for each in state.questions:
            assert each.asker == self.extension_host, "a question outlived its extension host"
            is_detached = state.run.detached if state.run else any(command.detached for command in state.invocations)
            assert self.frontend != "script" or is_detached, "a question waits for a script"
            if expires := each.question.expires:
                assert effects.Timer("", expires) in self.core.wanted, "a question will never expire"

    def check_files(self):
        """Each change that the model was told of is in the workspace, or it is told that this one is missing."""
        state = self.state
        files = self.files[state.lease.folder if state.lease else state.config.placement.latest.commit]
        for call in self.changes - files:
            assert f"(call {call})" in self.move_notes, "a change was lost in silence"

    def check_request(self):
        # A request may be under way while another executor sets the copy up.
        has_moved = self.was_taken_over or "no longer available" in self.move_notes
        assert has_moved or not self.state.landing.setup_failure, "the model was asked after a failed setup"
        messages = self.core.branch.model_messages
        projected = Branch(self.path(self.state.leaf))
        timeless = [
            [replace(message, timestamp=0) for message in each] for each in (messages, projected.model_messages)
        ]
        assert timeless[0] == timeless[1], "the context is not the projection of the log"
        open_calls = []
        for message in repair(messages, TargetModel("p", "api", "m")):
            if isinstance(message, ToolResultMessage):
                assert message.tool_call_id == open_calls.pop(0)
            else:
                assert not open_calls, "a request has a call without its result"
                open_calls = [call.id for call in getattr(message, "tool_calls", ())]
        assert not open_calls and any(isinstance(message, SystemMessage) for message in messages)

    def check_followers(self):
        """One that joins at any point is told the same from there on as one that was there from the start."""
        joined = self.chance.randrange(1, len(self.log) + 1)
        state = None
        early = Projector(fold(None, self.log[0]))
        told = [(record.seq, event) for record in self.log for event in early.feed(record)]
        for record in self.log[:joined]:
            state = fold(state, record)
        late = Projector(state)
        seen = [event for record in self.log[start_of_run(state) :] for event in late.feed(record)]
        assert encode(seen) == encode([event for seq, event in told if seq > joined]), "two followers differ"
        kinds = Counter(type(event) for _, event in told)
        for start, end in (
            (shown.AgentStart, shown.AgentEnd),
            (shown.TurnStart, shown.TurnEnd),
            (shown.MessageStart, shown.MessageEnd),
            (shown.ToolExecutionStart, shown.ToolExecutionEnd),
        ):
            assert kinds[start] == kinds[end], f"{start.__name__} has no end"


def simulate(chance, steps=150, is_costly=False):
    simulation = Simulation(chance, is_costly)
    simulation.run(steps)
    return simulation.log
