"""The real coding clients against the real server with a scripted model. scripts/check-clients runs this.

SERVER_TESTS names the test binary of the crate claw-server, which holds that server, and TEMPLATE_MODEL the GGUF file
whose template and grammar engine it uses. If CAPTURES names a folder, each session's first request is saved there.
"""

import base64
import json
import os
import subprocess
import time
from pathlib import Path

import pytest
from coding_user import PRIVATE, SETTINGS, UNATTENDED, User
from relay import relaying
from scripted import CLAW

MODEL = "scripted"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
IMAGE_NOTE = "An image was left out"


def writing(program, file):
    """Returns the calls with which a program's model writes `hello` into a file."""
    return {
        "codex": [("exec_command", {"cmd": f"echo hello > {file.name}"})],
        "claude": [("Write", {"file_path": str(file), "content": "hello"})],
        "opencode": [("write", {"filePath": str(file), "content": "hello"})],
        "cline": [
            ("editor", {"path": str(file), "new_text": "hello"}),
            ("submit_and_exit", {"summary": "The file has been written.", "verified": True}),
        ],
        "cn": [("Write", {"filepath": str(file), "content": "hello"})],
    }[program]


class Server:
    def __init__(self, home, relay):
        self.home, self.relay, self.seen = home, relay, 0

    def play(self, calls, silent_seconds=0):
        """Sets the model's script, and forgets the earlier requests."""
        (self.home / "script.json").write_text(json.dumps({"calls": calls, "silent_seconds": silent_seconds}))
        self.seen += len(self.all_prompts()[self.seen :])
        self.relay.requests.clear()

    def all_prompts(self):
        file = self.home / "prompts.json"
        return json.loads(file.read_text()) if file.exists() else []

    def prompts(self):
        """Returns the rendered prompts since `play`, without those of side requests, such as for a title."""
        return [prompt for prompt in self.all_prompts()[self.seen :] if prompt["tools"]]

    def posts(self):
        return [request for request in self.relay.requests if request.method == "POST"]

    def check(self):
        assert {request.status for request in self.posts()} == {200}
        assert not [request.path for request in self.relay.requests if PRIVATE in request.headers]


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    home = tmp_path_factory.mktemp("claw")
    with relaying() as relay:
        variables = {"CLAW_HOME": str(home), "RELAY_URL": relay.url, "TEMPLATE_MODEL": os.environ["TEMPLATE_MODEL"]}
        command = [os.environ["SERVER_TESTS"], "--ignored", "serves_the_real_clients"]
        with subprocess.Popen(command, env=variables) as process:
            while not (home / "url").exists():
                assert process.poll() is None, "the scripted server has not started"
                time.sleep(0.05)
            relay.target = (home / "url").read_text().removeprefix("http://")
            yield Server(home, relay)
            subprocess.run([CLAW, "stop"], env=variables, check=True)
    assert process.returncode == 0


@pytest.fixture
def user(tmp_path, scripted):
    return User(tmp_path, scripted.home, timeout=300)


@pytest.mark.parametrize("program", UNATTENDED)
def test_two_sessions_change_a_file_and_share_their_preamble(program, user, scripted):
    firsts = []
    for number, goal in enumerate(["Write a greeting.", "Put hello into a file."], 1):
        # Continue names the folder in the description of a tool, so it shares its preamble only within one.
        user.enter("work" if program == "cn" else f"project-{number}")
        file = user.folder / f"greeting-{number}.txt"
        scripted.play(writing(program, file))
        user.ask(program, MODEL, goal)
        scripted.check()
        assert file.read_text().strip() == "hello"
        first, second = scripted.prompts()[:2]
        assert file.name in second["text"][len(first["text"]) :]
        firsts.append(first)
        if "CAPTURES" in os.environ:
            body = next(request.body for request in scripted.posts() if json.loads(request.body).get("tools"))
            Path(os.environ["CAPTURES"], f"{program}-{number}.json").write_bytes(body)
    assert user.settings() == SETTINGS
    share = len(os.path.commonprefix([first["text"] for first in firsts])) / len(firsts[1]["text"])
    print(f"{program}: a first prompt of {firsts[1]['tokens']} tokens, of which {share:.1%} of the text is shared")
    assert share >= 0.9


@pytest.mark.parametrize("program", ["codex", "claude", "opencode"])
def test_printed_settings_work_without_launch(program, user, scripted):
    scripted.play(writing(program, user.folder / "greeting.txt"))
    settings, arguments = user.printed(program, MODEL), [*UNATTENDED[program], "Write a greeting."]
    if program == "codex":
        user.save(".codex/claw.config.toml", settings)
        user.run("codex", "--profile", "claw", *arguments)
    elif program == "claude":
        user.run("sh", "-c", settings + 'exec "$@"', "sh", "claude", *arguments)
    else:
        (user.folder / "opencode.json").write_text(settings)
        user.run("opencode", *arguments)
    scripted.check()
    assert (user.folder / "greeting.txt").read_text().strip() == "hello"


def test_claude_code_reads_an_image_and_calls_a_deferred_tool(user, scripted):
    (user.folder / "dot.png").write_bytes(base64.b64decode(PIXEL))
    search = ("ToolSearch", {"query": "select:CronList"})
    scripted.play([("Read", {"file_path": str(user.folder / "dot.png")}), search, ("CronList", {})])
    assert "Over." in user.ask("claude", MODEL, "Look around.")
    scripted.check()
    first, *_, last = scripted.prompts()
    assert IMAGE_NOTE in last["text"] and last["tools"] == first["tools"] + 1
    assert last["text"].startswith(first["text"])


def test_codex_views_an_image_and_calls_a_tool_in_a_namespace(user, scripted):
    (user.folder / "dot.png").write_bytes(base64.b64decode(PIXEL))
    scripted.play([("view_image", {"path": str(user.folder / "dot.png")}), ("goals.get_goal", {})])
    user.ask("codex", MODEL, "Look around.")
    scripted.check()
    assert IMAGE_NOTE in scripted.prompts()[-1]["text"]
    assert json.loads(json.loads(scripted.posts()[-1].body)["input"][-1]["output"])["goal"] is None


def test_codex_with_one_of_openais_names_applies_a_patch_and_searches_for_tools(user, scripted):
    patch = "*** Begin Patch\n*** Add File: greeting.txt\n+hello\n*** End Patch\n"
    scripted.play([("apply_patch", {"input": patch}), ("tool_search", {"query": "get goal"}), ("goals.get_goal", {})])
    assert "Over." in user.ask("codex", MODEL, "Write a greeting.", "--model", "gpt-5.5")
    scripted.check()
    assert (user.folder / "greeting.txt").read_text() == "hello\n"


def test_codex_compacts_a_full_conversation(user, scripted):
    scripted.play([])
    user.ask("codex", MODEL, "Say something.")
    scripted.play([])
    user.ask("codex", MODEL, "Go on.", "-c", "model_auto_compact_token_limit=1000", "resume", "--last")
    scripted.check()
    assert [bool(json.loads(request.body).get("tools")) for request in scripted.posts()] == [False, True]


def test_codex_waits_through_a_prefill_that_outlasts_its_idle_timeout(user, scripted):
    scripted.play([], silent_seconds=15)
    user.ask("codex", MODEL, "Say something.", "-c", "model_providers.claw.stream_idle_timeout_ms=10000")
    assert len(scripted.posts()) == 1
