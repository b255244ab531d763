"""The real coding clients on the model that MODEL names, whose files are in MODELS. scripts/check-clients runs this."""

import os
import time

import pytest
from coding_user import UNATTENDED, User
from scripted import CLAW

MODEL = os.environ["MODEL"]
SECONDS_EACH = int(os.environ.get("SECONDS_EACH", "3600"))


@pytest.fixture(scope="module")
def claw_home(tmp_path_factory):
    """A home with default settings, whose server `claw launch` has started."""
    home = tmp_path_factory.mktemp("claw")
    (home / "models").symlink_to(os.environ["MODELS"])
    owner = User(tmp_path_factory.mktemp("owner"), home, timeout=600)
    owner.run(CLAW, "launch", "codex", MODEL, "--", "--version")
    yield home
    owner.run(CLAW, "stop")


@pytest.mark.parametrize("program", UNATTENDED)
def test_a_program_writes_a_file(program, tmp_path, claw_home):
    user = User(tmp_path, claw_home, timeout=SECONDS_EACH)
    started = time.monotonic()
    file = user.folder / "greeting.txt"
    print(user.ask(program, MODEL, f"Use a tool to create the file {file} with the one word: hello"))
    print(f"{program}: {time.monotonic() - started:.0f} s")
    assert "hello" in file.read_text().lower()
