"""Hosted services on loopback, under their real names.

They sit behind a proxy that answers every CONNECT itself, so the product uses its usual addresses and nothing leaves
the machine.
"""

import json
import ssl
from collections.abc import Callable
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from inspan.frontends.testing.scripted_model import Received, Response, ScriptedModel
from support.gateway import make_certificate

_NAMES = ("*.openai.com", "openrouter.ai", "*.googleapis.com", "aiplatform.eu.rep.googleapis.com", "sts.amazonaws.com")
_REGIONS = ("us-east-1", "us-west-2", "eu-west-1", "eu-central-1", "us-gov-west-1")
_GATEWAYS = ("opencode.ai", "gateway.ai.cloudflare.com")


def answer(body: object, status: int = 200) -> Response:
    return Response([json.dumps(body).encode()], status, {"Content-Type": "application/json"})


def form_of(request: Received) -> dict[str, str]:
    assert request.headers["content-type"].startswith("application/x-www-form-urlencoded")
    return dict(parse_qsl(request.body.decode()))


class Hosted(ScriptedModel):
    """`services` answer by host. A request for another, or one that breaks a service's assertion, fails the test."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.services: dict[str, Callable[[Received], Response]] = {}
        self.broken_rules: list[str] = []
        names = (*_NAMES, *_GATEWAYS, *(f"*.{region}.amazonaws.com" for region in _REGIONS))
        self.certificate, key = make_certificate(folder, ",".join(f"DNS:{name}" for name in names))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, key)

        class Handler(self.RequestHandlerClass):
            def do_CONNECT(self):
                self.send_response(200)
                self.end_headers()
                self.request = context.wrap_socket(self.connection, server_side=True)
                self.setup()
                self.close_connection = False

            def do_GET(self):
                self.do_POST()

            do_PUT = do_GET

        self.RequestHandlerClass = Handler

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        assert not self.broken_rules, self.broken_rules

    @property
    def variables(self) -> dict[str, str]:
        """A shell whose every request ends here, even one for a metadata server."""
        return {
            "HTTPS_PROXY": self.url,
            "HTTP_PROXY": self.url,
            "SSL_CERT_FILE": self.certificate,
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url,
            "GCE_METADATA_IP": self.host,
            "GCE_METADATA_ROOT": self.host,
        }

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    def handle_error(self, *_: object) -> None:
        """Silent: a client that is killed leaves its TLS unfinished."""

    def refusal(self, request: Received) -> Response:
        request.path = request.path.removeprefix(self.url)  # a proxy is sent the whole URL
        try:
            return self.services[request.headers["host"]](request)
        except Exception as error:
            self.broken_rules.append(f"{request.headers['host']}{request.path}: {error!r}")
            return answer({"error": {"message": repr(error)}}, 418)
