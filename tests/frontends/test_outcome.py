import pytest

from inspan.bus.model.config import Config
from inspan.bus.model.conversation import AssistantMessage, Text, Usage
from inspan.bus.model.entries import MessageEntry
from inspan.bus.model.records import Accepted, Added, Created, Record, RunStarted, Settled
from inspan.frontends.client.outcome import OutcomeWatch
from inspan.store.projections.fold import fold

REPLY = Added.of(MessageEntry(AssistantMessage((Text("went on"),), "api", "p", "m", Usage(), "stop", timestamp=0)))


def first_outcome(watch, facts):
    state = fold(fold(None, Record(1, 0, Created("s", "", Config("/")))), Record(2, 0, RunStarted(True)))
    for fact in facts:
        state = fold(state, Record(state.seq + 1, 0, fact))
        if outcome := watch(fact, state):
            return outcome
    return None


@pytest.mark.parametrize("place", range(3))
def test_resuming_gets_the_answer_however_quick_the_run_is(place):
    facts = [REPLY, Settled()]
    facts.insert(place, Accepted("resume"))
    assert first_outcome(OutcomeWatch("resume", resumes=True), facts).text == "went on"


def test_another_input_is_not_given_the_answer_from_before_it():
    assert first_outcome(OutcomeWatch("input"), [REPLY, Settled(), Accepted("input")]).text == ""
