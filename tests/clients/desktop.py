"""A desktop of its own: an X server, a window manager and a session bus."""

import contextlib
import os
import pty
import re
import shutil
import signal
import subprocess

import pytest
from services import until

needs_desktop = pytest.mark.skipif(not shutil.which("Xvfb"), reason="there is no Xvfb")


@contextlib.contextmanager
def running(*command, env):
    """Yields a program's process, and ends it with all that it has started."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, text=True, start_new_session=True, **streams) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


@contextlib.contextmanager
def desktop(desk):
    """Turns the desktop tools on, and points claw at the new desktop."""
    env = desk.environment
    env.update(XDG_RUNTIME_DIR=str(desk.home), LANG="C.UTF-8")
    with running("Xvfb", "-displayfd", "1", "-screen", "0", "800x600x24", "-noreset", env=env) as server:
        env["DISPLAY"] = f":{server.stdout.readline().strip()}"
        with running("dbus-daemon", "--session", "--print-address", env=env) as bus:
            env["DBUS_SESSION_BUS_ADDRESS"] = bus.stdout.readline().strip()
            with running("openbox", "--startup", "echo ready", env=env) as manager:
                manager.stdout.readline()
                desk.claw("config", "set", "desktop.on", "true")
                yield


@contextlib.contextmanager
def dialog(desk, title, *flags, **variables):
    """Yields the process of a GTK dialog, which prints what is entered."""
    env = {**desk.environment, **variables}
    with running("zenity", "--title", title, *flags, env=env) as process:
        find = ["xwininfo", "-name", title]
        until(lambda: "IsViewable" in subprocess.run(find, env=env, capture_output=True, text=True, check=False).stdout)
        yield process


def on_a_terminal(desk, answer, *arguments):
    """Runs claw with a person who gives `answer` to every question. Returns the exit status and the output."""
    master, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    with desk.start(*arguments, **streams, preexec_fn=lambda: os.login_tty(os.dup(0))) as process:
        os.close(terminal)
        output, answered = b"", 0
        with contextlib.suppress(OSError):
            while piece := os.read(master, 4096):
                output += piece
                if len(re.findall(rb"or say what to do", output)) > answered:
                    answered += 1
                    os.write(master, f"{answer}\n".encode())
    os.close(master)
    return process.returncode, output.decode()
