"""Times a command's two snapshots in a tree of 50,000 files, through `claw mcp`. docs/performance.md has the figures."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

CLAW = os.path.abspath(os.environ.get("CLAW", Path(__file__).parents[1] / "target" / "release" / "claw"))
REPEATS = 5


def seconds_for(command: str, folder: Path, home: Path) -> float:
    """In a new process, so that nothing is known from an earlier call."""
    environment = {**os.environ, "CLAW_HOME": str(home)}
    pipe = subprocess.PIPE
    with subprocess.Popen([CLAW, "mcp"], cwd=folder, env=environment, stdin=pipe, stdout=pipe, text=True) as claw:

        def ask(method: str, params: dict[str, Any]) -> Any:
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=claw.stdin, flush=True
            )
            return json.loads(next(claw.stdout or sys.exit("claw has no output")))["result"]

        client = {"name": "bench", "version": "1"}
        ask("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=claw.stdin)
        started = time.monotonic()
        result = ask("tools/call", {"name": "shell_run", "arguments": {"command": command}})
        if result.get("isError"):
            sys.exit(result["content"][0]["text"])
        return time.monotonic() - started


def main() -> None:
    for count in (0, 5_000, 50_000):
        with tempfile.TemporaryDirectory() as scratch:
            folder, home = Path(scratch, "work"), Path(scratch, "home")
            folder.mkdir()
            for number in range(count):
                path = folder / str(number // 2500) / str(number // 50) / f"{number}.txt"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(f"file {number}\n" * 100)
            first = seconds_for("true", folder, home)
            later = statistics.median(seconds_for("date +%N > changed", folder, home) for _ in range(REPEATS))
            print(f"{count} files: the first command takes {first:.2f} s, and a later one {later:.2f} s")


if __name__ == "__main__":
    main()
