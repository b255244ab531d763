"""What a pause, a narrowed agent, pruning and unpairing do to work in the background."""

import contextlib
import itertools
import re
import sqlite3
import threading
import time
import urllib.request

from services import Telegram, answering, call, says, serving, until


@contextlib.contextmanager
def provider(desk, reply, settings=""):
    """Sets up the home with a model on a server that answers with `reply()`."""
    with answering(lambda *_: reply()) as url:

        def configure(settings):
            (desk.home / "claw").mkdir(exist_ok=True)
            (desk.home / "claw/config.toml").write_text(
                f'model = "far/big"\nproviders.far.url = "{url}/v1"\n{settings}'
            )

        configure(settings)
        yield configure


def agent_in(folder):
    return f'[[agents]]\nid = "main"\napprove = "commands"\nworkspace = "{folder}"'


def test_a_paused_task_starts_no_further_command(desk):
    is_asked, may_reply = threading.Event(), threading.Event()

    def reply():
        is_asked.set()
        may_reply.wait(30)
        return says("Over.") if (desk.folder / "ran").exists() else call("shell_run", command="touch ran")

    with provider(desk, reply, agent_in(desk.folder)), serving(desk):
        desk.claw("task", "start", "Do it")
        assert is_asked.wait(30)
        desk.claw("task", "pause", "1")
        may_reply.set()
        time.sleep(1)
        assert not (desk.folder / "ran").exists()
        desk.claw("task", "resume", "1")
        until((desk.folder / "ran").exists)


def test_a_schedule_follows_its_agent_into_a_narrower_workspace(desk):
    inner = desk.folder / "inner"
    inner.mkdir()

    def reply():
        return says("Over.") if any(desk.folder.rglob("ran")) else call("shell_run", command="touch ran")

    with provider(desk, reply, agent_in(desk.folder)) as configure:
        desk.claw("cron", "add", "every 2h", "Do it")
        configure(agent_in(inner))
        with serving(desk):
            desk.claw("cron", "run", "1")
            until(lambda: any(desk.folder.rglob("ran")))
    assert list(desk.folder.rglob("ran")) == [inner / "ran"]


def test_pruning_keeps_a_scheduled_run_that_a_person_has_continued(desk):
    with provider(desk, lambda: says("Over.")), serving(desk):
        desk.claw("cron", "add", "every 2h", "Do it")
        with contextlib.closing(sqlite3.connect(desk.home / "claw/claw.db", isolation_level=None)) as database:

            def run():
                latest = "SELECT max(id) FROM jobs WHERE state = 'done'"
                before = database.execute(latest).fetchall()
                desk.claw("cron", "run", "1")
                until(lambda: database.execute(latest).fetchall() != before)

            run()
            desk.claw("run", "--resume", "1", "Tell me more")
            empty = "INSERT INTO conversations (folder, updated, revision, cuts) VALUES ('', 0, 0, '{}')"
            for _ in range(55):
                copy = database.execute(empty).lastrowid
                database.execute("INSERT INTO jobs SELECT NULL, ?, kind, state, job FROM jobs WHERE id = 1", [copy])
            run()
            kept = [id for (id,) in database.execute("SELECT id FROM conversations")]
    assert 1 in kept
    assert 2 not in kept


def test_a_webhooks_results_go_to_nobody_once_their_reader_is_unpaired(desk):
    telegram, sent, numbers = Telegram(), [], itertools.count(1)

    def service(path, body):
        if path.endswith("sendMessage"):
            sent.append((str(body["chat_id"]), body["text"]))
        return telegram(path, body)

    def pair(user):
        code = re.search(r"[0-9A-F]{5}-[0-9A-F]{5}", desk.claw("channel", "pair"))[0]
        message = {"from": {"id": user}, "chat": {"id": user, "type": "private"}, "text": code}
        telegram.updates.append({"update_id": len(telegram.updates), "message": message})
        until(lambda: any(chat == str(user) for chat, _ in sent))

    def trigger(server):
        request = urllib.request.Request(f"{server}/hooks/news", b"A body", {"x-api-key": "key"})
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
        desk.claw("task", "wait", str(next(numbers)))

    with answering(service) as url:
        settings = f"channels.telegram = {{ token = 't', url = '{url}' }}\n"
        settings += "[[webhooks]]\nid = 'news'\ngoal = 'Report'\ntoken = 'key'\nto = 'telegram'"
        with provider(desk, lambda: says("The result."), settings), serving(desk) as server:
            pair(1)
            pair(2)
            trigger(server)
            until(lambda: any("The result." in text for _, text in sent))
            desk.claw("channel", "unpair", "telegram", "1")
            trigger(server)
            time.sleep(1)
    assert [chat for chat, text in sent if "The result." in text] == ["1"]
