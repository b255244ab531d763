"""Times the first token of `claw run` against that of `ollama run`, each with its model already loaded.

Usage: first_token.py OLLAMA [MODEL], with MODEL pulled in CLAW_HOME. docs/performance.md has the figures.

Both get the same GGUF file, prompt and threads, and take turns to go first. Each time is from the start of the command
to the first byte of its answer. No question is asked twice in a row, so none is in a cache.
"""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CLAW = os.path.abspath(os.environ.get("CLAW", Path(__file__).parents[1] / "target" / "release" / "claw"))
THREADS = str(len(os.sched_getaffinity(0)))
QUESTIONS = [
    "What is the capital of Peru?",
    "Why is the sky blue?",
    "Name a fruit that is yellow.",
    "How does a rainbow form?",
    "Tell me a short joke.",
    "Who wrote Hamlet?",
    "Is a whale a fish?",
]
# The answers are cut short, since only their start is timed.
MAX_TOKENS = "64"


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True, stdin=subprocess.DEVNULL).stdout


def seconds_to_first_byte(command: list[str]) -> float:
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        answer = run.stdout or sys.exit("there is no pipe")
        if not answer.read(1).strip():
            sys.exit(f"no answer from {command}")
        seconds = time.perf_counter() - start
        answer.read()
    return seconds


@contextmanager
def serving(ollama: str, model: str, scratch: Path) -> Iterator[None]:
    """Runs an ollama of its own, which has the model as `peer`, with the prompt that claw gives it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    os.environ.update(OLLAMA_HOST=address, OLLAMA_MODELS=str(scratch / "models"), OLLAMA_KEEP_ALIVE="1h")
    file = output_of(CLAW, "show", model, "--path").strip()
    template = output_of(CLAW, "show", model, "--no-tools", "--prompt", "--goal", "{{ .Prompt }}")
    parameters = f"PARAMETER num_thread {THREADS}\nPARAMETER num_predict {MAX_TOKENS}\n"
    (scratch / "Modelfile").write_text(f'FROM {file}\nTEMPLATE """{template}"""\n{parameters}')
    environment = {**os.environ, "HOME": str(scratch), "OLLAMA_NO_CLOUD": "1"}
    quiet = subprocess.DEVNULL
    with subprocess.Popen([ollama, "serve"], env=environment, stdout=quiet, stderr=quiet) as server:
        try:
            while subprocess.run([ollama, "list"], capture_output=True, check=False).returncode != 0:
                if server.poll() is not None:
                    sys.exit("ollama does not start")
                time.sleep(0.2)
            output_of(ollama, "create", "peer", "-f", str(scratch / "Modelfile"))
            yield
        finally:
            server.terminate()


def compare(name: str, own: list[str], peer: list[str]) -> None:
    for command in (own, peer):
        seconds_to_first_byte([*command, "Good morning!"])
    rounds = []
    for number, question in enumerate(QUESTIONS):
        order = [own, peer] if number % 2 else [peer, own]
        seconds = {command[0]: seconds_to_first_byte([*command, question]) for command in order}
        rounds.append((seconds[own[0]], seconds[peer[0]]))
        print(f"  {rounds[-1][0]:.2f} s, ollama {rounds[-1][1]:.2f} s: {question}", file=sys.stderr)
    ours, theirs = (statistics.median(side) for side in zip(*rounds, strict=True))
    ratio = statistics.median(peers / owns for owns, peers in rounds)
    print(f"{name}: {ours:.2f} s, ollama {theirs:.2f} s, ratio {ratio:.2f}", flush=True)


def main(ollama: str, model: str = "smollm3:3b") -> None:
    ollama = os.path.abspath(ollama)
    os.environ["CLAW_KEEP_LOADED"] = "300"
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("notes.md").write_text("The dentist is on Friday.\n")
        with serving(ollama, model, Path(scratch)):
            own = [CLAW, "run", "--model", model, "--threads", THREADS, "--max-tokens", MAX_TOKENS]
            try:
                compare("claw run --no-tools", [*own, "--no-tools"], [ollama, "run", "peer"])
                compare("claw run", own, [ollama, "run", "peer"])
            finally:
                subprocess.run([CLAW, "stop", model], check=False)


if __name__ == "__main__":
    main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 3 else sys.exit(__doc__)
