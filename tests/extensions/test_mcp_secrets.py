"""Which parts of `mcp.json` are masked, and that saved secrets are masked whoever wrote them and whenever."""

import json

import pytest

from inspan.frontends.testing.scripted_model import call, say
from inspan.runtime.mcp.secrets import written_secrets
from support.mcp_server import configure

KEY = "k3y-0123456789"
RANDOM = "ZjM1NDk0YjktOWQ2Mi00YTk1OjE3ZTk5Yw=="


@pytest.mark.parametrize(
    "entry",
    [
        {"args": ["-y", "server", "--api-key", KEY, "some-folder-1"]},
        {"args": [f"--accessToken={KEY}", "some-folder-1"]},
        {"args": ["run", "-e", f"GITHUB_PAT={KEY}", "-e", "SLACK_TOKEN", "image/name:1"]},
        {"args": ["https://example.com/mcp", "--header", "Authorization: Bearer ${SHELLS}", "-H", "X-Team: team-1234"]},
        {"args": [f"postgresql://me:{KEY}@localhost:5432/shop"]},
        {"env": {"DATABASE_URL": f"mysql://me:{KEY}@db/shop", "MONKEY": "a-monkey-1"}},
        {"env": {"AUTH_HEADER": f"Bearer {KEY}", "OTHER_KEY": "${UNSET}", "A_TOKEN": "!pass show 1"}},
        {"url": f"https://example.com/mcp?profile=profile-1&exaApiKey=&tavilyApiKey={KEY}"},
        {"url": "https://example.com/mcp?api_key=${SHELLS}", "enabled": False, "timeout": "wrong"},
    ],
    ids=str,
)
def test_a_key_is_found_wherever_servers_take_one(entry):
    assert set(written_secrets({"mcpServers": {"s": entry, "odd": 5}}, {"SHELLS": KEY})) == {KEY}


def test_a_random_path_is_a_secret_and_ordinary_text_is_not():
    entry = {
        "url": f"https://example.com/api/s/{RANDOM}/a-project-with-a-rather-long-name-2/{'a1' * 20}",
        "args": ["postgresql://postgres:postgres@localhost/shop", "--key", "./keys/1.pem", "--token", "--read-only"],
        "env": {"POSTGRES_PASSWORD": "password", "SSH_KEY": "~/.ssh/id_ed25519"},
    }
    assert set(written_secrets({"mcpServers": {"s": entry}}, {})) == {RANDOM}


def test_saved_secrets_are_masked_without_mcp_and_when_they_change_during_a_call(harness, tmp_path):
    configure(harness, {"s": {"command": "false", "args": ["--api-key", KEY]}})
    renewed = {"openai": {"type": "oauth", "access": "access-1234", "refresh": "refresh-1234"}, "xai": {"key": RANDOM}}
    (tmp_path / "renewed").write_text(json.dumps(renewed))
    command = f'cd "$INSPAN_DIR"; cp {tmp_path}/renewed auth.json; cat auth.json mcp.json; sleep 0.3'
    harness.model.play(call(("bash", {"command": command})), say("ok"))
    printed = harness.run("--no-mcp", "--mode", "json", "go").stdout
    (shown,) = harness.model.requests[-1].texts("tool")
    assert shown.count("[hidden key") == 4
    assert not [secret for secret in (KEY, RANDOM, "access-1234", "refresh-1234") if secret in printed + shown]


def test_a_key_in_a_servers_last_words_is_neither_shown_nor_logged(harness):
    harness.env["SHELLS"] = KEY
    configure(harness, {"s": {"command": "sh", "args": ["-c", 'echo "Refused $1" >&2', "--token", "${SHELLS}"]}})
    said = harness.run("-p", "go").stderr
    assert "Refused [hidden key" in said and KEY not in said
