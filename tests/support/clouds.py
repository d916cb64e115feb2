"""Bedrock and Vertex AI, which check signatures, tokens and bodies as their documentation says."""

import hmac
import json
import re
import struct
import zlib
from functools import cache
from hashlib import sha256
from itertools import pairwise
from secrets import token_urlsafe
from urllib.parse import quote, unquote

import jwt
from cryptography.hazmat.primitives import serialization

from inspan.frontends.testing.scripted_model import Response
from support.gateway import says
from support.hosted import answer, form_of
from support.sdk_types import problem_with
from support.sign_ins import private_key

BEARER = "ABSK-a-bedrock-api-key"


def frame(kind, payload, message_type="event", headers=b""):
    for name, value in {":message-type": message_type, f":{message_type}-type": kind}.items():
        headers += struct.pack(
            f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), 7, len(value), value.encode()
        )
    body = json.dumps(payload | {"p": "abcd"}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    whole = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return whole + struct.pack(">I", zlib.crc32(whole))


def delta(index, **fields):
    return frame("contentBlockDelta", {"contentBlockIndex": index, "delta": fields})


def converse(*frames, stop="end_turn", **usage):
    ending = frame("messageStop", {"stopReason": stop})
    counts = frame("metadata", {"usage": {"inputTokens": 10, "outputTokens": 5, **usage}})
    return Response([frame("messageStart", {"role": "assistant"}), *(frames or [delta(0, text="ok")]), ending, counts])


def converse_call(name, arguments):
    thought = delta(0, reasoningContent={"text": "hm"}), delta(0, reasoningContent={"signature": "U0VBTA=="})
    start = {"contentBlockIndex": 1, "start": {"toolUse": {"toolUseId": f"tooluse_{token_urlsafe(6)}", "name": name}}}
    text = json.dumps(arguments)
    pieces = (delta(1, toolUse={"input": piece}) for piece in (text[:5], text[5:]))
    return converse(*thought, frame("contentBlockStart", start), *pieces, stop="tool_use")


@cache
def _request_shape():
    from botocore.loaders import Loader
    from botocore.model import ServiceModel

    service = ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2"))
    return service.operation_model("ConverseStream").input_shape


def check_converse(model, body):
    """botocore's own model of the request, and the rules that the model cannot express."""
    from botocore.validate import validate_parameters

    validate_parameters(body | {"modelId": model}, _request_shape())
    roles = [message["role"] for message in body["messages"]]
    assert roles[0] == roles[-1] == "user" and all(one != other for one, other in pairwise(roles))
    assert json.dumps(body).count('"cachePoint"') <= (4 if "claude" in model or "application" in model else 0)
    asked = []
    for message in body["messages"]:
        blocks = message["content"]
        results = [block["toolResult"] for block in blocks if "toolResult" in block]
        assert blocks and [result["toolUseId"] for result in results] == asked
        asked = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
        assert all(re.fullmatch(r"[\w.:-]{1,64}", call) for call in asked) and (not asked or "toolConfig" in body)
        for block in (*blocks, *(part for result in results for part in result["content"])):
            assert block.get("text", "x").strip() and "" not in block.get("toolUse", {}).get("input", {})
            reasoning = block.get("reasoningContent", {}).get("reasoningText")
            assert not reasoning or "claude" not in model or reasoning["signature"]
        assert not any("image" in part for r in results if r["status"] == "error" for part in r["content"])


class Bedrock:
    def __init__(self, hosted):
        for region in ("us-east-1", "us-west-2", "eu-west-1", "eu-central-1", "us-gov-west-1"):
            hosted.services[f"bedrock-runtime.{region}.amazonaws.com"] = self._answer
        self.keys = {}  # by access key id: the secret and the session token
        self.requests = []
        self.signers = []
        self.script = lambda _: converse()

    def new_keys(self, name, *, temporary=False):
        self.keys[name] = token_urlsafe(30), token_urlsafe(60) if temporary else ""
        secret, token = self.keys[name]
        return {"AWS_ACCESS_KEY_ID": name, "AWS_SECRET_ACCESS_KEY": secret, "AWS_SESSION_TOKEN": token}

    def play(self, *responses):
        remaining = iter(responses)
        self.script = lambda _: next(remaining)

    def _answer(self, request):
        signer = "bearer" if request.headers["authorization"] == f"Bearer {BEARER}" else self._signer_of(request)
        if not signer:
            return answer({"message": "The security token included in the request is invalid."}, 403)
        check_converse(unquote(re.fullmatch(r"/model/([^/:]+)/converse-stream", request.path)[1]), request.json)
        self.signers.append(signer)
        self.requests.append(request)
        return self.script(request)

    def _signer_of(self, request):
        """Checks Signature Version 4 from AWS's description of it, without botocore."""
        pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
        name, scope, signed, signature = re.fullmatch(pattern, request.headers["authorization"]).groups()
        if name not in self.keys:
            return None
        secret, token = self.keys[name]
        date = request.headers["x-amz-date"]
        assert scope == f"{date[:8]}/{request.headers['host'].split('.')[1]}/bedrock/aws4_request"
        assert request.headers.get("x-amz-security-token", "") == token and "host" in signed.split(";")
        headers = "".join(f"{header}:{request.headers[header]}\n" for header in signed.split(";"))
        canonical = "\n".join(["POST", quote(request.path), "", headers, signed, sha256(request.body).hexdigest()])
        key = f"AWS4{secret}".encode()
        for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{date}\n{scope}\n{sha256(canonical.encode()).hexdigest()}"):
            key = hmac.digest(key, part.encode(), "sha256")
        assert key.hex() == signature
        return name


class Vertex:
    KEY = "AQ.an-express-mode-key"
    USER = {"type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "1//a-users-token"}

    def __init__(self, hosted):
        hosted.services["oauth2.googleapis.com"] = self._token
        for host in ("aiplatform", "us-east5-aiplatform", "aiplatform.eu.rep"):
            hosted.services[f"{host}.googleapis.com"] = self._model
        self.tokens = []  # all that were given out
        self.expired = set()
        self.requests = []
        self.script = lambda api: says(api)  # noqa: PLW0108

    @staticmethod
    def service_account():
        encoding = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        return {
            "type": "service_account",
            "project_id": "from-the-file",
            "client_email": "robot@example.com",
            "token_uri": "https://oauth2.googleapis.com/token",
            "private_key": private_key("usual").private_bytes(*encoding).decode(),
        }

    def new_token(self):
        self.tokens.append(f"ya29.{token_urlsafe()}")
        return answer({"access_token": self.tokens[-1], "expires_in": 3599})

    def _token(self, request):
        form = form_of(request)
        if "assertion" in form:
            audience = "https://oauth2.googleapis.com/token"
            claims = jwt.decode(
                form["assertion"], private_key("usual").public_key(), ["RS256"], audience=audience, leeway=60
            )
            assert claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
        elif form["refresh_token"] != self.USER["refresh_token"]:
            return answer({"error": "invalid_grant", "error_description": "Token has been expired or revoked."}, 400)
        return self.new_token()

    def _model(self, request):
        path = r"/v1(/projects/[^/]+/locations/[^/]+)?/publishers/(google|anthropic)/models/[^/]+:(.+)"
        project, publisher, method = re.fullmatch(path, request.path).groups()
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if not project:
            assert request.headers["x-goog-api-key"] == self.KEY
        elif token not in self.tokens or token in self.expired:
            return answer([{"error": {"code": 401, "message": f"Bad token {token}", "status": "UNAUTHENTICATED"}}], 401)
        body = dict(request.json)
        api = "google-generative-ai" if publisher == "google" else "anthropic-messages"
        assert method == ("streamGenerateContent?alt=sse" if publisher == "google" else "streamRawPredict")
        if publisher == "anthropic":
            assert "model" not in body and body.pop("anthropic_version") == "vertex-2023-10-16"
            body["model"] = "claude"
        assert not (problem := problem_with(body, api)), problem
        self.requests.append(request)
        return self.script(api)
