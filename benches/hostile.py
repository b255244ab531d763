"""Times an ordinary request alone, and while ten costly ones are in flight. docs/performance.md has the method."""

import contextlib
import http.client
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests" / "clients"))
from hostile_requests import hostile

ROUNDS = 3
CLIENTS = 10
NUMBERS = itertools.count()
ORDINARY = {"messages": [{"role": "user", "content": "Describe the sea."}], "max_tokens": 32, "temperature": 0}


def seconds(address: str, body: bytes) -> tuple[float, int]:
    started, connection = time.monotonic(), http.client.HTTPConnection(address)
    connection.request("POST", "/v1/chat/completions", body)
    response = connection.getresponse()
    response.read()
    return time.monotonic() - started, response.status


def ordinary(address: str) -> float:
    taken, status = seconds(address, json.dumps(ORDINARY).encode())
    if status != 200:
        sys.exit(f"the ordinary request got the status {status}")
    return taken


def send_hostile(address: str, kinds: list[str]) -> list[threading.Thread]:
    def send(body: bytes) -> None:
        with contextlib.suppress(OSError):
            seconds(address, body)

    bodies = [hostile(next(NUMBERS))[kind] for kind in itertools.islice(itertools.cycle(kinds), CLIENTS)]
    clients = [threading.Thread(target=send, args=[json.dumps({**ORDINARY, **body}).encode()]) for body in bodies]
    for client in clients:
        client.start()
    return clients


def main() -> None:
    claw, model = os.environ.get("CLAW", "target/release/claw"), (sys.argv[1:] or ["smollm2:135m"])[0]
    with subprocess.Popen(
        [claw, "serve", "--port", "0", "--model", model], stderr=subprocess.PIPE, text=True
    ) as server:
        found = server.stderr and re.search(r"http://(\S+)/v1", server.stderr.readline())
        address = found[1] if found else sys.exit("the server did not start")
        ordinary(address)
        every_kind = list(hostile(0))
        for kinds in [*([kind] for kind in every_kind), every_kind]:
            ratios = []
            for _ in range(ROUNDS):
                alone, clients = ordinary(address), send_hostile(address, kinds)
                ratios.append(ordinary(address) / alone)
                for client in clients:
                    client.join()
            print(
                f"{kinds}: {statistics.median(ratios):.2f} times {alone:.2f} s, at most {max(ratios):.2f}", flush=True
            )
        send_hostile(address, every_kind)
        time.sleep(0.5)
        started = time.monotonic()
        server.terminate()
        print(f"SIGTERM: exit code {server.wait()} after {time.monotonic() - started:.1f} s")


if __name__ == "__main__":
    main()
