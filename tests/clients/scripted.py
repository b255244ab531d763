"""A user's folder and home, and a server on loopback that stands in for a model and makes the calls it is told to."""

import contextlib
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

CLAW = os.path.abspath(os.environ.get("CLAW", Path(__file__).parents[2] / "target/debug/claw"))


def forced_answer(request, choices):
    """Answers one of claw's own questions as `choices` says, and otherwise with the first word that it allows."""
    fields = request["response_format"]["json_schema"]["schema"]["properties"]
    return {"content": json.dumps({key: choices.get(key, field["enum"][0]) for key, field in fields.items()})}


class Desk:
    def __init__(self, root):
        self.folder, self.home = root / "work", root / "home"
        self.folder.mkdir()
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.home), "CLAW_HOME": str(self.home / "claw")}
        self.home.mkdir()
        self.requests = []
        self.choices = {}

    def start(self, *arguments, **streams):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **streams}
        return subprocess.Popen([CLAW, *arguments], cwd=self.folder, env=self.environment, text=True, **streams)

    def claw(self, *arguments, status=0):
        process = self.start(*arguments)
        output = process.communicate(timeout=120)[0]
        assert process.returncode == status, output
        return output

    def run(self, calls, *arguments, status=0):
        with self.model(calls) as flags:
            return self.claw("run", *flags, *arguments, status=status)

    def last_told(self):
        return self.requests[-1]["messages"][-1]["content"]

    @contextlib.contextmanager
    def model(self, calls):
        replies = iter(calls)

        def message_for(request):
            if "response_format" in request:
                return forced_answer(request, self.choices)
            self.requests.append(request)
            name, arguments = next(replies, (None, None))
            call = {"id": "1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            return {"tool_calls": [call]} if name else {"content": "Over."}

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                choice = {"message": {"role": "assistant", **message_for(request)}, "finish_reason": "stop"}
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps({"choices": [choice]}).encode())

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            yield ["--url", f"http://127.0.0.1:{server.server_port}/v1", "--model", "scripted"]
            server.shutdown()
