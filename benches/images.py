"""Times the first token about a new image, on `claw serve` and on llama-server, with the same files and threads.

Usage: images.py LLAMA_SERVER IMAGE..., with smolvlm:256m pulled in CLAW_HOME. docs/performance.md has the figures.
The two take turns to go first. The first image only warms them up.
"""

import base64
import json
import mimetypes
import os
import socket
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CLAW = os.path.abspath(os.environ.get("CLAW", Path(__file__).parents[1] / "target" / "release" / "claw"))
MODEL = "smolvlm:256m"
THREADS = str(len(os.sched_getaffinity(0)))


@contextmanager
def serving(*command: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = (*command, "--port", str(port), "--threads", THREADS)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def first_token(url: str, image: Path) -> tuple[float, int]:
    """Returns the seconds until a reply of one token, and the number of tokens in its prompt."""
    data = f"data:{mimetypes.guess_type(image)[0]};base64,{base64.b64encode(image.read_bytes()).decode()}"
    content = [{"type": "image_url", "image_url": {"url": data}}, {"type": "text", "text": "What is this?"}]
    body = json.dumps({"model": MODEL, "max_tokens": 1, "messages": [{"role": "user", "content": content}]})
    request = urllib.request.Request(f"{url}/v1/chat/completions", body.encode(), {"content-type": "application/json"})
    start = time.perf_counter()
    with urllib.request.urlopen(request) as response:
        return time.perf_counter() - start, json.load(response)["usage"]["prompt_tokens"]


def main(llama_server: str, *images: str) -> None:
    weights = Path(subprocess.check_output([CLAW, "show", MODEL, "--path"], text=True).strip())
    files = ["--model", str(weights), "--mmproj", str(weights.with_name("mmproj.gguf"))]
    ratios = []
    with serving(CLAW, "serve", "--model", MODEL) as own, serving(llama_server, *files) as peer:
        for number, image in enumerate(map(Path, images)):
            results = {url: first_token(url, image) for url in ([own, peer] if number % 2 else [peer, own])}
            (ours, tokens), (theirs, their_tokens) = results[own], results[peer]
            print(f"{image.name}: {ours:.2f} s, {tokens} tokens; llama-server {theirs:.2f} s, {their_tokens} tokens")
            ratios.append(theirs / ours)
    print(f"claw is {statistics.median(ratios[1:]):.2f} times as fast")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 3 else sys.exit(__doc__)
