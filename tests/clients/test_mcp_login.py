"""`claw mcp login`, against the official SDK's authorization server."""

import contextlib
import json
import socket
import subprocess
import sys

import httpx2
import pytest
from test_mcp import COUNT, look, pond, results

LOGIN = "run `claw mcp login pond`"


@contextlib.contextmanager
def logging_in(desk, *flags, status=0):
    """Yields the address that the browser is sent to after the user's consent, and claw's process."""
    with desk.start("mcp", "login", "pond", "--no-browser", *flags, stdin=subprocess.PIPE) as process:
        try:
            page = next(line for line in process.stdout if line.startswith(("http", "error"))).strip()
            assert "code_challenge_method=S256" in page
            yield httpx2.URL(httpx2.get(page, trust_env=False).headers["location"]), process
            process.output = process.stdout.read()
            assert process.wait() == status, process.output
        finally:
            process.kill()


def visit(url):
    return httpx2.get(url, trust_env=False, timeout=120).status_code


def log_in(desk, *flags):
    with logging_in(desk, *flags) as (redirect, _):
        assert visit(redirect) == 200


def forget(url, kind):
    httpx2.post(httpx2.URL(url).join(f"/forget/{kind}"), trust_env=False).raise_for_status()


def logins(desk):
    return list(desk.home.glob("claw/mcp-logins/*.json"))


@pytest.fixture(scope="module")
def server():
    with pond("/mcp", "--oauth") as url:
        yield url


@pytest.fixture
def url(desk, server):
    # Nothing listens there, so a request that went to the proxy would fail.
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        desk.environment["HTTP_PROXY"] = f"http://127.0.0.1:{unused.getsockname()[1]}"
        desk.claw("mcp", "add", "pond", server)
        yield server


def test_a_login_is_asked_for_used_kept_private_and_deleted(desk, url):
    assert LOGIN in desk.claw("mcp", "test", status=1)
    log_in(desk)
    desk.run([COUNT, look("token")], "--yes", "Count")
    assert results(desk) == ["6 frogs", "Bearer [hidden secret]"]
    [file] = logins(desk)
    assert file.stat().st_mode & 0o077 == 0 and json.loads(file.read_text())["version"] == 1
    desk.claw("mcp", "logout", "pond")
    assert not logins(desk) and LOGIN in desk.claw("mcp", "test", status=1)


def test_tokens_are_refreshed_until_the_refresh_token_is_revoked(desk, url):
    log_in(desk)
    [file] = logins(desk)
    stored = json.loads(file.read_text())
    stored["credentials"]["token_received_at"] -= 7200
    file.write_text(json.dumps(stored))
    # Each of them finds the token expired, and a refresh token works only once.
    processes = [desk.start("mcp", "test") for _ in range(3)]
    assert all("pond works" in process.communicate()[0] for process in processes)
    assert stored["credentials"]["token_response"]["access_token"] not in file.read_text()
    forget(url, "access")
    desk.claw("mcp", "test")
    forget(url, "access")
    forget(url, "refresh")
    assert LOGIN in desk.claw("mcp", "test", status=1)


def test_tokens_belong_to_one_url_and_go_with_their_server(desk, url):
    log_in(desk)
    settings = desk.home / "claw/mcp.json"
    settings.write_text(settings.read_text().replace(url, url + "?other"))
    assert LOGIN in desk.claw("mcp", "test", status=1)
    desk.claw("mcp", "remove", "pond")
    assert not logins(desk)


def test_a_redirect_with_another_state_is_ignored_and_a_refusal_is_reported(desk, url):
    with logging_in(desk, status=1) as (redirect, process):
        assert visit(redirect.copy_set_param("state", "other")) == 400
        visit(redirect.copy_remove_param("code").copy_set_param("error", "access_denied"))
    assert "access_denied" in process.output and not logins(desk)


def test_the_redirect_may_be_pasted_and_a_scope_added(desk, url):
    with logging_in(desk, "--scope", "toads") as (redirect, process):
        print(redirect, file=process.stdin, flush=True)
    assert json.loads(logins(desk)[0].read_text())["credentials"]["granted_scopes"] == ["frogs", "toads"]


def test_a_configured_client_logs_in_to_an_sse_server(desk):
    # The bound socket keeps the port from other programs, and on Linux claw can still listen on it.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        with pond("/sse", "--oauth", "--redirect-uri", f"http://localhost:{port}/callback") as url:
            desk.claw("mcp", "add", "pond", url)
            assert "set `oauth.clientId`" in desk.claw("mcp", "login", "--no-browser", "pond", status=1)
            client = {"clientId": "fixed", "clientSecret": "${env:POND_SECRET}", "callbackPort": port}
            (desk.home / "claw/mcp.json").write_text(json.dumps({"pond": {"type": "sse", "url": url, "oauth": client}}))
            desk.environment["POND_SECRET"] = "canary-client-secret"
            if sys.platform != "linux":
                reserved.close()
            log_in(desk)
            forget(url, "access")
            desk.run([COUNT], "--yes", "Count")
            assert desk.last_told() == "6 frogs"
