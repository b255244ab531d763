"""`claw project` on the real binary: a kill, its MCP server, notifications, and the view on a terminal."""

import contextlib
import fcntl
import json
import os
import pty
import struct
import termios
import threading
import urllib.error
import urllib.request

import pytest
from services import answering, until

PLAN = "- [ ] Fill one.txt\n- [ ] Fill two.txt\n"


class Writer:
    """A model that writes each file that it is asked for, and holds back its reply on two.txt until it is let go."""

    def __init__(self):
        self.asked, self.go = [], threading.Event()

    def __call__(self, _, request):
        self.asked.append(request["messages"][-1]["content"])
        if "whole of two.txt" in self.asked[-1]:
            self.go.wait(60)
        return {"choices": [{"message": {"content": "```\nfilled\n```"}, "finish_reason": "stop"}]}


@pytest.fixture
def project(desk):
    (desk.folder / "PROJECT_PLAN.md").write_text(PLAN)
    (desk.home / "notify-send").write_text('#!/bin/sh\necho "$@" >> "$HOME/notified"\n')
    (desk.home / "notify-send").chmod(0o755)
    desk.environment["PATH"] = f"{desk.home}:{desk.environment['PATH']}"
    with answering(writer := Writer()) as url:
        yield ["project", "--url", url, "--model", "m", "--check", "true"], writer
        writer.go.set()


def test_a_killed_run_resumes_at_its_task_and_is_steered_over_mcp(desk, project):
    (flags, writer), plan = project, desk.folder / "PROJECT_PLAN.md"
    assert "--yes approves" in desk.claw(*flags, "--no-notifications", status=5)
    assert not (desk.home / "notified").exists() and not (desk.folder / "one.txt").exists()
    with desk.start(*flags, "--yes") as process:
        until(lambda: len(writer.asked) == 3)
        assert "another `claw project`" in desk.claw(*flags, status=1)
        process.kill()
    assert plan.read_text() == PLAN.replace("[ ]", "[x]", 1)

    with desk.start(*flags, "--yes", "--no-notification-sound") as process:
        until(lambda: len(writer.asked) == 4)
        server = json.loads(next(desk.home.glob("claw/projects/*/mcp.json")).read_text())["mcpServers"]["claw-project"]

        def tool(name, headers=server["headers"], **arguments):
            body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
            headers = {**headers, "content-type": "application/json", "accept": "application/json, text/event-stream"}
            request = urllib.request.Request(server["url"], json.dumps(body).encode(), headers)
            text = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read().decode()
            return json.JSONDecoder().raw_decode(text, text.index("{"))[0]["result"]["content"][0]["text"]

        with pytest.raises(urllib.error.HTTPError, match="401"):
            tool("pause", headers={})
        assert [tool("pause"), tool("queue-prompt", prompt="Fill three.txt")] == ["Done."] * 2
        status = json.loads(tool("get-status"))
        assert (status["task"], status["done"], status["is_paused"]) == ("Fill two.txt", 1, True)
        assert tool("get-queued-prompts") == '["Fill three.txt"]' and "filled" in tool(
            "answer-question", question="So?"
        )
        assert "true" in tool("toggle-perpetual") and "false" in tool("toggle-perpetual")
        assert tool("answer-question", answer="yes") == "Nothing is asked."
        tool("resume")
        writer.go.set()
        assert "The project is complete." in process.communicate()[0]
    assert "two.txt" in writer.asked[3] and plan.read_text().count("[x]") == 3
    until(lambda: "suppress-sound:true -- claw The project is complete." in (desk.home / "notified").read_text())
    assert sum("Passed: Fill" in log.read_text() for log in desk.home.glob("claw/projects/*/logs/*")) == 2


def test_the_view_approves_cancels_and_restores_the_terminal(desk, project):
    (flags, writer), (main, side), shown = project, pty.openpty(), bytearray()
    fcntl.ioctl(side, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    os.set_blocking(main, False)
    desk.environment["TERM"], before = "xterm", termios.tcgetattr(side)

    def sees(text):
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(main, 1 << 16))
        return text.encode() in shown

    with desk.start(*flags, stdin=side, stdout=side, stderr=side, start_new_session=True) as process:
        until(lambda: sees("y/n:"))
        os.write(main, b"y")
        until(lambda: sees("") and len(writer.asked) == 2)
        shown.clear()
        os.write(main, b"\x1b")
        until(lambda: sees("y/n"))
        os.write(main, b"y")
        until(lambda: sees("\x1b[?1049l") and process.poll() == 3)
    assert (
        desk.folder / "PROJECT_PLAN.md"
    ).read_text() == "- [x] Fill one.txt\n- [ ] Fill two.txt (blocked: cancelled)\n"
    assert termios.tcgetattr(side) == before


def test_own_prompts_hold_for_claw_run_once_they_are_trusted(desk):
    desk.claw("init")
    desk.claw("prompts", "copy", "--all")
    desk.claw("plugins", "create", "mine")
    (desk.folder / ".claw/prompts/free.md").write_text("\ufeffSpeak like a pirate.\r\n", encoding="utf-16-le")
    assert "not trusted" in desk.claw("prompts") and "claw trust" in desk.run([], "Hello")
    assert "pirate" not in desk.requests[-1]["messages"][0]["content"]
    assert "no terminal" in desk.claw("trust", status=1) and "trusted" in desk.claw("trust", "--yes")
    assert "warning" not in desk.run([], "Hello") and "mine" in desk.claw("plugins")
    assert desk.requests[-1]["messages"][0]["content"] == "Speak like a pirate."
