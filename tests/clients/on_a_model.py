"""Background work on a real model, and on a real llama-server. scripts/check-assistant runs these."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from services import USER, Host, Telegram, answering, serving, until

MODELS = Path(os.environ.get("CLAW_HOME", Path.home() / ".claw")) / "models"
MODEL = os.environ.get("MODEL", "smollm3:3b")


@pytest.fixture
def desk(desk):
    (desk.home / "claw").mkdir()
    (desk.home / "claw/models").symlink_to(MODELS)
    (MODELS.parent / "cache").mkdir(exist_ok=True)
    (desk.home / "claw/cache").symlink_to(MODELS.parent / "cache")
    (desk.folder / "delivery.txt").write_text("Order 118\nCarrier: Lindqvist Freight\nDock: 4\n")
    desk.claw("use", MODEL)
    desk.claw("config", "set", "keep_loaded", "0")
    return desk


def test_a_scheduled_job_reads_a_file_and_its_answer_arrives(desk):
    telegram = Telegram()
    with answering(telegram) as url:
        desk.claw("config", "set", "channels.telegram", f"{{ token = 't', url = '{url}', allow = [{USER}] }}")
        desk.claw("cron", "add", "in 5s", "--to", "telegram", "Read delivery.txt and tell me who the carrier is")
        with serving(desk):
            assert "Lindqvist" in until(lambda: telegram.sent, 900)[0]
            assert "file_read" in desk.claw("task", "show", "1")
            telegram.write("Remind me in 1 minute to check the dock")
            until(lambda: any(text.startswith("Reminder:") and "dock" in text for text in telegram.sent), 300)


def test_a_host_holds_a_conversation_with_the_runner(desk):
    host = Host(desk)
    with host.running(prompt="Which dock does delivery.txt name?"):
        assert "4" in host.output()["result"]
        assert host.say("Change that to 9")["status"] == "success"
    assert "Dock: 9" in (desk.folder / "delivery.txt").read_text()


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on the PATH")
def test_llama_server_is_a_provider(desk):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    file = next(MODELS.glob("smollm2@135m/*.gguf"))
    command = ["llama-server", "-m", file, "--alias", "peer", "--port", str(port), "--jinja", "-c", "4096", "-np", "1"]
    with subprocess.Popen([*command, "--reasoning", "off"], stderr=subprocess.DEVNULL) as peer:
        try:
            desk.claw("config", "set", "providers.llama-server.url", f"127.0.0.1:{port}")
            run = [
                "run",
                "--model",
                "llama-server/peer",
                "--no-tools",
                "--temperature",
                "0",
                "Name the capital of France.",
            ]
            until(lambda: "Paris" in desk.start(*run).communicate()[0], 300)
            # The model is too small for sense, but the server has to take the agent's request and its tools.
            agent = desk.start(*run[:3], "--json", "--max-tokens", "60", "Read delivery.txt").communicate()[0]
            events = [json.loads(line) for line in agent.splitlines() if line.startswith("{")]
            assert any(event["type"] == "usage" and event["prompt_tokens"] > 500 for event in events), agent
            assert events[-1]["ending"] != "error", agent
        finally:
            peer.kill()
