"""When the provider's cache is refreshed. The session has a clock of its own, so no test waits."""

import pytest

from inspan.actors.coordinator.core import events
from inspan.bus.model.config import Config
from inspan.bus.model.entries import CACHE_WARM, UsageEntry
from support.billed_session import BilledSession, Turn
from support.workloads import shell, text

DOCUMENT = text("a document", 40_000)
MINUTE = 60


def prompted(**options):
    session = BilledSession(**options)
    session.prompt(DOCUMENT)
    return session


def is_still_cached(session):
    session.prompt("and now?")
    return session.provider.charges[-1].read > 40_000


def test_a_pause_keeps_the_cache_and_each_refresh_is_logged_and_counted():
    session = prompted()
    session.pause(20 * MINUTE)
    assert session.refreshes == 4 and is_still_cached(session)
    assert [entry.kind for entry in session.entries if isinstance(entry, UsageEntry)] == [CACHE_WARM] * 4
    assert session.core.state.totals.usage.cost.total == pytest.approx(session.provider.dollars)
    assert all(charge.written == 0 for charge in session.provider.charges if charge.is_refresh)


def test_an_idle_session_is_refreshed_for_thirty_minutes_at_most():
    session = prompted()
    session.pause(120 * MINUTE)
    assert session.refreshes == 6 and not session.core.wanted


def test_refreshes_stop_before_they_cost_more_than_the_miss():
    session = BilledSession({"input": 3, "output": 15, "cacheRead": 1, "cacheWrite": 4.5})
    session.prompt(DOCUMENT, [Turn((shell("build", 10, seconds=120 * MINUTE),))])
    assert session.refreshes == 3
    session.pause(120 * MINUTE)
    assert session.refreshes == 3 + 1  # a person may not come back


@pytest.mark.parametrize("attended", [True, False])
@pytest.mark.parametrize(("mode", "refreshes"), [("idle", 10), ("streaming", 10), ("off", 0)])
def test_a_long_call_keeps_the_cache_with_or_without_a_frontend(mode, refreshes, attended):
    session = BilledSession(cacheWarming=mode)
    session.attended = attended
    session.prompt(DOCUMENT, [Turn((shell("build", 10, seconds=46 * MINUTE),))])
    assert session.refreshes == refreshes
    assert (session.provider.charges[-1].read > 40_000) == bool(refreshes)


@pytest.mark.parametrize(
    "options",
    [
        {"cacheWarming": "streaming"},
        {"cacheWarming": "off"},
        {"cacheRetention": "none"},
        {"model": {"promptCache": {}}},
        {"model": {"cost": {}}},
        {"model": {"cost": {"input": 4, "output": 20}}},
    ],
    ids=str,
)
def test_no_idle_refresh_where_it_is_off_or_could_save_nothing(options):
    session = prompted(**options)
    session.pause(20 * MINUTE)
    assert session.refreshes == 0


def test_a_small_prompt_is_not_worth_a_request():
    session = BilledSession()
    session.prompt("hello")
    assert not session.core.wanted


def test_refreshes_end_when_the_last_frontend_leaves():
    session = prompted()
    session.pause(5 * MINUTE)
    session.attended = False
    session.report(events.FrontendsLeft())
    assert session.refreshes == 1 and not session.core.wanted


def test_a_refresh_that_would_come_late_is_skipped():
    session = prompted()
    session.now += 10 * MINUTE * 1000  # the machine slept, and its timers stood still
    session.pause(20 * MINUTE)
    assert session.refreshes == 0


def test_a_refresh_that_misses_is_the_last():
    session = BilledSession()
    session.provider.lifetime = MINUTE  # less than the model claims
    session.prompt(DOCUMENT)
    session.pause(20 * MINUTE)
    assert session.refreshes == 1


def test_a_refresh_does_not_make_a_session_the_latest():
    session = prompted()
    updated = session.core.state.updated
    session.pause(20 * MINUTE)
    assert session.refreshes and session.core.state.updated == updated


def test_a_request_that_the_provider_refused_is_not_refreshed():
    session = BilledSession()
    session.prompt(DOCUMENT, [Turn(fails=True)])
    assert not session.core.wanted


def test_opening_a_session_spends_nothing():
    session = prompted()
    session.restart()
    session.pause(20 * MINUTE)
    assert session.refreshes == 0


@pytest.mark.parametrize("seconds_in_call", [0, 60 * MINUTE])
def test_refreshes_stay_within_the_cost_limit(seconds_in_call):
    limit = 0.23
    session = BilledSession(config=Config("/work", max_cost=limit))
    session.prompt(DOCUMENT, [Turn((shell("build", 10, seconds_in_call),))] * bool(seconds_in_call))
    session.pause(30 * MINUTE)
    charges = session.provider.charges
    assert 0 < session.refreshes < 4
    assert sum(map(session.provider.price_of, charges[: 1 + session.refreshes])) <= limit
