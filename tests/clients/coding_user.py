"""A user of the real coding clients, with a scratch home, an empty environment, and telemetry and updates off."""

import json
import os
import subprocess

from scripted import CLAW

QUIET = {
    "DO_NOT_TRACK": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_AUTOUPDATER": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "CLINE_NO_AUTO_UPDATE": "1",
    "CLINE_TELEMETRY_DISABLED": "1",
    "CONTINUE_METRICS_ENABLED": "0",
    "CONTINUE_CLI_ENABLE_TELEMETRY": "0",
    "CONTINUE_CLI_AUTO_UPDATED": "true",
}
# Stands for the user's keys for the makers' own services, which must never reach claw.
PRIVATE = "made-up-private-key"
SETTINGS = {
    ".codex/config.toml": "check_for_update_on_startup = false\n[analytics]\nenabled = false\n",
    ".codex/auth.json": json.dumps({"OPENAI_API_KEY": PRIVATE}),
    ".claude/settings.json": json.dumps(
        {"apiKeyHelper": f"echo {PRIVATE}", "env": {"ANTHROPIC_API_KEY": PRIVATE, "ANTHROPIC_AUTH_TOKEN": PRIVATE}}
    ),
    ".config/opencode/opencode.json": json.dumps({"$schema": "https://opencode.ai/config.json", "autoupdate": False}),
    ".cline/data/settings/global-settings.json": json.dumps({"telemetryOptOut": True, "autoUpdateEnabled": False}),
}
# The arguments with which each program works on one goal, and may write files without asking.
UNATTENDED = {
    "codex": ["exec", "--sandbox", "workspace-write", "-c", "approval_policy=never"],
    "claude": ["--permission-mode", "acceptEdits", "--print"],
    "opencode": ["run"],
    "cline": [],
    "cn": ["--allow", "Write", "--print"],
}
# The programs that claw does not start, each with the file that takes its printed settings.
PASTED = {"cline": ".cline/data/settings/providers.json", "cn": ".continue/config.yaml"}


class User:
    def __init__(self, root, claw_home, timeout):
        self.root, self.home, self.timeout = root, root / "home", timeout
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.home), "CLAW_HOME": str(claw_home), **QUIET}
        self.environment |= {"OPENAI_API_KEY": PRIVATE, "ANTHROPIC_API_KEY": PRIVATE}
        for name, text in SETTINGS.items():
            self.save(name, text)
        self.enter("work")

    def save(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def settings(self):
        return {name: (self.home / name).read_text() for name in SETTINGS}

    def enter(self, name):
        """Goes to a git repository with this name, which is made if need be."""
        self.folder = self.root / name
        self.folder.mkdir(exist_ok=True)
        self.run("git", "init", "--quiet")

    def run(self, *command):
        options = {"cwd": self.folder, "env": self.environment, "timeout": self.timeout, "text": True}
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def printed(self, program, model):
        return self.run(CLAW, "launch", "--print", program, model)

    def ask(self, program, model, goal, *flags):
        """Has a program work on a goal, through `claw launch` or with the settings that it prints."""
        arguments = [*UNATTENDED[program], *flags, goal]
        if program not in PASTED:
            return self.run(CLAW, "launch", program, model, "--", *arguments)
        self.save(PASTED[program], self.printed(program, model))
        return self.run(program, *arguments)
