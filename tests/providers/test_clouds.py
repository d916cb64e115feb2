"""Bedrock and Vertex AI through the command, with the credentials of the shell that prompts."""

import json
import sys
import time

import pytest

from inspan.frontends.testing.scripted_model import Response
from support.clouds import BEARER, Bedrock, Vertex, converse, converse_call
from support.gateway import KEY, calls, says
from support.hosted import answer, form_of

SONNET = "amazon-bedrock/sonnet"


@pytest.fixture
def shell(fresh, hosted):
    fresh.env |= hosted.variables | {"HOME": str(fresh.project)}
    return fresh


@pytest.fixture
def bedrock(hosted):
    return Bedrock(hosted)


@pytest.fixture
def vertex(hosted):
    return Vertex(hosted)


def write(shell, name, content):
    path = shell.project / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return str(path)


def profile(name, keys):
    return f"[{name}]\n" + "".join(f"{field.lower()} = {value}\n" for field, value in keys.items() if value)


def test_a_bearer_token_is_enough_for_a_run_with_tools(shell, bedrock):
    shell.env |= {"AWS_BEARER_TOKEN_BEDROCK": BEARER, "AWS_REGION": "eu-west-1"}
    bedrock.play(converse_call("bash", {"command": "echo $AWS_BEARER_TOKEN_BEDROCK"}), converse(), converse())
    assert shell.run("-p", "go").stdout == "ok\n"
    request = bedrock.requests[1]
    assert (request.headers["host"], request.path) == (
        "bedrock-runtime.eu-west-1.amazonaws.com",
        "/model/eu.anthropic.claude-opus-5-5/converse-stream",
    )
    assert b"U0VBTA==" in request.body and b"cachePoint" in request.body and BEARER.encode() not in request.body
    assert shell.run("-c", "--no-tools", "-p", "and now?").stdout == "ok\n"


def test_each_shell_signs_with_its_own_keys_and_region(shell, bedrock):
    plain = shell.env
    write(
        shell, ".aws/credentials", profile("default", bedrock.new_keys("USUAL")) + profile("b", bedrock.new_keys("B"))
    )
    write(shell, ".aws/config", "[profile b]\nregion = us-west-2\n")
    for variables in (bedrock.new_keys("A", temporary=True), {"AWS_PROFILE": "b"}, {}):
        shell.env = plain | variables
        shell.run("--model", "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", "-p", "hi")
    shell.agent_dir.auth.write_text('{"amazon-bedrock": {"type": "api_key", "env": {"AWS_PROFILE": "b"}}}')
    shell.env = plain | bedrock.new_keys("OUTRANKED")
    shell.run("-p", "hi")
    assert bedrock.signers == ["A", "B", "USUAL", "B"]
    regions = [request.headers["host"].split(".")[1] for request in bedrock.requests]
    assert regions == ["us-east-1", "us-west-2", "us-east-1", "us-west-2"]


def test_a_role_is_assumed_once_and_again_when_its_keys_are_refused(shell, bedrock, hosted):
    def assume(request):
        assert form_of(request)["RoleArn"] == "arn:aws:iam::123456789012:role/coder"
        name, secret, token = bedrock.new_keys(f"ROLE{len(assumed)}", temporary=True).values()
        assumed.append(secret)
        expires = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
        fields = {"AccessKeyId": name, "SecretAccessKey": secret, "SessionToken": token, "Expiration": expires}
        keys = "".join(f"<{field}>{value}</{field}>" for field, value in fields.items())
        return Response([f"<R><AssumeRoleResult><Credentials>{keys}</Credentials></AssumeRoleResult></R>".encode()])

    assumed = []
    hosted.services["sts.us-east-1.amazonaws.com"] = assume
    write(shell, ".aws/credentials", profile("base", bedrock.new_keys("BASE")))
    role = "role_arn = arn:aws:iam::123456789012:role/coder\nsource_profile = base\nregion = us-east-1"
    write(shell, ".aws/config", f"[profile work]\n{role}\n")
    shell.env["AWS_PROFILE"] = "work"
    assert "us.anthropic.claude-sonnet" in shell.run("models").stdout and not assumed
    for run in [shell.start("--model", SONNET, "-p", "hi") for _ in range(2)]:
        assert run.communicate()[0] == b"ok\n"
    del bedrock.keys["ROLE0"]
    bedrock.script = lambda _: converse() if len(bedrock.requests) > 3 else converse_call("bash", {"command": echo()})
    echo = lambda: f"printf %s {assumed[1][:9]}; echo {assumed[1][9:]}"  # noqa: E731
    shell.run("--model", SONNET, "-p", "hi")
    assert bedrock.signers == ["ROLE0", "ROLE0", "ROLE1", "ROLE1"]
    assert b"[hidden key" in bedrock.requests[-1].body


def test_a_metadata_server_is_asked_only_when_the_shell_says_so(shell, bedrock, hosted):
    def instance(request):
        name, secret, token = bedrock.new_keys("INSTANCE", temporary=True).values()
        keys = {"AccessKeyId": name, "SecretAccessKey": secret, "Token": token, "Expiration": "2999-01-01T00:00:00Z"}
        return answer(keys) if request.path.endswith("/role") else Response([b"role"])

    write(shell, ".aws/config", "[default]\nregion = us-east-1\n")
    assert "AWS_EC2_METADATA_DISABLED=false" in shell.run("--model", SONNET, "-p", "hi", status=1).stderr
    assert not hosted.requests
    hosted.services[hosted.host] = instance
    shell.env["AWS_EC2_METADATA_DISABLED"] = "false"
    shell.run("--model", SONNET, "-p", "hi")
    assert bedrock.signers == ["INSTANCE"]


def test_cloud_credentials_that_happen_to_be_there_are_never_chosen(shell, bedrock, hosted):
    shell.env |= bedrock.new_keys("A") | {"GOOGLE_CLOUD_PROJECT": "p"}
    write(shell, ".config/gcloud/application_default_credentials.json", Vertex.USER)
    assert "No model is set up" in shell.run("-p", "hi", status=1).stderr
    assert "ANTHROPIC_API_KEY" in shell.run("--model", "claude-opus-5", "-p", "hi", status=1).stderr
    assert "bedrock" not in shell.run("doctor", status=1).stdout and not hosted.requests
    shell.run("login", "bedrock", "--cloud")
    assert shell.run("-p", "hi").stdout == "ok\n"


def test_a_profile_that_does_not_work_is_named(shell, bedrock):
    write(shell, ".aws/config", f"[profile broken]\ncredential_process = {sys.executable} -c 'exit(\"locked\")'\n")
    for name, problem in (("missing", "could not be found"), ("broken", "locked")):
        shell.env["AWS_PROFILE"] = name
        assert problem in shell.run("--model", SONNET, "-p", "hi", status=1).stderr


def test_a_gcloud_login_serves_gemini_and_claude_with_one_token(shell, vertex):
    write(shell, ".config/gcloud/application_default_credentials.json", Vertex.USER | {"quota_project_id": "pays"})
    shell.env |= {"GOOGLE_CLOUD_PROJECT": "mine", "CLOUD_ML_REGION": "us-east5", "GOOGLE_CLOUD_LOCATION": "eu"}
    shown = {"command": "cat ~/.config/gcloud/*.json"}
    vertex.script = lambda api: calls(api, "bash", shown, "U0VBTA==") if len(vertex.requests) % 2 else says(api)
    assert shell.run("--provider", "google-vertex", "-p", "go").stdout == "ok\n"
    assert shell.run("-c", "--model", "vertex/haiku-4-5", "-p", "go").stdout == "ok\n"
    gemini, claude = vertex.requests[1::2]
    assert gemini.headers["host"] + gemini.path.partition("/models")[0] == (
        "aiplatform.eu.rep.googleapis.com/v1/projects/mine/locations/eu/publishers/google"
    )
    assert claude.headers["host"].startswith("us-east5-") and "/claude-haiku-4-5@20251001:" in claude.path
    assert claude.headers["x-goog-user-project"] == "pays" and b"cache_control" in claude.body
    assert len(vertex.tokens) == 1 and Vertex.USER["refresh_token"].encode() not in claude.body


def test_a_service_account_gives_the_project_and_a_new_token_when_one_is_refused(shell, vertex):
    write(shell, "keys/robot.json", vertex.service_account())
    shell.env |= {"GOOGLE_APPLICATION_CREDENTIALS": "keys/robot.json", "PWD": str(shell.project)}
    shell.run("--provider", "vertex", "-p", "hi")
    vertex.expired.update(vertex.tokens)
    shell.run("--provider", "vertex", "-p", "hi")
    assert len(vertex.tokens) == 2 and "/projects/from-the-file/locations/global/" in vertex.requests[1].path


def test_vertex_takes_a_key_for_gemini_only(shell, vertex):
    shell.env["GOOGLE_CLOUD_API_KEY"] = Vertex.KEY
    assert shell.run("-p", "hi").stdout == "ok\n"
    assert "takes no API key" in shell.run("--model", "google-vertex/opus", "-p", "hi", status=1).stderr


def test_googles_metadata_server_is_asked_only_when_the_shell_names_it(shell, vertex, hosted):
    shell.env["GOOGLE_CLOUD_PROJECT"] = "mine"
    assert "gcloud auth" in shell.run("--provider", "vertex", "-p", "hi", status=1).stderr and not hosted.requests
    account = answer({"email": "robot@example.com", "scopes": []})
    hosted.services[hosted.host] = lambda request: vertex.new_token() if "/token" in request.path else account
    shell.env["GCE_METADATA_HOST"] = hosted.host
    assert shell.run("--provider", "vertex", "-p", "hi").stdout == "ok\n"


def test_a_google_login_that_does_not_work_says_what_to_do(shell, vertex):
    shell.env["GOOGLE_APPLICATION_CREDENTIALS"] = write(shell, "user.json", Vertex.USER | {"refresh_token": KEY})
    assert "GOOGLE_CLOUD_PROJECT" in shell.run("--provider", "vertex", "-p", "hi", status=1).stderr
    shell.env["GOOGLE_CLOUD_PROJECT"] = "mine"
    said = shell.run("--provider", "vertex", "-p", "hi", status=1).stderr
    assert "expired or revoked" in said and "gcloud auth application-default login" in said and KEY not in said
