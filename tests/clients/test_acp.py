"""`claw acp`, through the protocol's official client SDK."""

import asyncio
import contextlib
import sys
from pathlib import Path

import pytest
from scripted import CLAW

import acp
from acp import schema


class Editor:
    """An editor with unsaved buffers, whose user gives the same answer to every question. With None, they never answer."""

    def __init__(self, answer="allow_once", buffers=None):
        self.answer, self.buffers, self.updates, self.questions = answer, buffers or {}, [], []
        self.is_asked = asyncio.Event()

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append(tool_call)
        self.is_asked.set()
        if not self.answer:
            await asyncio.Event().wait()
        chosen = next(option.option_id for option in options if option.kind == self.answer)
        return acp.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))

    async def read_text_file(self, session_id, path, **_):
        return acp.ReadTextFileResponse(content=self.buffers.get(Path(path).name) or Path(path).read_text())

    async def write_text_file(self, session_id, path, content, **_):
        self.buffers[Path(path).name] = content

    def of_kind(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def said(self):
        return "".join(update.content.text for update in self.of_kind("agent_message_chunk"))


@contextlib.asynccontextmanager
async def connected(desk, editor, calls):
    with desk.model(calls) as (_, url, *_):
        desk.claw("config", "set", "providers.far.url", url)
        command = [CLAW, "acp", "--model", "far/big"]
        async with asyncio.timeout(120), acp.spawn_agent_process(editor, *command, env=desk.environment) as (claw, _):
            files = schema.FileSystemCapabilities(read_text_file=True, write_text_file=True)
            introduction = await claw.initialize(acp.PROTOCOL_VERSION, schema.ClientCapabilities(fs=files))
            assert introduction.agent_info.name == "claw" and introduction.agent_capabilities.load_session
            yield claw


def text(words):
    return schema.TextContentBlock(type="text", text=words)


def turn(desk, editor, calls, *blocks, servers=()):
    """Runs one turn in a new session, and returns the session's id and the reason that the turn stopped."""

    async def run():
        async with connected(desk, editor, calls) as claw:
            session = (await claw.new_session(cwd=str(desk.folder), mcp_servers=list(servers))).session_id
            return session, (await claw.prompt(session_id=session, prompt=[text("Do it"), *blocks])).stop_reason

    return asyncio.run(run())


def test_a_change_to_an_unsaved_buffer_is_shown_and_keeps_the_users_text(desk):
    file = desk.folder / "plan.txt"
    file.write_bytes(b"one\r\n")
    editor = Editor(buffers={"plan.txt": "one\ntwo\n"})
    calls = [("file_read", {"path": "plan.txt"}), ("file_edit", {"path": "plan.txt", "find": "two", "replace": "2"})]
    link = schema.ResourceContentBlock(type="resource_link", name="plan", uri=file.as_uri())
    assert turn(desk, editor, calls, link)[1] == "end_turn"
    assert "Do it plan.txt" in desk.requests[0]["messages"][-1]["content"]
    diff = editor.questions[0].content[0]
    assert (diff.path, diff.old_text, diff.new_text) == (str(file), "one\r\ntwo\r\n", "one\r\n2\r\n")
    assert file.read_bytes() == b"one\r\n2\r\n" == editor.buffers["plan.txt"].encode()
    assert [call.kind for call in editor.of_kind("tool_call")] == ["read", "edit"]
    assert editor.of_kind("tool_call_update")[-1].status == "completed" and editor.said().startswith("Over.")
    desk.claw("undo")
    assert file.read_bytes() == b"one\r\ntwo\r\n"


def test_a_rejected_change_saves_nothing(desk):
    (desk.folder / "plan.txt").write_text("one\n")
    editor = Editor("reject_once", {"plan.txt": "mine\n"})
    turn(desk, editor, [("file_read", {"path": "plan.txt"}), ("file_append", {"path": "plan.txt", "content": "x"})])
    assert (desk.folder / "plan.txt").read_text() == "one\n" and editor.buffers == {"plan.txt": "mine\n"}
    assert editor.of_kind("tool_call_update")[-1].status == "failed" and "Unfinished: you declined" in editor.said()


def test_a_session_is_loaded_with_its_history_and_its_approvals(desk):
    calls = [("shell_run", {"command": "echo heron"})]
    session, _ = turn(desk, Editor("allow_always"), calls)
    editor = Editor("reject_once")

    async def load():
        async with connected(desk, editor, calls) as claw:
            with pytest.raises(acp.RequestError, match="there is no conversation 99"):
                await claw.load_session(cwd=str(desk.folder), session_id="99", mcp_servers=[])
            await claw.load_session(cwd=str(desk.folder), session_id=session, mcp_servers=[])
            await claw.prompt(session_id=session, prompt=[text("Again")])

    asyncio.run(load())
    kinds = [update.session_update for update in editor.updates[:4]]
    assert kinds == ["user_message_chunk", "tool_call", "tool_call_update", "agent_message_chunk"]
    assert not editor.questions and str(desk.requests[-1]).count("heron\\n(exit status 0)") == 2


def test_a_turn_is_cancelled_at_a_question_and_the_session_goes_on(desk):
    editor = Editor(answer=None)

    async def cancel():
        async with connected(desk, editor, [("shell_run", {"command": "touch ran"})]) as claw:
            session = (await claw.new_session(cwd=str(desk.folder), mcp_servers=[])).session_id
            running = asyncio.create_task(claw.prompt(session_id=session, prompt=[text("Do it")]))
            await editor.is_asked.wait()
            await claw.cancel(session_id=session)
            assert (await running).stop_reason == "cancelled"
            assert (await claw.prompt(session_id=session, prompt=[text("Hello")])).stop_reason == "end_turn"

    asyncio.run(cancel())
    assert not (desk.folder / "ran").exists() and "Over." in editor.said()


def test_the_editors_mcp_server_is_used(desk):
    script = str(Path(__file__).with_name("mcp_server.py"))
    server = schema.McpServerStdio(name="theirs", command=sys.executable, args=[script], env=[])
    turn(desk, Editor(), [("theirs_count_frogs", {"ponds": 14})], servers=[server])
    assert "42" in desk.last_told()
