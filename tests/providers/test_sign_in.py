"""Signing in with ChatGPT and OpenRouter, and living with a sign-in, through the command."""

import json
import signal
import subprocess
import sys
import time
from urllib.request import ProxyHandler, build_opener

import pytest

from support.fleet import PATIENCE, Lines, wait_for
from support.gateway import KEY, calls, says
from support.hosted import answer
from support.sign_ins import ChatGpt, OpenRouter

API = "openai-responses"
LIMITS = {"context": 5000, "output": 100}


@pytest.fixture
def chatgpt(hosted):
    return ChatGpt(hosted)


@pytest.fixture
def user(fresh, hosted):
    """Someone with no config file, and with an API key that a plan must never be traded for."""
    fresh.env |= hosted.variables | {"OPENAI_API_KEY": KEY}
    yield fresh
    (fresh.agent_dir.path / "chatgpt.json").unlink(missing_ok=True)


def saved(harness):
    return json.loads(harness.agent_dir.auth.read_text())


def save(harness, **entries):
    harness.agent_dir.auth.write_text(json.dumps(entries))


def paste_login(harness, approve, *arguments):
    """Logs in as over ssh. Gives the status and all that was printed after the link."""
    login = harness.start("login", *arguments, stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
    while not (line := login.stdout.readline().decode()).startswith("https://"):
        assert line, "the command printed no link"
    login.stdin.write(f"not an address\n{approve(line.strip())}\r\n".encode())
    login.stdin.close()
    said = login.stdout.read().decode()
    return login.wait(PATIENCE), said


def test_a_sign_in_by_paste_uses_the_plan_until_the_logout(user, chatgpt):
    status, said = paste_login(user, chatgpt.approve, "chatgpt")
    assert status == 0, said
    assert "not the final address" in said and "me@example.com" in said and "settings/usage" in said
    assert user.agent_dir.auth.stat().st_mode & 0o777 == 0o600
    offered = {model["id"]: model for model in user.json("models")}
    assert list(offered) == ["gpt-6.2-sol", "gpt-5.5", "gpt-next"]
    assert {(model["contextWindow"], model["billing"]) for model in offered.values()} == {(500_000, "free")}

    user.env["OPENAI_BASE_URL"] = user.model.url  # meant for the key
    user.agent_dir.settings.write_text('{"cacheRetention": "long"}')
    assert user.run("-p", "--thinking", "low", "hi").stdout == "ok\n"
    user.run("-c", "-p", "--thinking", "high", "again")
    user.run("--model", "gpt-5.5", "-p", "hi")
    first, second, older = (request.json for request in chatgpt.requests)
    assert first["input"][0]["type"] == "additional_tools" and second["reasoning"]["effort"] == "high"
    assert "read" in [tool["name"] for tool in older["tools"][0]["tools"]]

    said = user.run("logout", "chatgpt").stdout
    assert "Signed out" in said and "OPENAI_API_KEY" in said
    assert chatgpt.revoked == [chatgpt.issued[0][1]] and saved(user) == {} and not chatgpt.refreshes
    assert paste_login(user, chatgpt.approve, "openai", "--browser")[0] == 0 and len(chatgpt.clients) == 1
    assert paste_login(user, chatgpt.approve, "chatgpt", "--other-account")[0] == 0
    assert (len(chatgpt.clients), len(chatgpt.host_ids)) == (2, 1)


def test_a_saved_key_is_set_aside_by_a_sign_in_and_back_after_it(user, chatgpt, server):
    save(user, openai=(before := {"type": "api_key", "key": "sk-the-only-copy"}))
    chatgpt.lifetime = 1
    assert paste_login(user, chatgpt.approve, "chatgpt")[0] == 0
    (user.agent_dir.path / "chatgpt.json").unlink()
    server.pages["/api.json"] = {"xai": {"models": {"a": {"id": "a", "tool_call": True, "limit": LIMITS}}}}
    user.run("models", "refresh", "--url", f"{server.url}/api.json")
    assert "gpt-next" in user.run("models").stdout and len(chatgpt.refreshes) == 1
    chatgpt.token_failure = answer({"error": "down"}, 503)
    assert "did not confirm" in user.run("logout", "openai").stdout and saved(user) == {"openai": before}


def test_openrouter_signs_in_through_the_browser(user, hosted):
    openrouter = OpenRouter(hosted)
    del user.env["OPENAI_API_KEY"]
    opened = user.project / "opened"
    user.env["BROWSER"] = f"{sys.executable} -c 'import sys; open(sys.argv[1], \"w\").write(sys.argv[2])' {opened} %s"
    login = user.start("login", "openrouter", "--browser")
    url = wait_for(lambda: opened.exists() and opened.read_text(), "the browser to open")
    assert b"close this tab" in build_opener(ProxyHandler({})).open(openrouter.approve(url)).read()
    assert openrouter.KEY not in Lines(login.stdout).until("Signed in") and login.wait(PATIENCE) == 0
    assert user.run("--model", "openrouter/moonshotai/kimi-k2.7-code", "-p", "hi").stdout == "routed\n"


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"token_failure": answer({"error": "invalid_grant"}, 400)}, "paid ChatGPT plan"),
        ({"scope": "openid email"}, "did not allow"),
        ({"claims": {"nonce": "another"}}, "for another sign-in"),
        ({"claims": {"aud": "oaiapp_other"}}, "Audience"),
        ({"signer": "somebody else"}, "Signature"),
    ],
    ids=["free", "scope", "nonce", "audience", "signature"],
)
def test_a_sign_in_that_is_refused_or_unsound_saves_no_token(user, chatgpt, change, problem):
    vars(chatgpt).update(change)
    status, said = paste_login(user, chatgpt.approve, "chatgpt")
    assert status == 1 and problem in said and not user.agent_dir.auth.exists()
    assert json.loads((user.agent_dir.path / "chatgpt.json").read_text())["clientId"] == "oaiapp_0"


def test_a_sign_in_that_the_user_declines_says_so(user, chatgpt):
    status, said = paste_login(
        user, lambda url: chatgpt.approve(url).replace("code=", "error=access_denied&x="), "codex"
    )
    assert status == 1 and "access_denied" in said and not chatgpt.issued


def test_sessions_of_two_fleets_that_share_the_file_refresh_once(user, own_harness, chatgpt):
    save(user, openai=chatgpt.entry(seconds_left=0))
    own_harness.agent_dir.auth.symlink_to(user.agent_dir.auth)
    own_harness.env = user.env | {name: own_harness.env[name] for name in ("INSPAN_DIR", "TEST_HARNESS")}
    assert "gpt-6.2-sol" in user.run("models").stdout + user.run("doctor").stdout and not chatgpt.refreshes
    chatgpt.may_answer.clear()
    runs = [each.start("--model", "openai/gpt-5.5", "-p", "hi") for each in (user, user, own_harness)]
    wait_for(lambda: chatgpt.refreshes and helpers(own_harness) and helpers(user), "both fleets to want a token")
    chatgpt.may_answer.set()
    assert [run.communicate(timeout=PATIENCE)[0] for run in runs] == [b"ok\n"] * 3
    assert len(chatgpt.refreshes) == 1 and own_harness.agent_dir.auth.is_symlink()


def helpers(harness):
    return harness.pids(f"{sys.executable} -X utf8 -P -c from inspan.actors.gateway.auth")


def test_a_refresh_outlives_the_gateway(user, chatgpt):
    save(user, openai=chatgpt.entry(seconds_left=0))
    chatgpt.may_answer.clear()
    run = user.start("-p", "hi")
    wait_for(lambda: len(chatgpt.issued) == 2, "the token to be spent")
    user.kill("gateway", signal.SIGKILL)
    chatgpt.may_answer.set()
    assert run.communicate(timeout=PATIENCE)[0] == b"ok\n"
    assert len(chatgpt.refreshes) == 1 and saved(user)["openai"]["refresh"] == chatgpt.issued[1][1]


def test_tokens_from_a_refresh_in_mid_run_are_masked(user, chatgpt):
    def script(_):
        if len(chatgpt.requests) == 1:
            chatgpt.valid.clear()  # the next request gets a 401
        if len(chatgpt.requests) > 2:
            return says(API)
        return calls(API, "bash", {"command": f"cat {user.agent_dir.auth}"}, "seal")

    save(user, openai=chatgpt.entry(seconds_left=3000))
    chatgpt.script = script
    printed = user.run("--mode", "json", "go").stdout
    sent = chatgpt.requests[-1].body.decode()
    assert len(chatgpt.refreshes) == 1 and sent.count("[hidden key") == 4
    assert not [token for pair in chatgpt.issued for token in pair if token in sent + printed]


def test_a_failed_refresh_never_falls_back_to_a_key(user, chatgpt):
    user.agent_dir.settings.write_text('{"retry": {"enabled": false}}')
    user.env["GROQ_API_KEY"] = KEY
    chatgpt.token_failure = answer({"error": "down"}, 503)
    save(user, openai=chatgpt.entry(seconds_left=200))
    assert user.run("-p", "hi").stdout == "ok\n" and len(chatgpt.refreshes) == 1  # the old token still works
    save(user, openai=(entry := chatgpt.entry(seconds_left=0)))
    assert "Cannot refresh" in user.run("-p", "hi", status=1).stderr
    assert saved(user)["openai"]["refresh"] == entry["refresh"]
    chatgpt.token_failure = None
    chatgpt.entry(seconds_left=0)  # the saved refresh token is now a used one
    for _ in range(2):
        assert "inspan login chatgpt" in user.run("-p", "hi", status=1).stderr
    assert len(chatgpt.refreshes) == 3 and len(chatgpt.requests) == 1 and "refresh" not in saved(user)["openai"]


def test_a_sign_in_copied_from_pi_is_neither_used_nor_revoked(user, chatgpt, hosted):
    entry = chatgpt.entry(seconds_left=0)
    del entry["app"]
    save(user, openai=entry)
    assert "another program" in user.run("-p", "hi", status=1).stderr
    user.run("logout", "openai")
    assert saved(user) == {} and not hosted.requests


def test_a_default_of_openai_codex_leads_to_the_sign_in_and_then_works(user, chatgpt):
    settings = {"defaultProvider": "openai-codex", "defaultModel": "gpt-6-luna", "enabledModels": ["*/gpt-6-*"]}
    user.agent_dir.settings.write_text(json.dumps(settings))
    assert "inspan login chatgpt" in user.run("-p", "hi", status=1).stderr
    save(user, openai=chatgpt.entry(seconds_left=3000))
    user.run("-p", "hi")
    assert chatgpt.requests[0].json["model"] == "gpt-6-luna"


@pytest.mark.parametrize("in_stream", [False, True])
def test_a_plans_limit_is_shown_with_its_reset_time_and_not_retried(user, chatgpt, in_stream):
    resets = (int(time.time()) // 3600 + 3) * 3600 + 90
    error = {"code": "subscription_sharing_usage_limit_exceeded", "message": "Limit hit.", "resets_at": resets}
    failed = answer({"type": "response.failed", "response": {"status": "failed", "error": error}})
    chatgpt.script = lambda _: failed if in_stream else answer({"error": error}, 429)
    save(user, openai=chatgpt.entry(seconds_left=3000))
    user.env["TZ"] = "XXX-2"
    said = user.run("-p", "hi", status=1).stderr
    assert "ChatGPT plan's usage limit" in said and time.strftime("resets at %H:01", time.gmtime(resets + 7200)) in said
    assert len(chatgpt.requests) == 1


def test_an_account_that_is_not_eligible_is_not_sent_to_refresh(user, chatgpt):
    chatgpt.script = lambda _: answer({"error": {"code": "subscription_sharing_user_not_eligible"}}, 403)
    save(user, openai=chatgpt.entry(seconds_left=3000))
    assert "plan does not allow" in user.run("-p", "hi", status=1).stderr and not chatgpt.refreshes
