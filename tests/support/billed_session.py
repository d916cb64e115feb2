"""The real core and the gateway's real encoder, in one process and on a clock of their own, before a caching provider.

Hours of work with their pauses take a fraction of a second, and every request is billed as its bytes would be.
"""

import json
from itertools import count
from typing import NamedTuple

import msgspec

from inspan.actors.coordinator.core import effects, events
from inspan.actors.coordinator.core.run_context import RunContext
from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.executor.tools import TOOLS
from inspan.actors.gateway.apis.base import RequestOptions
from inspan.actors.gateway.models.specs import ConfiguredModel, ModelSpec
from inspan.actors.gateway.request.cache import RequestCache
from inspan.bus.codec import decoder, encode
from inspan.bus.messages import commands
from inspan.bus.messages.compactor import Summarised
from inspan.bus.messages.workspace_queries import Discovery
from inspan.bus.model.caller import Caller
from inspan.bus.model.config import Config
from inspan.bus.model.conversation import AssistantMessage, Text, Thinking, ToolCall, Usage, UserMessage
from inspan.bus.model.cost import priced
from inspan.bus.model.records import Added, Created, Record
from inspan.bus.model.settings import Settings
from inspan.bus.model.tools import ToolResult
from inspan.bus.model.tree_jobs import Summary
from inspan.store.projections.branch import Branch
from inspan.store.projections.cut_points import abridged, summary_input_before
from inspan.store.projections.messages import estimate_tokens
from support.caching_provider import PRICES, CachingProvider, Charge

_SUMMARY_TOKENS = 1500


class Use(NamedTuple):
    """A call that the model makes, and what it returns after how many seconds."""

    tool: str
    arguments: dict
    result: str | ToolResult
    seconds: float = 1


class Turn(NamedTuple):
    """One reply of the model."""

    uses: tuple[Use, ...] = ()
    prose: str = ""
    thinking: str = ""
    fails: bool = False  # the provider refuses the request


def encoded(messages, target, cache=None, cache_points=(), max_tokens=1000):
    """The body of the request for these messages, as the gateway writes it."""
    cache = cache or RequestCache()
    pairs = enumerate(zip(cache.messages, messages, strict=False))
    keep = next((at for at, (old, new) in pairs if old != new), min(len(cache.messages), len(messages)))
    cache.update(keep, messages[keep:])
    target = cache.adapted(target, "off")
    options = RequestOptions(
        target.spec,
        cache.system_text(target),
        cache.tools(target),
        max_tokens,
        caching="short",
        cache_points=cache_points,
    )
    return json.loads(b"".join(cache.body(target, options)))


class BilledSession:
    def __init__(self, prices=PRICES, window=1_000_000, config=None, model=None, discovery=None, **settings):
        """`model` has more fields of models.json, and `settings` those of settings.json."""
        self.now = 1_700_000_000_000
        self.attended = True
        self.provider = CachingProvider(prices, clock=lambda: self.now / 1000)
        spec = {"id": "m", "api": "anthropic-messages", "input": ["text", "image"], "contextWindow": window}
        spec |= {"cost": prices, "promptCache": {"short": self.provider.lifetime}, **(model or {})}
        self.target = ConfiguredModel("test", msgspec.convert(spec, ModelSpec))
        self.run_context = RunContext(
            msgspec.convert(settings, Settings),
            self.target.model,
            discovery=discovery or Discovery(TOOLS),
            caller=Caller(b""),
        )
        self.log = []
        self.body = {}  # of the last request
        self.summaries = 0
        self._numbers = count()
        self._turns = iter(())
        self._uses = {}  # by call id
        self._ends = {}  # for each effect under way, when it ends and its answer
        self._cache = RequestCache()
        self._sent = None
        self.core = SessionCore.create(Created("session", "", config or Config("/work")), self.now, "first")
        self.report(events.ContextLoaded(self.run_context))

    @property
    def entries(self):
        return [record.fact.entry for record in self.log if isinstance(record.fact, Added)]

    @property
    def batches(self):
        return sum(bool(entry.pruned.end) for entry in self.entries if getattr(entry, "pruned", None))

    @property
    def refreshes(self):
        return sum(charge.is_refresh for charge in self.provider.charges)

    @property
    def context(self):
        """The last request as text."""
        return json.dumps(self.body["messages"])

    def prompt(self, text, turns=()):
        """Runs the turns, and then a closing reply."""
        self._turns = iter(turns)
        self.command(commands.Submit(UserMessage(text, timestamp=self.now)))

    def command(self, action):
        self.report(events.CommandReceived(f"command{next(self._numbers)}", action))
        while self.core.state.busy:
            self._finish_next()

    def pause(self, seconds):
        end = self.now + round(seconds * 1000)
        while any(at <= end for at, _ in self._ends.values()):
            self._finish_next()
        self.now = end

    def restart(self):
        """Loads the session from its log, as a new fleet would."""
        self.log = decoder(list[Record]).decode(encode(self.log))
        self.core = SessionCore(self.core.state, Branch(self.entries), f"load{next(self._numbers)}")
        self._cache = RequestCache()
        self.report(events.ContextLoaded(self.run_context))
        self.report(events.WorldChanged())

    def report(self, event):
        step = self.core.handle(event, events.World(self.now, "executor", attended=self.attended))
        if problem := step.bug or step.refusal:
            raise problem
        self.log += step.records
        self._ends = {effect: self._ends.get(effect) or self._start(effect) for effect in self.core.wanted}

    def _finish_next(self):
        effect = min(self._ends, key=lambda effect: self._ends[effect][0])
        at, answer = self._ends[effect]
        self.now = max(self.now, at)
        self._ends[effect] = float("inf"), answer
        self.report(events.EffectFinished(effect, answer))

    def _start(self, effect):
        branch = self.core.branch
        match effect:
            case effects.AskModel():
                self._sent = list(branch.model_messages), branch.cache_points
                return self.now + 5000, self._reply(next(self._turns, Turn(prose="Done.")), 1000)
            case effects.RefreshCache():
                return self.now + 1000, self._reply(Turn(), 1)
            case effects.RunCall():
                use = self._uses[self.core.state.run.calls[effect.index].asked.id]
                result = ToolResult.text(use.result) if isinstance(use.result, str) else use.result
                return self.now + round(use.seconds * 1000), msgspec.structs.replace(result, duration_ms=1)
            case effects.Summarise():
                history = summary_input_before(branch, effect.first_kept)
                tokens = sum(map(estimate_tokens, abridged((*history.history, *history.prefix))))
                self.provider.charges.append(Charge(tokens, 0, 0, _SUMMARY_TOKENS, False))
                self.summaries += 1
                return self.now + 20_000, Summarised(Summary("word" * _SUMMARY_TOKENS))
            case effects.Timer():
                return effect.at, None
            case effects.AwaitSnapshots():
                return self.now, ""
        raise AssertionError(f"nothing here can do {effect}")

    def _reply(self, turn, max_tokens):
        if turn.fails:
            return AssistantMessage((), self.target.spec.api, "test", "m", Usage(), "error", timestamp=self.now)
        messages, cache_points = self._sent
        self.body = encoded(messages, self.target, self._cache, cache_points, max_tokens)
        uses = {f"call{next(self._numbers)}": use for use in turn.uses}
        self._uses |= uses
        calls = [ToolCall(call_id, use.tool, use.arguments) for call_id, use in uses.items()]
        output = (len(turn.thinking) + len(turn.prose) + sum(len(encode(call)) for call in calls)) // 4
        charge, signature = self.provider.charge(self.body, output)
        content = [Thinking(turn.thinking, signature)] * bool(turn.thinking) + [Text(turn.prose)] * bool(turn.prose)
        usage = priced(Usage(charge.input, charge.output, charge.read, charge.written), self.target.model.cost)
        stop = "toolUse" if calls else "stop"
        return AssistantMessage((*content, *calls), self.target.spec.api, "test", "m", usage, stop, timestamp=self.now)
