"""Servers on loopback that stand in for Telegram and for a model, a running `claw serve`, and a jsclaw host."""

import contextlib
import json
import re
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from scripted import forced_answer

USER = 77


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return outcome


@contextlib.contextmanager
def answering(answer, files=None):
    """Yields the URL of a server that answers each POST with `answer(path, body)`, but for claw's own questions.

    `files` has the bytes to answer a GET with, by its path.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            # Its client may be killed at any time.
            with contextlib.suppress(OSError, json.JSONDecodeError):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                is_question = "title" in body.get("response_format", {}).get("json_schema", {}).get("schema", {})
                reply = says(forced_answer(body, {})["content"]) if is_question else answer(self.path, body)
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

        def do_GET(self):
            if self.path not in (files or {}):
                return self.send_error(501)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(files[self.path])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def says(text):
    return {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]}


def call(name, /, **arguments):
    made = {"id": "1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"choices": [{"message": {"role": "assistant", "tool_calls": [made]}, "finish_reason": "tool_calls"}]}


class Telegram:
    """An update is given again and again, until a request's offset is past it."""

    def __init__(self):
        self.updates, self.confirmed, self.sent = [], 0, []

    def write(self, text, chat=USER, kind="private"):
        message = {"from": {"id": USER}, "chat": {"id": chat, "type": kind}, "text": text}
        self.updates.append({"update_id": len(self.updates), "message": message})

    def __call__(self, path, body):
        if path.endswith("/sendMessage"):
            self.sent.append(body["text"])
        self.confirmed = max(self.confirmed, body.get("offset", 0))
        time.sleep(0.02)
        return {"ok": True, "result": self.updates[self.confirmed :] if path.endswith("/getUpdates") else {}}


@contextlib.contextmanager
def serving(desk):
    """Yields its URL, and ends it with SIGKILL."""
    with desk.start("serve", "--port", "0") as process:
        try:
            yield re.search(r"(http://\S+)/v1", process.stdout.readline()).group(1)
        finally:
            process.kill()


class Host:
    def __init__(self, desk, **variables):
        self.desk, self.ipc = desk, desk.home / "ipc"
        (self.ipc / "input").mkdir(parents=True, exist_ok=True)
        desk.environment.update(JSCLAW_WORKSPACE=str(desk.folder), JSCLAW_IPC_BASE=str(self.ipc), **variables)

    @contextlib.contextmanager
    def running(self, **fields):
        with self.desk.start("runner", stdin=subprocess.PIPE, stderr=None) as self.process:
            self.process.stdin.write(json.dumps(fields))
            self.process.stdin.close()
            try:
                yield
            finally:
                (self.ipc / "input/_close").touch()
        (self.ipc / "input/_close").unlink()
        assert self.process.returncode == 0

    def output(self):
        start, line, end = (self.process.stdout.readline().strip() for _ in range(3))
        assert (start, end) == ("---JSCLAW_OUTPUT_START---", "---JSCLAW_OUTPUT_END---") and "JSCLAW_OUTPUT" not in line
        return json.loads(line)

    def say(self, text):
        draft = self.ipc / "input/.draft.json"
        draft.write_text(json.dumps({"text": text}))
        draft.rename(self.ipc / f"input/{time.time_ns()}.json")
        return self.output()

    def written(self, folder):
        return [json.loads(path.read_text()) for path in sorted((self.ipc / folder).glob("*.json"))]
