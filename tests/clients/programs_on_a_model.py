"""The real coding clients on the model that MODEL names, whose files are in MODELS. scripts/check-clients runs this."""

import os
import re
import time
import tomllib
import urllib.request

import pytest
from coding_user import PASTED, UNATTENDED, User
from scripted import CLAW

MODEL = os.environ["MODEL"]
SECONDS_EACH = int(os.environ.get("SECONDS_EACH", "3600"))


def restart(user):
    """Has `claw launch` start a new server."""
    user.run(CLAW, "stop")
    user.run(CLAW, "launch", "codex", MODEL, "--", "--version")


def prefilled_tokens(home):
    (file,) = (home / "servers").iterdir()
    with urllib.request.urlopen(tomllib.loads(file.read_text())["url"] + "/metrics") as response:
        counts = dict(re.findall(r"^claw_(\w+)_tokens_total (\d+)", response.read().decode(), re.MULTILINE))
    return int(counts["prompt"]) - int(counts["cached"])


@pytest.fixture
def claw_home(tmp_path_factory):
    """A home with default settings, whose server `claw launch` has started."""
    home = tmp_path_factory.mktemp("claw")
    (home / "models").symlink_to(os.environ["MODELS"])
    owner = User(tmp_path_factory.mktemp("owner"), home, timeout=600)
    owner.run(CLAW, "launch", "codex", MODEL, "--", "--version")
    yield home
    owner.run(CLAW, "stop")


@pytest.mark.parametrize("program", UNATTENDED)
def test_a_program_writes_a_file_and_its_preamble_outlasts_the_server(program, tmp_path, claw_home):
    user = User(tmp_path, claw_home, timeout=SECONDS_EACH)
    started = time.monotonic()
    file = user.folder / "greeting.txt"
    print(user.ask(program, MODEL, f"Use a tool to create the file {file} with the one word: hello"))
    first = prefilled_tokens(claw_home)
    print(f"{program}: {time.monotonic() - started:.0f} s, {first} tokens prefilled")
    if program not in PASTED:
        restart(user)
        user.enter("other")
        print(user.ask(program, MODEL, "What is the capital of France? Use no tool."))
        print(f"{program}: {prefilled_tokens(claw_home)} tokens prefilled in another folder after a restart")
        assert prefilled_tokens(claw_home) < first / 5
    assert "hello" in file.read_text().lower()
