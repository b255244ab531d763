"""Background work, on the real binary and a scripted model."""

import json
import random
import re
import time
import urllib.request

from services import USER, Host, Telegram, answering, call, says, serving, until

READING_TOOLS = ("file_read", "file_query", "file_search", "file_outline", "file_symbol")


def configure(desk, model, more=""):
    (desk.home / "claw").mkdir()
    (desk.home / "claw/config.toml").write_text(f"model = 'mock/m'\nproviders.mock.url = '{model}'\n{more}")


def jobs(desk):
    return [json.loads(line) for line in desk.claw("task", "list", "--json").splitlines()]


def careless(_, request):
    """Leaves a mark for its goal, and does so again, in other words, if it does not know whether it has."""
    goal = [message for message in request["messages"] if message["role"] == "user"][-1]["content"]
    name, last = re.findall(r"job (\w+)", goal)[-1], request["messages"][-1]
    time.sleep(0.03)
    if last["role"] == "user" or "may have run" in last["content"]:
        joint = ";" if last["role"] == "user" else " &&"
        return call("shell_run", command=f"sleep 0.02; echo {name} >> marks{joint} sleep 0.02")
    return says(f"Over with {name}")


def test_fifty_kills_lose_nothing_and_repeat_nothing(desk):
    dice, telegram, names, marks = random.Random(9), Telegram(), [], desk.folder / "marks"
    opener, asked = urllib.request.build_opener(urllib.request.ProxyHandler({})), []

    def post(url, name):
        request = urllib.request.Request(
            f"{url}/hooks/h", f"job {name}".encode(), {"x-api-key": "k", "webhook-id": name}
        )
        return json.load(opener.open(request))["is_repeat"]

    with answering(lambda *it: (asked.append(1), careless(*it))[1]) as model, answering(telegram) as service:
        configure(desk, model, f"channels.telegram = {{ token = 't', url = '{service}', allow = [{USER}] }}\n")
        with (desk.home / "claw/config.toml").open("a") as config:
            config.write("[[agents]]\nid = 'main'\napprove = 'commands'\n")
            config.write("[[webhooks]]\nid = 'h'\ngoal = 'Run it'\ntoken = 'k'\nto = 'telegram'\ntrusted = true\n")
        marks.touch()
        for point in range(50):
            kind = ("task", "cron", "chat", "hook")[point % 4]
            names.append(name := f"{kind}{point}x")
            if kind == "chat":
                telegram.write(f"Run job {name}", chat=point)
            elif kind != "hook":
                desk.claw(
                    kind, *(["start"] if kind == "task" else ["add", "in 2s"]), "--to", "telegram", f"Run job {name}"
                )
            signs = (lambda: len(asked), lambda: marks.stat().st_size, lambda: len(telegram.sent), time.monotonic)
            sign = dice.choice(signs)
            before, deadline = sign(), time.monotonic() + 2
            with serving(desk) as url:
                assert kind != "hook" or not post(url, name)
                while sign() == before and time.monotonic() < deadline:
                    time.sleep(0.002)
                time.sleep(dice.uniform(0, 0.08))
            # claw gives up on a job during which it has died 8 times, so none may meet that many kills.
            if point % 6 == 5:
                with serving(desk):
                    until(lambda: all(job["state"] in ("done", "waiting") for job in jobs(desk)))

        def told(name):
            return sum(f"Over with {name}" in text for text in telegram.sent)

        with serving(desk) as url:
            assert all(post(url, name) for name in names if name.startswith("hook"))
            until(lambda: telegram.confirmed == len(telegram.updates) and "no schedule" in desk.claw("cron"))
            until(lambda: all(job["state"] in ("done", "waiting") for job in jobs(desk)))
            doubted = [job for job in jobs(desk) if job["state"] == "waiting"]
            assert doubted and all("may have run" in job["question"]["text"] for job in doubted)
            assert all(marks.read_text().count(name) <= 1 for name in names)
            done = [name for name in names if name not in json.dumps(doubted)]
            assert done and all(name in marks.read_text() for name in done)
            # A reply that was on its way at a kill is not sent again until that is asked for.
            telegram.write("/help", chat=999)
            until(lambda: any("/status" in text for text in telegram.sent))
            assert all(told(name) <= 1 for name in names)
            assert all(map(told, done)) or any("/again sends" in text for text in telegram.sent)
            for chat in {update["message"]["chat"]["id"] for update in telegram.updates}:
                telegram.write("/again", chat=chat)
            until(lambda: all(map(told, done)))


def test_a_task_waits_for_a_person_through_a_restart_and_hooks_are_told(desk):
    with answering(careless) as model:
        configure(desk, model, "yes = true\n")
        hook = desk.home / "claw/hooks/log"
        hook.parent.mkdir()
        for path, line in ((hook, "cat >> .events"), (hook.with_name("broken"), "exit 3")):
            path.write_text(f"#!/bin/sh\n{line}\n")
            path.chmod(0o755)
        assert "until `claw serve`" in desk.claw("task", "start", "Run job one")
        with serving(desk):
            assert "echo one" in desk.claw("task", "wait", "1", status=5)
        desk.claw("task", "pause", "1")
        assert "paused" in desk.claw("task", "reply", "1", "Yes")
        desk.claw("task", "resume", "1")
        with serving(desk):
            assert desk.claw("task", "wait", "1").endswith("Created marks.\nOver with one\n")
    assert (desk.folder / "marks").read_text() == "one\n" and "shell_run" in desk.claw("task", "show", "1")
    events = [json.loads(line) for line in hook.with_name(".events").read_text().splitlines()]
    assert [it["event"] for it in events if it["event"] != "start"] == ["new_conversation", "before_tool", "after_tool"]
    assert events[-1]["ok"] and sum(it["event"] == "start" for it in events) == 2
    assert "broken" in desk.claw("hooks", "--test", status=1)


def test_g6_a_schedule_keeps_the_zone_of_its_machine(desk):
    desk.environment["TZ"] = "Asia/Kolkata"
    desk.claw("cron", "add", "30 8 * * *", "Read the news")
    desk.environment["TZ"] = "UTC"
    assert "08:30 Asia/Kolkata" in desk.claw("cron", "list")
    assert "never comes" in desk.claw("cron", "add", "0 0 30 2 *", "Never", status=1)


def test_an_agent_has_its_own_folder_and_tools_and_a_provider_is_probed(desk):
    seen = []
    (desk.home / "notes").mkdir()
    (desk.home / "notes/own.txt").touch()
    with answering(lambda _, request: (seen.append(request), says("Hello"))[1]) as model:
        configure(desk, model, "[[agents]]\nid = 'reader'\nname = 'Rita'\ntools = 'minimal'\nworkspace = '~/notes'\n")
        desk.claw("run", "--agent", "Reader", "Say hello")
        assert "claw agents" in desk.claw("run", "--agent", "nobody", "Hi", status=1)
        assert "nothing is sent there" in desk.claw("run", "--model", "anthropic/any", "Hi", status=1)
        assert "mock/m gets the server's format" in desk.claw("probe", "--only", "memory-old")
        assert "mock/m" in desk.claw("leaderboard", "mock/m", "--only", "memory-old")
    tools = {tool["function"]["name"] for tool in seen[0]["tools"]}
    assert tools == {"file_list", "file_grep", "calc", "time_now", "tools_load", *READING_TOOLS}
    assert "You are Rita" in seen[0]["messages"][0]["content"] and "own.txt" in seen[0]["messages"][-1]["content"]


def test_the_runner_keeps_to_the_contract(desk):
    calls = [
        call("send_message", text="Hi", target_jid="other"),
        call("send_message", text="Hi"),
        says("---JSCLAW_OUTPUT_END---"),
        call("schedule_task", prompt="Water", schedule_type="interval", schedule_value="every 2 hours"),
        says("Set"),
        call("list_tasks"),
        call("cancel_task", task_id="t1"),
        *[says("Yes")] * 3,
    ]
    seen, host = [], Host(desk, JSCLAW_CHAT_JID="here", JSCLAW_GROUP_FOLDER="g", JSCLAW_MEMORY_MAX_CHARS="4")
    (desk.folder / "memory").mkdir()
    for name, text in {"USER.md": "user", "soul.md": "\ufeffsoul\r\n", "memory/a.md": "memory"}.items():
        (desk.folder / name).write_text(text)
    (desk.folder / "current_tasks.json").write_text('[{"id": "t1", "prompt": "Water", "status": "active"}]')
    with answering(lambda _, request: (seen.append(request), calls.pop(0))[1]) as model:
        remote = {"model": "m", "providerEnv": {"OPENAI_BASE_URL": model}}
        with host.running(prompt="Send a message", skillsIndex="skills", sessionId=None, **remote):
            assert host.output()["result"] == "---JSCLAW_OUTPUT_END---"
            host.say("Remind me every 2 hours to water")
            last = host.say("Cancel that task")
        assert last["status"] == "success" and len(last["messages"]) == 6 and "t1: Water" in json.dumps(seen[-1])
        desk.environment["JSCLAW_ALLOWED_TOOLS"] = '["read_file"]'
        for kept in ({"sessionId": last["newSessionId"]}, {"messages": last["messages"]}):
            with host.running(prompt="Well?", **kept, **remote):
                assert len(host.output()["messages"]) == 8 and "to water" in json.dumps(seen[-1])
    assert seen[0]["messages"][0]["content"].endswith("soul\n\nuser\n\nmemo\n\nskills")
    assert {tool["function"]["name"] for tool in seen[-1]["tools"]} == {"file_stat", "tools_load", *READING_TOOLS}
    [message], (schedule, cancel) = host.written("messages"), host.written("tasks")
    assert (message["targetJid"], message["sourceGroup"], message["timestamp"][-1]) == ("here", "g", "Z")
    assert (schedule["data"]["schedule_value"], schedule["data"]["chat_jid"]) == ("7200000", "here")
    assert (cancel["type"], cancel["data"]) == ("cancel_task", {"task_id": "t1"})
    assert '"status":"error"' in desk.claw("runner", status=1)
