"""Scores `claw run` on public tables and passages, and on bugs and changes in real libraries.

Each task gets a fresh folder and a fresh process. docs/evals.md has the method.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import tomllib
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PRACTICE = ROOT.parent / "shared" / "practice"
SDISTS = ROOT / "target" / "sdists"
NUMBER_WORDS = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
]
TIME_LIMIT = 900


@dataclass
class Task:
    name: str
    goal: str
    folder: Path
    is_right: Callable[[str], bool]
    expected: str = ""


def read_lines(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (PRACTICE / name).read_text(encoding="utf-8").split("\n") if line]


def half(rows: list[dict[str, Any]], name: str) -> list[dict[str, Any]]:
    return rows[: len(rows) // 2] if name == "practice" else rows[len(rows) // 2 :]


def normalized(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold()
    text = re.sub(r"(?<=\d),(?=\d{3})|\.0+\b", "", text)
    words = re.findall(r"\d+(?:\.\d+)?|[^\W\d_]+", text)
    return " ".join(str(NUMBER_WORDS.index(word)) if word in NUMBER_WORDS else word for word in words)


def has_words(answer: str, expected: str) -> bool:
    """Whether the answer has each expected item. claw's footnote does not count, and nor does a table of many rows."""
    said = normalized(answer.split("\n\n(")[0])
    items = [normalized(item) for item in expected.split("|")]
    patterns = [rf"(?<![\d.]){re.escape(item)}(?![\d]|\.\d)".replace(r"\ ", " ?") for item in items]
    return "| --- |" not in answer and all(re.search(pattern, said) for pattern in patterns)


def question(row: dict[str, Any], folder: Path) -> Task:
    return Task(row["id"], row["question"], folder, lambda answer: has_words(answer, row["answer"]), row["answer"])


def tables(part: str, scratch: Path) -> Iterator[Task]:
    for row in half(read_lines("tables.jsonl"), part):
        folder = scratch / row["id"]
        folder.mkdir()
        (folder / "table.csv").write_text(row["csv"], encoding="utf-8")
        yield question(row, folder)


def passages(part: str, scratch: Path) -> Iterator[Task]:
    for file in read_lines("passage-files.jsonl"):
        path = scratch / file["language"] / file["path"]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(file["text"], encoding="utf-8")
    for row in half(read_lines("passage-questions.jsonl"), part):
        yield question(row, scratch / row["language"])


def unpacked(library: str, folder: Path) -> Path:
    version = next(entry["version"] for entry in code_tasks()["library"] if entry["name"] == library)
    archive = SDISTS / f"{library}-{version}.tar.gz"
    if not archive.exists():
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary", library]
        subprocess.run([*download, "-d", SDISTS, f"{library}=={version}"], check=True)
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    return next(folder.iterdir())


def code_tasks() -> dict[str, Any]:
    return tomllib.loads((ROOT / "evals" / "code.toml").read_text(encoding="utf-8"))


def passes(folder: Path, *arguments: str) -> bool:
    command = [sys.executable, "-B", *arguments]
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, timeout=60, check=False).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def test_files(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*.py") if "test" in str(path.relative_to(folder))}


def bug(entry: dict[str, Any], scratch: Path) -> Task:
    folder = unpacked(entry["library"], scratch / entry["name"])
    path = folder / entry["path"]
    lines = path.read_text(encoding="utf-8").split("\n")
    lines[entry["line"] - 1] = lines[entry["line"] - 1].replace(entry["right"], entry["wrong"], 1)
    path.write_text("\n".join(lines), encoding="utf-8")
    before = test_files(folder)
    return Task(
        entry["name"],
        "the tests fail",
        folder,
        lambda _: test_files(folder) == before and passes(folder, "-m", "pytest", "-q"),
        f"{entry['path']}:{entry['line']}",
    )


def change(entry: dict[str, Any], scratch: Path) -> Task:
    folder = unpacked(entry["library"], scratch / entry["name"])
    return Task(entry["name"], entry["goal"], folder, lambda _: passes(folder, "-c", entry["check"]))


def bugs(part: str, scratch: Path) -> Iterator[Task]:
    return (bug(entry, scratch) for entry in code_tasks()["bug"] if entry["set"] == part)


def changes(part: str, scratch: Path) -> Iterator[Task]:
    return (change(entry, scratch) for entry in code_tasks()["change"] if entry["set"] == part)


def run(task: Task, claw: str, model: str) -> dict[str, Any]:
    started = time.monotonic()
    command = [claw, "-v", "run", "--model", model, "--seed", "1", "--yes", "--json", task.goal]
    try:
        done = subprocess.run(
            command, cwd=task.folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIME_LIMIT, check=False
        )
        status, output, log = done.returncode, done.stdout, done.stderr
    except subprocess.TimeoutExpired as expired:
        status, output, log = -1, expired.stdout or b"", b""
    seconds = time.monotonic() - started
    events = [json.loads(line) for line in output.splitlines()]
    end = events[-1] if events and events[-1]["type"] == "end" else {}
    usage = [event for event in events if event["type"] == "usage"]
    return {
        "task": task.name,
        "passed": status == 0 and task.is_right(end.get("answer", "")),
        "status": status,
        "changed_files": bool(end.get("changes")),
        "seconds": round(seconds),
        "new_tokens": sum(event["prompt_tokens"] - event["cached_tokens"] for event in usage),
        "goal": task.goal,
        "expected": task.expected,
        "replies": re.findall(r"plain reply: (.*)", log.decode(errors="replace")),
        "events": [event for event in events if event["type"] in ("call", "note", "diff", "result", "usage", "end")],
    }


def main() -> None:
    kinds = {kind.__name__: kind for kind in (tables, passages, bugs, changes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("half", choices=["practice", "unseen"], help="tune on practice, and read nothing of unseen")
    parser.add_argument("--skip", type=int, default=0, help="leave out this many tasks at the start")
    parser.add_argument("--count", type=int, default=1000, help="run at most this many")
    parser.add_argument("--model", default="smollm3:3b")
    options = parser.parse_args()
    claw = shutil.which(os.environ.get("CLAW", ROOT / "target" / "debug" / "claw")) or sys.exit("build claw first")
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        tasks = list(kinds[options.kind](options.half, Path(scratch)))
        for task in tasks[options.skip :][: options.count]:
            results.append(run(task, os.path.abspath(claw), options.model))
            print(json.dumps(results[-1], ensure_ascii=False), flush=True)
    changing = [result for result in results if result["changed_files"]]
    print(
        f"{sum(result['passed'] for result in results)} of {len(results)} passed.",
        f"Of {len(changing)} that changed files, {sum(not it['passed'] and it['status'] == 0 for it in changing)}",
        f"were false successes. The median is {statistics.median(it['seconds'] for it in results)} s",
        f"and {statistics.median(it['new_tokens'] for it in results)} new tokens.",
        file=sys.stderr,
    )


if __name__ == "__main__":
    main()
