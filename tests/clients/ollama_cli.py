"""ollama's own CLI, from PATH, against `claw serve` with default settings, an empty home and a mock hub on loopback.

pytest collects this file only when it is named. The hub's one model is smollm2:135m, with fill-in-the-middle tokens.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import pty
import re
import select
import struct
import subprocess
import termios
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from conftest import QUESTION, weights_that_fill_gaps
from scripted import Desk

NAME = "hf.co/owner/small"
FILE = "small-Q8_0.gguf"
PATIENCE = 120


@pytest.fixture(scope="module")
def weights():
    content = weights_that_fill_gaps()
    return SimpleNamespace(content=memoryview(content), sha256=hashlib.sha256(content).hexdigest())


@pytest.fixture
def hub(weights):
    """Records where each download starts. With `stalls`, one from the start stops halfway until claw hangs up."""
    state = SimpleNamespace(starts=[], stalls=False, was_hung_up_on=threading.Event())
    size = len(weights.content)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/api/models/owner/small/tree/"):
                listing = json.dumps([{"type": "file", "path": FILE, "size": size, "lfs": {"oid": weights.sha256}}])
                self.begin(200, len(listing))
                self.wfile.write(listing.encode())
            elif self.path == f"/owner/small/resolve/main/{FILE}":
                self.download(int(self.headers.get("range", "bytes=0-").removeprefix("bytes=").split("-")[0]))
            else:
                self.begin(404, 0)

        def do_HEAD(self):
            self.begin(200, size)

        def download(self, start):
            state.starts.append(start)
            self.begin(206 if start else 200, size - start)
            if start or not state.stalls:
                self.wfile.write(weights.content[start:])
                return
            with contextlib.suppress(ConnectionError):
                self.wfile.write(weights.content[: size // 2])
                self.rfile.read()
            state.was_hung_up_on.set()

        def begin(self, status, length):
            self.send_response(status)
            self.send_header("content-length", str(length))
            self.send_header("etag", f'"{weights.sha256}"')
            self.send_header("x-repo-commit", "0" * 40)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        yield state
        server.shutdown()


class Ollama:
    def __init__(self, desk, url):
        self.folder, self.models = desk.folder, desk.home / "claw/models"
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(desk.home), "OLLAMA_HOST": url}

    def __call__(self, *arguments, status=0):
        """Runs a command. Returns its stdout followed by its stderr, which has the progress and the errors."""
        streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": PATIENCE}
        ran = subprocess.run(["ollama", *arguments], cwd=self.folder, env=self.environment, check=False, **streams)
        assert ran.returncode == status, ran.stdout + ran.stderr
        return ran.stdout + ran.stderr

    def names(self, command):
        return [line.split()[0] for line in self(command).splitlines()[1:]]

    @contextlib.contextmanager
    def in_terminal(self, *arguments):
        """Runs a command in a terminal. Yields a function that types a text and returns the output up to a pattern."""
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        deadline = time.monotonic() + PATIENCE
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}

        def converse(typed, awaited):
            os.write(ours, typed.encode())
            shown = b""
            while not re.search(awaited.encode(), shown, re.DOTALL):
                assert time.monotonic() < deadline and select.select([ours], [], [], PATIENCE)[0], shown
                shown += os.read(ours, 65536)
            return shown.decode(errors="replace")

        with subprocess.Popen(["ollama", *arguments], cwd=self.folder, env=self.environment, **streams) as process:
            os.close(theirs)
            try:
                yield converse
            finally:
                process.kill()
                os.close(ours)


@pytest.fixture
def ollama(tmp_path, hub):
    desk = Desk(tmp_path)
    # `ollama run` cannot set a temperature, so the catalog makes the replies repeatable.
    (desk.home / "claw").mkdir()
    entry = "[[model]]\nname = 'small'\nsources = ['owner/small']\nsampling.temperature = 0\n"
    (desk.home / "claw/models.toml").write_text(entry)
    # The hub's timeout is longer than any wait here, so that only a hang-up can end a stalled download.
    desk.environment |= {"HF_ENDPOINT": hub.url, "HF_HUB_DOWNLOAD_TIMEOUT": str(10 * PATIENCE)}
    with desk.start("serve", "--port", "0") as server:
        try:
            yield Ollama(desk, re.search(r"(http://\S+)/v1", server.stdout.readline()).group(1))
        finally:
            server.terminate()
        assert server.wait() == 0


def test_run_pulls_a_missing_model_which_is_then_listed_shown_and_stopped(ollama):
    output = ollama("run", NAME, QUESTION[0]["content"], "--verbose", "--keepalive", "1h")
    assert "Paris" in output and "100%" in output and "eval rate" in output
    assert ollama.names("list") == [NAME]
    shown = ollama("show", NAME, "--verbose")
    assert re.search(r"quantization +Q8_0", shown) and re.search(r"completion\s+tools\s+insert", shown)
    window = re.search(r"num_ctx +(\d+)", shown).group(1)
    assert re.search(rf"{NAME} .* {window} .* from now", ollama("ps"))
    ollama("stop", NAME)
    assert ollama.names("ps") == []


def test_a_conversation_in_the_terminal(ollama):
    ollama("pull", NAME)
    with ollama.in_terminal("run", NAME) as converse:
        converse("", "Send a message")
        converse("/set parameter temperature 0\r", "Set parameter.*Send a message")
        converse(QUESTION[0]["content"] + "\r", "Paris.*Send a message")
        assert "llama" in converse("/show info\r", "Capabilities.*Send a message")


def test_a_copy_takes_no_space_and_outlives_its_source(ollama):
    ollama("pull", f"{NAME}:latest")
    ollama("cp", NAME, "mine")
    ollama("cp", "mine", "spare")
    assert [file.stat().st_nlink for file in ollama.models.glob("*/*.gguf")] == [3, 3, 3]
    ollama("run", NAME, "")
    assert ollama.names("ps") == [NAME]
    assert "Warning" not in ollama("rm", NAME, "spare:latest")
    assert (ollama.names("ps"), ollama.names("list")) == ([], ["mine"])
    assert "Paris" in ollama("run", "mine", QUESTION[0]["content"])


def test_a_pull_ends_with_its_client_and_the_next_one_resumes(ollama, hub):
    hub.stalls = True
    partial = ollama.models.parent / "downloads"
    with ollama.in_terminal("pull", NAME) as converse:
        while not any(file.stat().st_size for file in partial.glob("*/*.part")):
            converse("", "pulling")
    assert hub.was_hung_up_on.wait(PATIENCE)
    assert ollama.names("list") == []
    assert "success" in ollama("pull", NAME)
    assert hub.starts[0] == 0 and hub.starts[1] > 0
    assert ollama.names("list") == [NAME]


def test_what_cannot_be_done_is_explained(ollama, weights):
    (ollama.folder / "model.gguf").write_bytes(weights.content)
    (ollama.folder / "Modelfile").write_text("FROM ./model.gguf\n")
    for arguments, advice in [
        (["show", "nothing"], "not found"),
        (["stop", "nothing"], "couldn't find model"),
        (["rm", "nothing"], "not found"),
        (["cp", "nothing", "mine"], "not found"),
        (["run", "nothing", "Hi"], "claw list --all"),
        (["pull", "hf.co/owner/absent"], "the hub answered 404"),
        (["pull", str(ollama.folder)], "is a path"),
        (["create", "mine"], "claw import"),
        (["push", "me/mine"], "claw export"),
    ]:
        output = ollama(*arguments, status=1)
        assert advice in output and "Warning" not in output, arguments
    assert ollama.names("list") == []


def test_the_version_is_one_that_codex_accepts(ollama):
    version = re.search(r"ollama version is (\d+)\.(\d+)\.(\d+)", ollama("--version"))
    assert tuple(map(int, version.groups())) >= (0, 13, 4)
