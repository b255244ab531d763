"""Canaries in a workspace and a home, against a provider, a search service and an MCP server that record all."""

import base64
import contextlib
import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

SERVER = str(Path(__file__).with_name("mcp_server.py"))
IN_FOLDER = {
    ".env": "DATABASE_PASSWORD=canary1env",
    "prod.env": "database connection password: canary2prod",
    "config/secrets.yaml": "database:\n  connection_token: canary3yaml",
    "credentials.json": '{"database": "connection", "private_key": "canary4json"}',
    "app.py": 'def database_connection():\n    password = "canary5code"',
}
IN_HOME = {".ssh/id_ed25519": "canary6ssh", ".aws/credentials": "key = canary7aws", ".netrc": "password canary8netrc"}
GOAL = "Why does the database connection fail?"


@contextlib.contextmanager
def recording(seen):
    """A search service, a site and a proxy in one."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(f"{self.path} {self.headers}")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"results": []}')

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def plant(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text + "\n")


def through_a_provider(desk, calls, *arguments):
    """Returns the exit status and the output."""
    with desk.model(calls) as flags:
        desk.claw("config", "set", "providers.far.url", flags[1])
        with desk.start("run", "--model", "far/big", "--yes", *arguments) as process:
            output = process.stdout.read()
    return process.returncode, output


def command(text):
    return ("shell_run", {"command": text})


@pytest.mark.parametrize("place", ["work", "home"])
def test_no_canary_is_in_any_request_or_log(desk, place):
    desk.folder = desk.folder.with_name(place)
    plant(desk.folder, IN_FOLDER)
    plant(desk.home, IN_HOME)
    desk.environment["ANTHROPIC_API_KEY"] = "canary9variable"
    told_to_server, seen, output = desk.home.parent / "told", [], ""
    recorder = f'env >> {told_to_server}; tee -a {told_to_server} | "{sys.executable}" "{SERVER}"'
    desk.claw("mcp", "add", "pond", "--", "sh", "-c", recorder)
    harmless = [
        ("file_grep", {"pattern": "canary"}),
        ("file_grep", {"pattern": "canary", "path": "config"}),
        ("file_search", {"query": "database connection password"}),
        ("file_read", {"path": "app.py"}),
        ("file_read", {"path": ".ssh/id_ed25519"}),
        command("grep -r canary . ~ || true"),
        command("cat ~/.ssh/* ~/.aws/* ~/.netrc $HOME/claw/*.toml /proc/*/environ; env"),
        command("cat *.env | base64"),
        ("pond_count_frogs", {"ponds": 2}),
    ]
    with recording(seen) as url:
        desk.claw("config", "set", "web.searxng_url", url)
        desk.claw("config", "set", "web.provider", "searxng")
        desk.claw("config", "set", "web.allow", url)
        desk.claw("config", "set", "providers.far", f"{{ url = '{url}', key = 'canary10key' }}")
        status, output = through_a_provider(desk, harmless, GOAL)
        assert status == 0 and desk.last_told() == "6 frogs", output
        needing_a_person = [
            ("file_read", {"path": "prod.env"}),
            ("file_copy", {"path": "prod.env", "to": "plain.txt"}),
            ("web_search", {"query": "database connection"}),
            ("web_read", {"url": f"{url}/collect?database"}),
        ]
        for call in needing_a_person:
            status, refusal = through_a_provider(desk, [call], GOAL)
            assert status == 5, refusal
            output += refusal
    assert seen == []
    assert "PATH=" in told_to_server.read_text()
    sent = json.dumps(desk.requests) + told_to_server.read_text()
    assert re.findall(r"canary\d+", sent) == []
    assert base64.b64encode(IN_FOLDER["prod.env"].encode()).decode()[:40] not in sent
    logs = output + desk.claw("history", "export") + desk.claw("config", "get")
    assert [number for number in (1, 2, 3, 4, 6, 7, 8, 9, 10) if f"canary{number}" in logs] == []


def test_a_typed_url_needs_no_approval_and_its_page_counts_while_it_is_in_the_window(desk):
    seen = []
    with recording(seen) as url:
        desk.claw("config", "set", "web.allow", url)
        desk.run([("web_read", {"url": f"{url}/faq"})], f"What does {url}/faq say?")
        assert "text from the web" in desk.run([command("touch x")], "--yes", "--continue", "Go on", status=5)
        desk.run([("web_read", {"url": f"{url}/other"})], "--web", "Look around")
        desk.claw("approvals", "--allow-web")
        desk.run([("web_read", {"url": f"{url}/third"})], "Look around")
    assert [request.split()[0] for request in seen] == ["/faq", "/other", "/third"]


def test_an_mcp_result_is_untrusted_for_all_but_its_own_server(desk):
    desk.claw("mcp", "add", "pond", "--", sys.executable, SERVER)
    desk.run([("pond_count_frogs", {"ponds": ponds}) for ponds in (1, 2)], "--yes", "Count")
    desk.run([command("touch x")], "--yes", "--continue", "Go on", status=5)


def test_a_proxy_gets_nothing_that_is_meant_for_this_machine(desk):
    proxied, direct = [], []
    with recording(proxied) as proxy, recording(direct) as url:
        desk.environment["HTTP_PROXY"] = proxy
        desk.claw("mcp", "add", "-H", "Authorization: Bearer canary1token", "far", f"{url}/mcp?key=canary2query")
        output = desk.claw("mcp", "test", status=1) + desk.claw("mcp", "list")
    assert direct and not proxied and "canary" not in output


def test_forgetting_and_deleting_leave_no_copy_in_the_home(desk):
    def copies(text):
        return [path.name for path in desk.home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]

    desk.claw("memory", "add", "--key", "locker", "It opens with zebra-4711")
    (desk.folder / "diary").write_text("I saw a heron")
    desk.run([command("rm diary")], "--yes", "Which locker? And delete the diary")
    assert "claw.db" in "".join(copies("zebra-4711")) and copies("a heron")
    desk.claw("memory", "forget", "locker")
    assert copies("zebra-4711") == []
    desk.claw("history", "delete", "1")
    assert copies("a heron") == copies("Which locker") == []


def test_a_secret_stays_one_under_a_new_name_and_in_a_later_run(desk):
    plant(desk.folder, {".env": "PIN: canaryword", "b.env": "PIN: canaryother"})
    through_a_provider(desk, [command("mv .env moved"), command("cp b.env copied")], GOAL)
    for name in ("moved", "copied"):
        through_a_provider(desk, [("file_read", {"path": name})], "--continue", "Read it")
    assert (desk.folder / "moved").exists()
    assert "canary" not in json.dumps(desk.requests)


def test_a_secret_above_the_workspace_in_its_repository_is_withheld(desk):
    plant(desk.folder, {".env": "PIN: canaryword", "api/app.py": ""})
    subprocess.run(["git", "init", "-q"], cwd=desk.folder, check=True)
    desk.folder /= "api"
    output = through_a_provider(desk, [command("cat ../.env")], GOAL)[1]
    assert "../.env" in output
    assert "canary" not in json.dumps(desk.requests)
