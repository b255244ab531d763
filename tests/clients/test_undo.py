"""Random file calls, commands, edits by hand, undos and redos, from two processes, with kills and failing writes."""

import contextlib
import json
import random
import resource
import shutil
import signal
import subprocess
import time

import pytest
from services import until

PATHS = ["a", "b", ".env", "d/c", "d/e/f"]
STEPS = 40


class Writer:
    """A `claw mcp` process."""

    def __init__(self, desk):
        self.process = desk.start("mcp", stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, preexec_fn=room_for(None))
        client = {"name": "test", "version": "1"}
        self.send("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        self.process.stdout.readline()
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=self.process.stdin)

    def send(self, method, params):
        message = {"jsonrpc": "2.0", "id": time.time_ns() % 10**9, "method": method, "params": params}
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def start(self, name, **arguments):
        self.send("tools/call", {"name": name, "arguments": arguments})

    def is_acknowledged(self):
        return not json.loads(self.process.stdout.readline())["result"].get("isError")

    def kill(self):
        # A request may still be in the buffer, and closing the pipe tries to send it.
        with contextlib.suppress(BrokenPipeError), self.process:
            self.process.kill()


def room_for(size):
    """Past this size, each write to a file fails, as on a full disk."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        if size:
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    return limit


class World:
    def __init__(self, desk, seed):
        self.desk, self.random = desk, random.Random(seed)
        self.writers = [Writer(desk), Writer(desk)]
        # Each turn's id, with the states that undo and redo lead from and to.
        self.standing, self.undone = {}, {}
        for path in PATHS:
            self.put(path)

    def put(self, path):
        (self.desk.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.desk.folder / path).write_text(f"{self.random.random()}\n" * self.random.choice([1, 20_000]))

    def files(self):
        def state(path):
            return path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns

        paths = [path for path in self.desk.folder.rglob("*") if path.is_file() and not path.name.startswith(".claw-")]
        return {str(path.relative_to(self.desk.folder)): state(path) for path in paths}

    def any_call(self):
        path, other, text = self.random.choice(PATHS), self.random.choice(PATHS), str(self.random.random())
        commands = [f"rm {path}", "rm -rf d", f"mv {path} {other}", f"echo {text} >> {path}", f"chmod 600 {path}"]
        calls = [("shell_run", {"command": command}) for command in commands]
        calls += [(name, {"path": path, "content": text}) for name in ("file_write", "file_append")]
        calls += [(name, {"path": path, "to": other}) for name in ("file_move", "file_copy")]
        return self.random.choice([*calls, ("file_delete", {"path": path})])

    @contextlib.contextmanager
    def one_turn(self):
        before = self.files()
        yield
        after = self.files()
        ids = {int(line.split()[0]) for line in self.desk.claw("undo", "--list").splitlines()[1:]}
        new = ids - {*self.standing, *self.undone}
        assert len(new) == 1 or (not new and before == after), "what has changed is on the record, as one turn"
        changed = [path for path in {*before, *after} if before.get(path) != after.get(path)]
        for turn in new:
            self.standing[turn] = [{path: files.get(path) for path in changed} for files in (after, before)]

    def call(self):
        writer, (name, arguments) = self.random.choice(self.writers), self.any_call()
        with self.one_turn():
            writer.start(name, **arguments)
            writer.is_acknowledged()

    def call_on_a_full_disk(self):
        writer, (name, arguments) = self.random.choice(self.writers), self.any_call()
        if name == "shell_run":
            name, arguments = "shell_run", {"command": f"rm {self.random.choice(PATHS)}"}
        with self.one_turn():
            size = self.random.choice([1, 100_000, 1_000_000])
            resource.prlimit(writer.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
            writer.start(name, **arguments)
            writer.is_acknowledged()
            resource.prlimit(writer.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    def killed_call(self):
        writer, (name, arguments) = self.writers.pop(self.random.randrange(2)), self.any_call()
        if name == "shell_run":
            arguments["command"] += "; sleep 60"
        with self.one_turn():
            writer.start(name, **arguments)
            time.sleep(self.random.choice([0.002, 0.01, 0.03, 0.2]))
            writer.kill()
            time.sleep(0.2)
        self.writers.append(Writer(self.desk))

    def edit_by_hand(self):
        self.put(self.random.choice(PATHS))

    def restore(self, verb, turn, turns, others):
        before, (source, target) = self.files(), turns[turn]
        is_done = False
        if self.random.random() < 0.3:
            with self.desk.start(verb, str(turn), preexec_fn=room_for(100_000)) as process:
                is_done = process.wait() == 0
        if not is_done:
            with self.desk.start(verb, str(turn)) as process:
                output, is_done = process.stdout.read(), process.wait() == 0
        if is_done:
            others[turn] = turns.pop(turn)[::-1]
            expected = {path: state for path, state in {**before, **target}.items() if state}
            assert {path: state[:2] for path, state in self.files().items()} == {p: s[:2] for p, s in expected.items()}
            assert all(self.files().get(path) == target[path] for path in target if before.get(path) == source[path])
        else:
            assert any(before.get(path) != state for path, state in source.items()), output
            assert self.files() == before

    def undo(self):
        if self.standing:
            turn = self.random.choice(list(self.standing)[-3:])
            self.restore("undo", turn, self.standing, self.undone)

    def redo(self):
        if self.undone:
            self.restore("redo", self.random.choice(list(self.undone)[-2:]), self.undone, self.standing)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it limits a running process")
@pytest.mark.parametrize("seed", range(4))
def test_every_change_can_be_undone_to_the_byte_and_no_other_byte_moves(desk, seed):
    world = World(desk, seed)
    steps = [world.call] * 3 + [world.undo] * 3
    steps += [world.redo, world.edit_by_hand, world.killed_call, world.call_on_a_full_disk]
    try:
        for _ in range(STEPS):
            world.random.choice(steps)()
        assert world.standing or world.undone
    finally:
        for writer in world.writers:
            writer.kill()


def test_of_edits_that_come_at_once_each_is_kept_or_refused(desk):
    lines = [f"line {number:02}" for number in range(32)]
    (desk.folder / "list").write_text("\n".join(lines))
    writers, acknowledged = [Writer(desk) for _ in range(4)], []
    for start in range(0, len(lines), 4):
        for writer, line in zip(writers, lines[start:], strict=False):
            writer.start("file_edit", path="list", find=line, replace=line.upper())
        acknowledged += [
            line.upper() for writer, line in zip(writers, lines[start:], strict=False) if writer.is_acknowledged()
        ]
    for writer in writers:
        writer.kill()
    assert len(acknowledged) >= 8
    assert [line for line in (desk.folder / "list").read_text().split("\n") if line.isupper()] == acknowledged


def test_a_command_ends_with_claw_and_what_is_edited_afterwards_is_not_its_doing(desk):
    (desk.folder / "thesis").write_text("years of work")
    beat, writer = desk.folder / "beat", Writer(desk)
    writer.start("shell_run", command="rm thesis; setsid sh -c 'while :; do echo >> beat; sleep 0.01; done' & sleep 60")
    until(beat.exists)
    writer.kill()
    time.sleep(0.5)
    size = beat.stat().st_size
    (desk.folder / "mine").write_text("later")
    time.sleep(0.2)
    assert beat.stat().st_size == size
    desk.claw("undo")
    assert sorted(path.name for path in desk.folder.iterdir()) == ["mine", "thesis"]


def test_a_history_that_a_killed_command_deleted_is_put_back(desk):
    subprocess.run(["git", "init", "-q"], cwd=desk.folder, check=True)
    writer = Writer(desk)
    writer.start("shell_run", command="rm -rf .git; touch done; sleep 60")
    until((desk.folder / "done").exists)
    writer.kill()
    time.sleep(0.3)
    desk.claw("diff")
    assert (desk.folder / ".git/HEAD").exists()


def test_what_an_executor_changes_is_undone(desk):
    (desk.folder / "thesis").write_text("years of work")
    (desk.folder / "PROJECT_PLAN.md").write_text("- [ ] Tidy up\n")
    executor = ["--executor", f"{shutil.which('rm')} thesis", "--check", "test ! -e thesis", "--max-tasks", "1"]
    with desk.model([]) as flags, desk.start("project", *flags, "--yes", "--no-mcp", *executor) as process:
        process.communicate()
    assert "-years of work" in desk.claw("diff")
    desk.claw("undo")
    assert (desk.folder / "thesis").read_text() == "years of work"
