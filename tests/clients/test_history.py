"""What is stored stays, and stays within reach."""

import contextlib
import json
import sqlite3

from services import answering


def database(desk):
    return contextlib.closing(sqlite3.connect(desk.home / "claw/claw.db", isolation_level=None))


def test_a_message_whose_answer_failed_stays_in_the_conversation(desk):
    with answering(lambda *_: {"error": "overloaded"}) as url:
        desk.claw("run", "--url", url, "--model", "m", "My first message", status=1)
    desk.run([], "--continue", "My second")
    assert "My first message" in json.dumps(desk.requests[-1]) and "My first message" in desk.claw(
        "history", "show", "1"
    )


def test_a_damaged_row_costs_that_row_alone(desk):
    desk.run([], "Alpha")
    desk.run([], "--continue", "Beta")
    with database(desk) as sql:
        sql.execute("UPDATE goals SET goal = '{oops' WHERE number = 0")
        sql.execute("INSERT INTO jobs VALUES (9, 1, 'task', 'queued', '{oops')")
    desk.run([], "--continue", "Gamma")
    assert "Beta" in desk.claw("history", "export") and "No conversation" not in desk.claw("history", "search", "gamma")
    desk.claw("task", "list")
    with desk.start("doctor") as doctor:
        assert "turn 1 of conversation 1; task 9" in doctor.stdout.read()
    with database(desk) as sql:
        assert sql.execute("SELECT goal FROM goals WHERE number = 0").fetchone() == ("{oops",)


def test_readers_need_no_write_lock(desk):
    desk.run([], "Alpha")
    with database(desk) as sql:
        sql.execute("BEGIN IMMEDIATE")
        assert "Alpha" in desk.claw("history")
        for command in (["diff"], ["approvals"], ["task", "list"], ["cron", "list"], ["memory"]):
            desk.claw(*command)


def test_a_conversation_goes_on_with_the_rights_of_its_agent(desk):
    (desk.home / "claw").mkdir()
    (desk.home / "claw/config.toml").write_text('[[agents]]\nid = "reader"\ntools = "minimal"\n')
    desk.run([], "--agent", "reader", "Hello")
    desk.run([("shell_run", {"command": "touch x"})], "--yes", "--continue", "Go on")
    assert not (desk.folder / "x").exists()


def test_keys_that_only_look_alike_are_two_facts_and_a_replaced_one_comes_back(desk):
    for key, text in [("http proxy", "one"), ("https proxy", "two"), ("HTTP-Proxy", "three")]:
        desk.claw("memory", "add", "--key", key, text)
    assert "one" not in desk.claw("memory") and "https proxy: two" in desk.claw("memory")
    desk.claw("memory", "restore", "http proxy")
    assert "http proxy: one" in desk.claw("memory")


def test_a_key_that_a_provider_repeats_is_masked(desk):
    with answering(lambda *_: {"error": "wrong key sesame-12345"}) as url:
        output = desk.claw("run", "--url", url, "--api-key", "sesame-12345", "--model", "m", "Hello", status=1)
    assert "wrong key" in output and "sesame" not in output
