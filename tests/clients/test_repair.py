"""The server's log, repairs from a chat, and the terminals and history of a conversation that the server holds."""

import subprocess

from scripted import CLAW
from services import USER, Telegram, answering, call, says, serving, until


def configure(desk, model, telegram):
    (desk.home / "claw/hooks").mkdir(parents=True)
    (desk.home / "claw/config.toml").write_text(
        f'model = "far/big"\nproviders.far.url = "{model}/v1"\n'
        f'channels.telegram = {{ token = "t", url = "{telegram}", allow = [{USER}] }}\n'
        f'[[agents]]\nid = "main"\napprove = "commands"\nworkspace = "{desk.folder}"'
    )


def say(telegram, text, *chat):
    count = len(telegram.sent)
    telegram.write(text, *chat)
    return until(lambda: telegram.sent[count:])[0]


def test_a_failing_hook_is_logged_and_its_repair_is_decided_in_the_owners_chat(desk):
    telegram, hook = Telegram(), desk.home / "claw/hooks/greet"
    replies = iter([says("ehco is a typo."), says("```\n#!/bin/sh\necho ready\n```")])
    with answering(lambda *_: next(replies)) as model, answering(telegram) as url:
        configure(desk, model, url)
        hook.write_text("#!/bin/sh\nehco ready\n")
        hook.chmod(0o755)
        with serving(desk):
            assert "ehco: not found" in until(lambda: "greet" in desk.claw("logs") and desk.claw("logs"))
            telegram.write("/repair")
            until(lambda: any("/approve 1 applies it" in text for text in telegram.sent))
            assert "first paired person" in say(telegram, "/approve 1", -5, "group") and "ehco" in hook.read_text()
            assert "applied" in say(telegram, "/approve 1") and "ehco" not in hook.read_text()
    assert desk.claw("repair", "rollback", "1") == "Proposal 1 is rolled back.\n" and "ehco" in hook.read_text()


def test_a_command_cannot_approve_a_proposal(desk):
    (desk.home / "claw/skills").mkdir(parents=True)
    (desk.home / "claw/skills/tidy.md").write_text("---\nname: tidy\n\nSort the files.\n")
    assert "claw repair approve 1" in desk.claw("repair")
    desk.claw("config", "set", "shell.read", f"['{CLAW}']")
    desk.run([("shell_run", {"command": f"{CLAW} --home {desk.home}/claw repair approve 1"})], "--yes", "Do it")
    assert "error: " in desk.last_told() and "waiting" in desk.claw("repair", "list")


def test_a_session_lasts_from_one_message_to_the_next_and_ends_with_its_conversation(desk):
    telegram, load = Telegram(), call("tools_load", name="terminal")
    script = "echo Name?; read -r name; echo $name >name.txt; echo Again?; read -r name"
    replies = [load, call("terminal_start", command=script), says("Started.")]
    replies += [call("terminal_send", text="Ann"), says("Sent."), load, call("terminal_read"), says("Read.")]
    replies, told = iter(replies), []

    def reply(_, body):
        told.append(body["messages"][-1]["content"])
        return next(replies)

    with answering(reply) as model, answering(telegram) as url:
        configure(desk, model, url)
        with serving(desk):
            for message in ["Start it", "Answer it", "/new", "Read it"]:
                say(telegram, message)
    assert (desk.folder / "name.txt").read_text() == "Ann\n" and told[-1].startswith("No session is open")


def test_yes_does_not_cover_a_push_or_a_rewrite(desk):
    subprocess.run(["git", "init", "-q"], cwd=desk.folder, check=True)
    for command in ["git push", "git commit --amend -m x"]:
        output = desk.run([("shell_run", {"command": command})], "--yes", "Do it", status=5)
        assert "needs a person's approval" in output
