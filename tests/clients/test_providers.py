"""Whole runs on a provider that signs its calls as Gemini does, and has a small context window."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from scripted import forced_answer

READ = {"name": "file_read", "arguments": json.dumps({"path": "a.txt"})}
SIGNED = {"google": {"thought_signature": "signed"}}


@contextlib.contextmanager
def provider(desk, replies):
    """Serves `far/big`, which gives these replies and then answers "Over."."""
    replies = iter(replies)

    def message_for(request):
        if "response_format" in request:
            return forced_answer(request, desk.choices)
        desk.requests.append(request)
        return next(replies, {"content": "Over."})

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            choice = {"message": message_for(request), "finish_reason": "stop"}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        desk.claw("config", "set", "providers.far.url", f"http://127.0.0.1:{server.server_port}/v1")
        yield lambda *arguments: desk.claw("run", "--model", "far/big", *arguments)
        server.shutdown()


def signatures(request):
    return [call.get("extra_content") for message in request["messages"] for call in message.get("tool_calls", [])]


def test_a_signature_goes_back_in_the_next_step_and_the_next_run_until_the_cache_is_cleared(desk):
    (desk.folder / "a.txt").write_text("Hello\n")
    with provider(desk, [{"tool_calls": [{"id": "1", "function": READ, "extra_content": SIGNED}]}]) as run:
        run("What does a.txt say?")
        assert signatures(desk.requests[-1]) == [SIGNED]
        run("--continue", "Say it again")
        assert signatures(desk.requests[-1]) == [SIGNED]
        desk.claw("cache", "clear")
        run("--continue", "And again")
        assert signatures(desk.requests[-1]) == [None]


def test_ctx_applies_to_a_provider_and_a_longer_conversation_is_compacted_before_it_is_sent(desk):
    with provider(desk, [{"content": "word " * 10_000}]) as run:
        run("Tell a story")
        assert "window 6000" in run("--ctx", "6000", "--continue", "Tell another")
        assert len(json.dumps(desk.requests[-1])) < 6000 * 4


def test_a_huge_conversation_is_not_sent_whole_where_no_window_is_stated(desk):
    with provider(desk, [{"content": "word " * 100_000}]) as run:
        run("Tell a story")
        run("--continue", "Tell another")
        assert len(json.dumps(desk.requests[-1])) < 8192 * 4
