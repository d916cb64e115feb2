"""Signing in from the first screen and with /login."""

import asyncio
import json
from urllib.request import ProxyHandler, build_opener

import pytest

from support.sign_ins import ChatGpt, OpenRouter
from support.tui import drive


@pytest.fixture
def hosted(hosted, own_harness):
    own_harness.env |= hosted.variables
    return hosted


@pytest.fixture
def opened(monkeypatch):
    """The pages that the desktop's browser was asked for."""
    pages = []
    monkeypatch.setattr("inspan.frontends.tui.actions.login.open_browser", pages.append)
    return pages


def test_someone_whose_default_is_codex_is_led_to_the_sign_in_and_pastes_the_address(own_harness, hosted, opened):
    chatgpt = ChatGpt(hosted)
    own_harness.configure(defaultProvider="openai-codex", defaultModel="gpt-5.5")

    @drive(own_harness)
    async def _(me):
        await me.see("Welcome", "means your ChatGPT plan", "▸ Continue with ChatGPT")
        me.press("enter")
        await me.see("─ Sign in", "auth.openai.com")
        me.send("wrong")
        await me.see("not the final address")
        me.paste(chatgpt.approve(opened[0]))
        me.press("enter")
        await me.see("Signed in as me@example.com", without=["Welcome"])
        me.send("hi")
        await me.until(lambda: chatgpt.requests)
        await me.see("openai/gpt-5.5")
        await me.settled()
        me.send("/logout")
        await me.see("Log out of")
        me.press("enter")
        await me.see("Signed out of ChatGPT")

    assert chatgpt.revoked


def test_the_browsers_redirect_closes_the_dialog_and_escape_saves_nothing(own_harness, hosted, opened):
    openrouter = OpenRouter(hosted)

    @drive(own_harness)
    async def _(me):
        for attempt in ("cancelled", "finished"):
            me.send("/login openrouter")
            await me.see("▸ Sign in with OpenRouter", "Paste an API key")
            me.press("enter")
            await me.see("Finish in the browser")
            if attempt == "cancelled":
                me.press("escape")
                await me.see(without=["Finish in the browser"])
                assert not own_harness.agent_dir.auth.exists()
        await asyncio.to_thread(build_opener(ProxyHandler({})).open, openrouter.approve(opened[1]))
        await me.see("Signed in to OpenRouter", without=["Finish in the browser"])

    assert json.loads(own_harness.agent_dir.auth.read_text())["openrouter"]["type"] == "api_key"
