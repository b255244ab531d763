"""`claw login openai`, against a mock of the sign-in and the API that OpenAI publishes for open-source programs."""

import base64
import hashlib
import json
import re
import subprocess
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

KEY = rsa.generate_private_key(65537, 2048)


class OpenAi(BaseHTTPRequestHandler):
    """Its user always consents. Only the latest tokens work."""

    def do_GET(self):
        url, state = urlsplit(self.path), self.server
        if url.path == "/.well-known/openid-configuration":
            names = ["authorization_endpoint", "token_endpoint", "jwks_uri", "revocation_endpoint"]
            names += ["device_authorization_endpoint"] * state.has_device_codes
            self.reply({"issuer": state.url, **{name: f"{state.url}/{name}" for name in names}})
        elif url.path == "/jwks_uri":
            self.reply({"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True)]})
        elif url.path == "/authorization_endpoint":
            state.consent = dict(parse_qsl(url.query))
            query = urlencode({"code": "code", "state": state.consent["state"], "client_id": "issued"})
            self.reply({}, 302, location=f"{state.consent['redirect_uri']}?{query}")
        elif self.is_authorised():
            self.reply({"models": [{"slug": "big", "visibility": "list"}, {"slug": "other", "visibility": "hide"}]})

    def do_POST(self):
        body, state = self.rfile.read(int(self.headers["content-length"])).decode(), self.server
        if self.path == "/token_endpoint":
            self.grant(dict(parse_qsl(body)))
        elif self.path == "/device_authorization_endpoint":
            self.reply({"device_code": "d", "user_code": "AB-12", "verification_uri": state.url, "expires_in": 60})
        elif self.path == "/revocation_endpoint":
            state.revoked = dict(parse_qsl(body))["token"]
            self.reply({})
        elif self.is_authorised():
            state.requests.append(json.loads(body))
            events = [*state.replies.pop(0), {"type": "response.completed", "response": {}}]
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())

    def grant(self, form):
        state, digest = self.server, hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        is_valid = {
            "authorization_code": base64.urlsafe_b64encode(digest).decode()[:-1] == state.consent.get("code_challenge"),
            "refresh_token": form.get("refresh_token") == f"refresh-token-{state.number}",
        }
        if not is_valid.get(form["grant_type"], form.get("device_code") == "d"):
            return self.reply({"error": "invalid_grant"}, 400)
        state.number, state.is_expired = state.number + 1, False
        claims = {"iss": state.url, "aud": form["client_id"], "sub": "1", "email": "ann@example.org"}
        claims |= {"exp": int(time.time()) + 60, "nonce": state.consent.get("nonce")}
        tokens = {f"{kind}_token": f"{kind}-token-{state.number}" for kind in ["access", "refresh"]}
        self.reply({**tokens, "token_type": "Bearer", "id_token": jwt.encode(claims, state.key, "RS256")})

    def is_authorised(self):
        assert self.headers["user-agent"].startswith("claw/")
        if self.headers["authorization"] == f"Bearer access-token-{self.server.number}" and not self.server.is_expired:
            return True
        return self.reply({"error": {"message": "bad token"}}, 401)

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def openai(desk):
    with ThreadingHTTPServer(("127.0.0.1", 0), OpenAi) as server:
        vars(server).update(url=f"http://127.0.0.1:{server.server_port}", number=0, consent={}, key=KEY)
        vars(server).update(is_expired=False, has_device_codes=False, requests=[], replies=[])
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        desk.claw("config", "set", "providers.chatgpt", f"{{ issuer = '{server.url}', url = '{server.url}/v1' }}")
        yield server
        server.shutdown()


def sign_in(desk, status=0):
    with desk.start("login", "openai", "--no-browser", stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        urllib.request.urlopen(process.stdout.readline().strip()).close()
        output = process.stdout.read()
    assert process.returncode == status, output
    return output


def says(text):
    return [{"type": "response.output_text.delta", "delta": text}]


def test_a_plans_model_works_from_the_sign_in_to_the_sign_out(desk, openai):
    shown = sign_in(desk)
    assert "Signed in as ann@example.org" in shown and openai.consent["agent_name_hint"] == "claw"
    stored = desk.home / "claw/logins/chatgpt.json"
    assert stored.stat().st_mode & 0o077 == 0 == stored.parent.stat().st_mode & 0o077
    assert desk.claw("providers").split() == ["chatgpt/big"]

    (desk.folder / "a.txt").write_text("heron")
    call = {"type": "function_call", "call_id": "c", "name": "file_read", "arguments": '{"path": "a.txt"}'}
    items = [{"type": "reasoning", "encrypted_content": "sealed"}, call]
    openai.replies = [[{"type": "response.output_item.done", "output_index": 0, "item": item} for item in items]]
    openai.replies += [says("A heron."), says('{"wants": "find answer", "language": "English"}')]
    openai.is_expired = True
    shown += desk.claw("run", "--model", "chatgpt/big", "What is in a.txt?")
    second = openai.requests[1]
    assert "A heron." in shown and openai.number == 2 and second["store"] is False
    assert [item.get("type") for item in second["input"][-3:]] == ["reasoning", "function_call", "function_call_output"]

    shown += desk.claw("logout")
    assert openai.revoked == "refresh-token-2" and not re.search("(access|refresh)-token", shown + stored.read_text())
    assert "claw login openai" in desk.claw("run", "--model", "chatgpt/big", "Hello", status=1)
    sign_in(desk)
    assert openai.consent["client_id"] == "issued"


def test_a_used_up_plan_is_named(desk, openai):
    sign_in(desk)
    error = {"code": "subscription_sharing_usage_limit_exceeded", "message": "The limit is reached."}
    openai.replies = [[{"type": "response.failed", "response": {"error": error}}]]
    assert "The limit is reached" in desk.claw("run", "--model", "chatgpt/big", "--no-tools", "Hello", status=1)


def test_an_id_token_of_another_signer_is_refused(desk, openai):
    openai.key = rsa.generate_private_key(65537, 2048)
    assert "no valid signature" in sign_in(desk, status=1)
    assert "not signed in" in desk.claw("providers")


def test_a_device_code_needs_a_server_that_offers_one_and_a_client_id(desk, openai):
    assert "--no-browser" in desk.claw("login", "openai", "--device-code", status=1)
    openai.has_device_codes = True
    assert "providers.chatgpt.client_id" in desk.claw("login", "openai", "--device-code", status=1)
    desk.claw("config", "set", "providers.chatgpt.client_id", "mine")
    assert "AB-12" in desk.claw("login", "openai", "--device-code")
    assert desk.claw("providers").split() == ["chatgpt/big"]
