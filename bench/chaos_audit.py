"""The promises that `chaos.py` checks, from each session's log, the files, and what the model was sent."""

import json
from collections import Counter

from chaos_model import LAST_PROMPT, REFRESH_ANSWER, UNFINISHED, token_in

from inspan.bundled.approvals.asking import ONCE
from inspan.bus.codec import encode
from inspan.bus.model.conversation import AssistantMessage, ToolResultMessage, UserMessage, text_of
from inspan.bus.model.entries import CACHE_WARM, CompactionEntry, ContextEditEntry, UsageEntry
from inspan.bus.model.records import Added, Answered, Asked, CallDispatched, CheckFinished, TimerStarted
from inspan.store.projections.fold import fold
from support.machines import git

FEATURES = (
    "approvals",
    "denials",
    "sleeps",
    "pruned calls",
    "refreshes",
    "summaries",
    "failed checks",
    "applied tasks",
)


class Audit:
    """Collects the promises that were broken, and counts how often each feature was put to the test."""

    def __init__(self):
        self.broken = []
        self.used = Counter()
        self._dispatched = set()  # tokens, as are these two
        self._finished = set()
        self._of_tasks = set()

    def require(self, holds, otherwise):
        if not holds:
            self.broken.append(otherwise)

    def log(self, log, state, inputs):
        """What holds for every session."""
        steps = list(_steps(log))
        self.require([record.seq for record in log] == list(range(1, state.seq + 1)), "a log has a gap")
        folded = fold(steps[-1][0], log[-1])
        self.require(json.loads(encode(folded)) == json.loads(encode(state)), "a state row is not the fold of its log")
        self.require(not state.busy and not state.queue, "a session is stuck")
        said = Counter(text_of(each.content) for each in _messages(log, UserMessage))
        said.update(each.value for each in _facts(log, Answered))  # steering at a question is its answer
        self.require(all(said[text] == 1 for text in inputs), "an input was lost or repeated")
        self._finished |= _finished_tokens(log)
        self._dispatched |= {
            token_in(command) for before, record in steps if (command := _dispatched_command(before, record.fact))
        }
        self._sleeps(steps)
        replies = (text_of(each.content) for each in _messages(log, AssistantMessage))
        self.require(REFRESH_ANSWER not in replies, "the answer to a refresh became a reply")
        self.used["refreshes"] += sum(each.kind == CACHE_WARM for each in _entries(log, UsageEntry))
        self.used["summaries"] += len(_entries(log, CompactionEntry))

    def approvals(self, log, state):
        """For a session in ask mode."""
        self.require(state.config.mode == "ask", "a session lost its mode")
        commands = {each.question.id: each.question.message for each in _facts(log, Asked)}
        answers = {}  # the latest, by command
        for before, record in _steps(log):
            fact = record.fact
            if isinstance(fact, Answered) and fact.value is not None:
                answers[commands[fact.question]] = fact.value
                self.used["approvals" if fact.value == ONCE else "denials"] += 1
            elif command := _dispatched_command(before, fact):
                self.require(answers.get(command) == ONCE, "a command was started without its approval")

    def context(self, log, request):
        """Compares the request for the last prompt with the pruning and the summaries that were logged before it."""
        entries = _entries(log, object)
        end = next(index for index, entry in enumerate(entries) if LAST_PROMPT in _prompt_in(entry))
        messages = {entry.id: entry.message for entry in entries[:end] if hasattr(entry, "message")}
        edits = [entry for entry in entries[:end] if isinstance(entry, ContextEditEntry)]
        edited = [messages.get(edit.target_id) for edit in edits]
        removed = [messages.get(edit.target_id) for edit in edits if edit.replacement is None]
        self.require(not any(isinstance(each, UserMessage) for each in edited), "an input was pruned")
        pruned = [each.tool_call_id for each in removed if isinstance(each, ToolResultMessage)]
        self.require(len(pruned) == len(set(pruned)), "a call was pruned twice")
        self.require(not any(call in request for call in pruned), "a pruned call came back")
        self.used["pruned calls"] += len(pruned)
        start = max((index for index, entry in enumerate(entries) if isinstance(entry, CompactionEntry)), default=0)
        prompts = filter(None, map(_prompt_in, entries[start:end]))
        self.require(all(prompt in request for prompt in prompts), "an input is missing from the context")

    def task(self, log, state):
        """For a task that was applied."""
        checks = [each.result.passed for each in _facts(log, CheckFinished) if each.result]
        self.require(checks[-1:] == [True], "a task was ready though its check had not passed")
        self.require(state.landing.status == "applied", "a task was applied, and its log does not say so")
        self.used["failed checks"] += checks.count(False)
        self.used["applied tasks"] += 1
        self._of_tasks |= _finished_tokens(log)

    def checkout(self, folder, commits):
        """Once all tasks are applied, `commits` of them with a commit."""
        files = {int(path.stem): path.read_text() for path in folder.glob("*.txt")}
        self.require(self._of_tasks <= files.keys(), "a task lost a change")
        self.require(all(files[token] == f"{token}\n" for token in self._of_tasks & files.keys()), "a change is torn")
        self.require(not (folder / UNFINISHED).exists(), "work that fails its check was applied")
        others = {path.name for path in folder.iterdir() if path.suffix != ".txt"} - {UNFINISHED}
        self.require(others == {".git", ".gitignore", "README"}, "an apply left a file behind")
        made = int(git(folder, "rev-list", "--count", "HEAD")) - 1
        self.require(made == commits, "a commit was lost or repeated")

    def commands(self, runs):
        """`runs` counts the tokens that commands wrote as they started."""
        self.require(max(runs.values()) == 1, "a command ran twice")
        self.require(self._finished <= runs.keys(), "a command has a result but never ran")
        self.require(runs.keys() <= self._dispatched, "a command ran that is in no log")

    def model(self, served):
        self.require(not served["unpaired"], "a request had a call without its result")
        self.require(self.used["refreshes"] <= served["refreshes"], "a refresh was counted twice")

    def _sleeps(self, steps):
        wake_times = {}  # by call
        for before, record in steps:
            result = _message_in(record)
            if isinstance(record.fact, TimerStarted):
                call = before.run.calls[record.fact.index].asked.id
                self.require(call not in wake_times, "a sleep started over")
                wake_times[call] = record.fact.until
            elif isinstance(result, ToolResultMessage) and result.tool_call_id in wake_times:
                text = text_of(result.content)
                is_cut_short = "A message ended" in text or "cancelled" in text
                self.require(is_cut_short or not result.is_error, "a sleep failed")
                self.require(is_cut_short or record.at >= wake_times[result.tool_call_id], "a sleep ended early")
                self.used["sleeps"] += 1


def finished_token(record):
    message = _message_in(record)
    if isinstance(message, ToolResultMessage) and (text := text_of(message.content)).startswith("done "):
        return int(text.split()[1])
    return None


def _finished_tokens(log):
    return set(map(finished_token, log)) - {None}


def _steps(log):
    """Each record, after the state that it is folded into."""
    state = None
    for record in log:
        yield state, record
        state = fold(state, record)


def _dispatched_command(state, fact):
    return state.run.calls[fact.index].asked.arguments.get("command") if isinstance(fact, CallDispatched) else None


def _facts(log, kind):
    return [record.fact for record in log if isinstance(record.fact, kind)]


def _entries(log, kind):
    return [fact.entry for fact in _facts(log, Added) if isinstance(fact.entry, kind)]


def _messages(log, kind):
    return [message for message in map(_message_in, log) if isinstance(message, kind)]


def _message_in(record):
    return getattr(record.fact.entry, "message", None) if isinstance(record.fact, Added) else None


def _prompt_in(entry):
    message = getattr(entry, "message", None)
    return text_of(message.content) if isinstance(message, UserMessage) else ""
