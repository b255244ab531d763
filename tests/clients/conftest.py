"""The real server and real models. CLAW names the binary; smollm2:135m is asked for form, never for sense."""

import contextlib
import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from scripted import CLAW, Desk

ENVIRONMENT = {**os.environ, "CLAW_HOME": str(Path.home() / ".cache/claw-tests"), "CLAW_API_KEY": "key-for-tests"}
MODEL = "smollm2:135m"
EMBEDDER = "all-minilm"
WEATHER = {
    "name": "get_weather",
    "description": "Get the weather in a city.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string", "enum": ["Oslo", "Lima"]}},
        "required": ["city"],
    },
}
# The model has to end its answer by a wide margin, since CPUs round differently. After the plain question it is a near-tie.
QUESTION = [{"role": "user", "content": "Name the capital of France in one word."}]


@contextlib.contextmanager
def serving(*flags):
    for model in (MODEL, EMBEDDER):
        subprocess.run([CLAW, "pull", model], env=ENVIRONMENT, check=True)
    command = [CLAW, "serve", "--port", "0", "--model", MODEL, "--ctx", "2048", *flags]
    with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"(http://\S+)/v1", process.stderr.readline()).group(1)
            yield SimpleNamespace(url=url, key=ENVIRONMENT["CLAW_API_KEY"], pid=process.pid)
        finally:
            process.terminate()
        assert process.wait() == 0


@pytest.fixture(scope="session")
def server():
    with serving() as running:
        yield running


def weights_that_fill_gaps():
    """Returns MODEL's GGUF file with three unused tokens renamed to those for fill-in-the-middle."""
    subprocess.run([CLAW, "pull", MODEL], env=ENVIRONMENT, check=True)
    weights = next(Path(ENVIRONMENT["CLAW_HOME"], "models", MODEL.replace(":", "@")).glob("*.gguf")).read_bytes()
    for old, new in [(b"<reponame>", b"<|prefix|>"), (b"<filename>", b"<|suffix|>"), (b"<gh_stars>", b"<|middle|>")]:
        weights = weights.replace(old, new, 1)
    return weights


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)
