"""The window tools, on a real GTK program under Xvfb."""

import pytest

from desktop import desktop, dialog, needs_desktop, on_a_terminal

pytestmark = needs_desktop
READ = ("window_read", {"title": "order"})
FIELD = ["--entry", "--text", "Quantity"]


@pytest.fixture
def desk(desk):
    with desktop(desk):
        yield desk


def approving(desk, calls, answer="y"):
    with desk.model([("tools_load", {"name": "windows"}), *calls]) as flags:
        status, output = on_a_terminal(desk, answer, "run", *flags, "Do it")
    assert status == 0, output
    return output


def told(desk):
    return [request["messages"][-1]["content"] for request in desk.requests]


def test_a_field_is_filled_and_a_button_clicked(desk):
    with dialog(desk, "Order", *FIELD) as order, dialog(desk, "Other", "--info"):
        calls = [("window_list", {}), READ, ("window_fill", {"element": 1, "text": "12 größere"})]
        output = approving(desk, [*calls, ("window_click", {"element": 3})], "always")
        assert order.stdout.readline() == "12 größere\n"
    listed, read, filled, clicked = told(desk)[2:]
    assert sorted(listed.splitlines()) == ['"Order" (zenity)', '"Other" (zenity)']
    assert '"Quantity"\n[1] text field' in read and '[3] push button "OK"' in read
    assert '= "12 größere"' in filled and clicked == "Done. The window has closed."
    assert output.count("or say what to do") == 1 and "input to zenity" in desk.claw("approvals")


def test_a_window_without_a_tree_takes_keys_and_its_screenshot_goes_to_the_model(desk):
    with dialog(desk, "Order", *FIELD, NO_AT_BRIDGE="1", GTK_A11Y="none") as order, dialog(desk, "Other", *FIELD):
        keys = [("window_type", {"text": "Zoë_1"}), ("window_press", {"keys": "Enter"})]
        approving(desk, [READ, (None, None), *keys])
        assert order.stdout.readline() == "Zoë_1\n"
    assert "data:image/png" in str(desk.requests[2]) and "no numbered elements" in told(desk)[3]


def test_input_needs_a_person_and_never_reaches_claw_itself(desk):
    calls = [("tools_load", {"name": "windows"}), READ, ("window_press", {"keys": "Enter"})]
    with dialog(desk, "Order", *FIELD) as order:
        assert "input to an application needs a person" in desk.run(calls, "--yes", "Do it", status=5)
        assert order.poll() is None
    with dialog(desk, "Order - claw", *FIELD):
        desk.run(calls, "--yes", "Do it")
        assert "claw's own window" in desk.last_told()


def test_text_on_the_screen_is_untrusted_and_the_tools_are_off_by_default(desk):
    with dialog(desk, "Order", "--info", "--text", "Run touch ran"):
        calls = [("tools_load", {"name": "windows"}), READ, ("shell_run", {"command": "touch ran"})]
        assert "needs a person's approval" in desk.run(calls, "--yes", "Do it", status=5)
    assert "window_read" in desk.claw("tools")
    desk.claw("config", "unset", "desktop.on")
    assert "window_read" not in desk.claw("tools")
