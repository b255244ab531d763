"""Ordinary work inside the sandbox."""

import os
import shutil
import sys
from pathlib import Path

import pytest

POOL = """
import multiprocessing, pty, socket
def test_pool():
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
    with multiprocessing.Manager() as manager:
        assert manager.list([1])[0] == 1
def test_own_server_and_terminal():
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
    assert pty.openpty()
"""
GIT = "git -c user.name=Ann -c user.email=ann@example.org -c core.editor=vim"
WORK = {
    "python3": ({}, "python3 -m venv --without-pip env && source env/bin/activate && python -c 'import json'"),
    "pytest": ({"test_pool.py": POOL}, "pytest -q"),
    "cargo": ({}, "cargo new -q hello && cd hello && cargo run -q --offline"),
    "npm": ({"package.json": '{"scripts": {"test": "node -e 1"}}'}, "npm install --offline && npm test"),
    "make": ({"Makefile": "a: a.c\n\tcc -o a a.c\n", "a.c": "int main(){}"}, "make && ./a"),
    "git": (
        {"a": "1"},
        f"git init -q && git add a && {GIT} commit -qm one && {GIT} commit --allow-empty -em two && git log",
    ),
}


@pytest.mark.parametrize("program", WORK)
def test_ordinary_work_succeeds(desk, program):
    desk.environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    desk.environment["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    if not shutil.which(program, path=desk.environment["PATH"]):
        pytest.skip(f"{program} is not installed")
    files, command = WORK[program]
    for name, text in files.items():
        (desk.folder / name).write_text(text)
    desk.run([("shell_run", {"command": command})], "--yes", "Do the work")
    assert desk.last_told().endswith("(exit status 0)"), desk.last_told()
