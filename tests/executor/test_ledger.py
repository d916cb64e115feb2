"""A call runs at most once, whatever happens to the coordinator."""

import pytest
from msgspec.structs import replace

from inspan.bus.conversation import Shape, text_of
from inspan.bus.errors import InspanError
from inspan.bus.ledger import Ledger
from inspan.bus.loop import SmallLoop
from inspan.bus.tools import Release
from inspan.bus.wire import Greeting
from inspan.bus.workers import Cancel
from support.executor import is_running

GATED = "echo run >> runs; until [ -e gate ]; do sleep 0.01; done; echo $$"


def start_gated(rig, request=None):
    request = request or rig.tool_request("bash", command=GATED)
    answer = rig.start(request)
    rig.until(lambda: runs(rig))
    return request, answer


def runs(rig):
    return (rig.project / "runs").read_text().count("run") if (rig.project / "runs").exists() else 0


def assert_stale(rig, request):
    with pytest.raises(InspanError) as refusal:
        rig.ask(request)
    assert refusal.value.code == "stale"


@pytest.mark.parametrize("from_user", [False, True])
def test_a_repeat_gets_the_first_result_during_the_call_and_after(rig, from_user):
    request, first = start_gated(rig, rig.shell_request(GATED) if from_user else None)
    second = rig.start(request)
    rig.ok("write", path="gate", content="")
    assert rig.wait(first) == rig.wait(second) == rig.ask(request)
    assert runs(rig) == 1


def test_a_repeated_edit_is_not_made_again(rig):
    path = rig.file("a", "x")
    request = rig.tool_request("edit", path="a", edits=[{"oldText": "x", "newText": "xy"}])
    assert rig.ask(request) == rig.ask(request)
    assert path.read_text() == "xy"


def test_a_repeated_refusal_stays_a_refusal(rig):
    rig.project.rmdir()
    request = rig.shell_request("echo run >> runs")
    for _ in range(2):
        with pytest.raises(InspanError, match="is gone"):
            rig.ask(request)
        rig.project.mkdir(exist_ok=True)
    assert runs(rig) == 0


@pytest.mark.parametrize("ends_meanwhile", [False, True])
def test_a_restarted_coordinator_gets_the_result(rig, ends_meanwhile):
    request, _ = start_gated(rig)
    rig.restart_coordinator()
    assert rig.hellos[-1] == rig.hellos[0]
    if ends_meanwhile:
        rig.file("gate")
        rig.until(lambda: not rig.watched_groups())
    answer = rig.start(replace(request, epoch=rig.epoch))
    rig.ok("write", path="gate", content="")
    assert text_of(rig.wait(answer).content).strip().isdigit()
    assert runs(rig) == 1


def test_a_call_of_an_earlier_coordinator_or_for_another_executor_is_refused(rig):
    late = rig.tool_request("bash", command="echo run >> runs")
    rig.restart_coordinator()
    assert_stale(rig, late)
    assert_stale(rig, replace(late, epoch=rig.epoch, incarnation="executor.1/before"))
    assert runs(rig) == 0


def test_a_repeat_after_the_release_is_refused(rig):
    request = rig.tool_request("bash", command="echo run >> runs")
    rig.ask(request)
    rig.tell(Release((request.work, "never-sent")))
    assert_stale(rig, request)
    assert runs(rig) == 1


def test_releasing_a_running_call_ends_it(rig):
    request, answer = start_gated(rig)
    rig.tell(Release((request.work,)))
    assert "aborted" in text_of(rig.wait(answer).content)


def test_a_cancel_that_overtakes_its_call_keeps_it_from_starting(rig):
    tool, shell = rig.tool_request("write", path="runs", content="run"), rig.shell_request("echo run >> runs")
    rig.tell(Cancel(tool.work))
    rig.tell(Cancel(shell.work))
    assert "before it started" in text_of(rig.ask(tool).content)
    assert rig.ask(shell).cancelled and runs(rig) == 0


def test_a_late_cancel_changes_nothing(rig):
    request = rig.tool_request("bash", command="echo done")
    result = rig.ask(request)
    rig.tell(Cancel(request.work))
    assert rig.ask(request) == result and not result.is_error


def test_a_cancel_reaches_a_call_of_the_coordinator_before(rig):
    request, _ = start_gated(rig)
    rig.restart_coordinator()
    rig.tell(Cancel(request.work))
    assert "aborted" in text_of(rig.ask(replace(request, epoch=rig.epoch)).content)


def test_a_draining_executor_stays_until_its_results_are_logged(own_rig):
    request, answer = start_gated(own_rig)
    own_rig.process.terminate()
    own_rig.until(lambda: own_rig.hellos[-1].draining)
    own_rig.file("gate")
    result = own_rig.wait(answer)
    assert not result.is_error and own_rig.ask(request) == result
    own_rig.tell(Release((request.work,)))
    assert own_rig.process.wait(30) == 0


def test_the_supervisor_knows_what_a_killed_executor_left_running(own_rig):
    start_gated(own_rig)
    own_rig.until(own_rig.watched_groups)
    own_rig.process.kill()
    own_rig.process.wait()
    (group,) = own_rig.watched_groups()
    assert is_running(group)


class Sent(Shape, frozen=True):
    work: str
    epoch: int
    incarnation: str = "me"


def test_what_a_new_coordinator_never_asks_for_stops_counting_as_work():
    loop, started = SmallLoop(), []
    ledger = Ledger(loop, "me", claim_seconds=0.01)

    def run(work, epoch):
        def start(_):
            started.append(work)
            return work

        return ledger.run(Sent(work, epoch), start, unstarted=None, read_only=work == "read")

    async def story():
        ledger.greet(Greeting(1, "", 1))
        assert [run("read", 1), run("write", 1)] == ["read", "write"] and ledger.busy()
        ledger.greet(Greeting(1, "", 2))
        await ledger.idle()
        assert [run("read", 2), await run("write", 2)] == ["read", "write"] and ledger.busy()

    loop.run(story())
    assert started == ["read", "write", "read"]
