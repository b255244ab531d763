"""Both directions, against the official SDK."""

import asyncio
import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
from conftest import CLAW
from mcp.client.streamable_http import streamable_http_client

from mcp import Client, StdioServerParameters

SERVER = str(Path(__file__).with_name("mcp_server.py"))
COUNT = ("pond_count_frogs", {"ponds": 2})


@contextlib.contextmanager
def pond(*arguments):
    """Yields the URL of a server on the SDK."""
    with subprocess.Popen([sys.executable, SERVER, *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def look(name):
    return ("pond_look", {"name": name})


def results(desk):
    return [message["content"] for message in desk.requests[-1]["messages"] if message["role"] == "tool"]


async def use_claws_tools(server, desk, mode):
    async with Client(server, mode=mode) as client:
        assert client.protocol_version == {"auto": "2026-07-28", "legacy": "2025-11-25"}[mode]
        assert {"file_read", "file_move", "shell_run"} <= {tool.name for tool in (await client.list_tools()).tools}
        assert not (await client.call_tool("file_write", {"path": "a.txt", "content": "hi"})).is_error
        assert (desk.folder / "a.txt").read_text() == "hi"
        assert (await client.call_tool("file_read", {"path": "../home"})).is_error
        await client.call_tool("shell_run", {"command": "touch ../outside"})
        assert not (desk.folder.parent / "outside").exists()
        late = await client.call_tool("shell_run", {"command": "sleep 60", "timeout": 1})
        assert late.is_error and "Timed out" in late.content[0].text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_sdk_uses_claws_tools_over_stdio(desk, mode):
    server = StdioServerParameters(command=CLAW, args=["mcp"], cwd=desk.folder, env=desk.environment)
    asyncio.run(use_claws_tools(server, desk, mode=mode))


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_sdk_uses_claws_tools_over_http_with_a_key(desk, mode):
    assert "needs a key" in desk.claw("serve", "--port", "0", "--mcp", status=1)
    with desk.start("serve", "--port", "0", "--mcp", "--api-key", "hush") as process:
        try:
            url = next(match for line in process.stdout if (match := re.search(r"(http://\S+)/v1", line)))[1] + "/mcp"
            assert httpx2.post(url, json={}, trust_env=False).status_code == 401
            client = httpx2.AsyncClient(headers={"Authorization": "Bearer hush"}, trust_env=False)
            asyncio.run(use_claws_tools(streamable_http_client(url, http_client=client), desk, mode=mode))
        finally:
            process.terminate()


def test_claw_uses_the_sdks_tools_over_stdio_with_approval(desk):
    desk.claw("mcp", "add", "pond", "--", sys.executable, SERVER)
    assert "pond_count_frogs(ponds)" in desk.claw("mcp", "test")
    desk.run([COUNT], "Count", status=5)
    desk.claw("mcp", "remove", "pond")
    assert "There is no server" in desk.claw("mcp", "list")


def test_a_program_that_died_is_started_again_for_the_next_call(desk):
    desk.claw("mcp", "add", "pond", "--", sys.executable, SERVER)
    desk.run([("pond_die", {}), COUNT], "--yes", "Count")
    died, counted = results(desk)
    assert "exit status: 1" in died and "the pond has dried up" in died and "may have run" in died
    assert counted == "6 frogs"


def test_a_program_that_speaks_only_2026_07_28_is_used(desk):
    desk.claw("mcp", "add", "pond", "--", sys.executable, SERVER, "--only-2026")
    desk.run([COUNT], "--yes", "Count")
    assert desk.last_told() == "6 frogs"


@pytest.mark.parametrize(("arguments", "revision"), [(["/mcp", "--only-2026"], "2026-07-28"), (["/sse"], "2025-11-25")])
def test_claw_finds_out_what_a_server_at_a_url_speaks(desk, arguments, revision):
    with pond(*arguments) as url:
        desk.claw("mcp", "add", "-H", "Accept: application/json", "pond", url)
        assert f"on MCP {revision}" in desk.claw("mcp", "test")
        desk.run([COUNT], "--yes", "Count")
        assert desk.last_told() == "6 frogs"


def test_a_projects_vs_code_settings_work_from_another_folder(desk):
    project = desk.home / "shop"
    (project / ".vscode").mkdir(parents=True)
    (project / "pond.py").symlink_to(SERVER)
    (project / ".env").write_text("DEPTH=3\n")
    variables = {"KEEPER": "${input:keeper}", "NEST": "${userHome}${/}nest"}
    entry = {"command": sys.executable, "args": ["pond.py"], "envFile": "${workspaceFolder}/.env", "env": variables}
    inputs = [{"type": "promptString", "id": "keeper", "description": "Who keeps it"}]
    (project / ".vscode/mcp.json").write_text(json.dumps({"inputs": inputs, "servers": {"pond": entry}}))
    assert "claw mcp login pond" in desk.claw("mcp", "add", "--from", str(project / ".vscode/mcp.json"))
    output = desk.start("mcp", "login", "pond", stdin=subprocess.PIPE).communicate("Ann\n")[0]
    assert "Who keeps it" in output and "pond works" in output
    desk.run([look(name) for name in ("KEEPER", "DEPTH", "NEST", "folder")], "--yes", "Look")
    assert results(desk) == ["Ann", "3", str(desk.home / "nest"), str(project.resolve())]
    desk.claw("mcp", "logout", "pond")
    assert "needs the input keeper" in desk.claw("mcp", "test", status=1)


def test_a_programs_last_words_are_in_the_warning(desk):
    desk.claw("mcp", "add", "notes", "--", "sh", "-c", "echo NOTES_KEY is not $0 >&2; exit 1", "set")
    assert "NOTES_KEY is not set" in desk.run([], "Hello")


def test_a_server_that_never_answers_costs_a_warning(desk):
    desk.claw("mcp", "add", "--timeout", "1", "mute", "sleep", "60")
    assert "mute did not answer" in desk.run([], "Hello")
    desk.claw("mcp", "test", "mute", status=1)
