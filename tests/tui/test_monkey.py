"""Random keys, clicks and sizes never crash the app."""

import asyncio
import random

import pytest

from inspan.common.callbacks import do_nothing
from inspan.frontends.shared.slash_commands import COMMANDS
from inspan.frontends.testing.scripted_model import call, say
from inspan.frontends.tui.actions.command_handlers import COMMAND_HANDLERS, KEY_HANDLERS
from inspan.frontends.tui.input.keymap import ACTIONS
from support.fleet import bash
from support.tui import drive

LEAVING = ("app.clear", "app.suspend", "app.editor.external")


@pytest.mark.parametrize("seed", range(3))
def test_random_use(harness, monkeypatch, seed):
    for name in ("login", "export", "quit", "trust"):  # these would reach beyond the harness, or end the test
        monkeypatch.delitem(COMMANDS, name)
    for name in LEAVING:
        monkeypatch.setitem(KEY_HANDLERS, name, do_nothing)
    monkeypatch.setitem(COMMAND_HANDLERS, "quit", do_nothing)  # keys run it too, on the board as well
    dice = random.Random(seed)
    answer = "# a\n\n- b\n\n```py\na = 1\n```\n" * 9
    harness.configure(extensions=["approvals", "plan"][:seed])
    monkeypatch.setattr("inspan.frontends.tui.dialogs.questions.PAUSE_SECONDS", 0)
    harness.offer({"id": "other", "reasoning": True})
    harness.model.follow(
        lambda _: (
            say(answer)
            if len(harness.model.requests) % 2
            else call(bash("seq 30 >a"), ("submit_plan", {"plan": answer}))
        )
    )
    (harness.project / "a b").mkdir()
    keys = [key for action in ACTIONS.values() for key in action.keys.split()] + [*"ab @漢", "enter", "escape"] * 8

    @drive(harness, size=(60, 20))
    async def _(me):
        me.send("go")
        await me.until(lambda: harness.model.requests)
        for _ in range(250):
            match dice.randrange(40):
                case 0:
                    await me.pilot.resize_terminal(dice.choice((3, 20, 90)), dice.choice((2, 8, 30)))
                case 1 if me.app.transcript.size.height:
                    await me.pilot.click("#transcript", (1, dice.randrange(me.app.transcript.size.height)))
                case 2:
                    me.paste(dice.choice(("", "a\n" * 20, "\x1b", "\t")))
                case 3 | 4 | 5:
                    me.press("escape", "ctrl+e", "ctrl+u", *f"/{dice.choice([*COMMANDS])}", "enter")
                case 6 | 7:
                    me.send("ab")
                case _:
                    me.press(*dice.choices(keys, k=3))
            await asyncio.sleep(0.003)
        await me.pilot.pause()
        assert me.app.is_running
