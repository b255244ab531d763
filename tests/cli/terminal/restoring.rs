//! [`Pty::exit_code`] asserts that the terminal is left as it was found.

use rustix::process::Signal;

use super::*;

const CTRL_Z: &str = "\x1a";

/// Returns the replies that hold a turn at each of its stages, and the text that shows that stage.
fn stages() -> [(Vec<Piece>, &'static str); 4] {
    [
        (vec![Piece::Pause], "Esc stops"),
        (vec![text(&"Half an answer. ".repeat(100)), Piece::Pause], "Half an answer."),
        (vec![writes("a.txt", "one\n")], "Make this change?"),
        (vec![Piece::Call("shell_run", json!({"command": "sleep 60"}))], "$ sleep 60 · "),
    ]
}

/// A provider's text is streamed only if it cannot turn out to be a tool call.
fn flags_for(stage: &str) -> &'static str {
    if stage.contains("answer") { "--no-tools" } else { "" }
}

#[track_caller]
fn reach(pty: &Pty, stage: &str) {
    if stage.contains("sleep") {
        answer(pty, "y");
    }
    pty.wait_for(stage);
}

#[test]
fn ctrl_c_returns_to_the_prompt_from_every_stage() {
    for (reply, stage) in stages() {
        let desk = Desk::new([reply]);
        let mut pty = desk.start(flags_for(stage));
        pty.send("Go");
        reach(&pty, stage);
        pty.press(CTRL_C);
        pty.wait_for("stopped: interrupted");
        assert!(!pty.wait_for_prompt().contains("Esc stops"));
        pty.press(CTRL_D);
        assert_eq!(pty.exit_code(), 0);
        assert_eq!(desk.read("a.txt"), None);
    }
}

#[test]
fn sigterm_ends_every_stage() {
    for (reply, stage) in stages() {
        let desk = Desk::new([reply]);
        let mut pty = desk.start(&format!("{} Go", flags_for(stage)));
        reach(&pty, stage);
        pty.signal(Signal::TERM);
        assert_eq!(pty.exit_code(), 130);
    }
}

#[test]
fn ctrl_c_leaves_a_line_a_search_and_a_picker_and_sigterm_ends_them() {
    for (keys, stage) in [("half a line", "half a line"), ("\x12G", "(search: G)"), ("/resume\r", "type to search")] {
        let desk = Desk::new([]);
        desk.world.claw(&desk.line("--no-tools Earlier")).assert().success();
        let mut pty = desk.start("--no-tools");
        pty.send("Go");
        pty.wait_for("Over.");
        let enter = || {
            pty.wait_for_prompt();
            pty.press(keys);
            pty.wait_until(stage, |screen| screen.lines().next_back().unwrap().contains(stage));
        };
        enter();
        pty.press(CTRL_C);
        enter();
        pty.signal(Signal::TERM);
        assert_eq!(pty.exit_code(), 130);
    }
}

#[test]
fn ctrl_z_gives_the_terminal_back_and_fg_takes_it_again() {
    let desk = Desk::new([vec![Piece::Pause]]);
    let script = "\"$@\"; for stop in 1 2; do echo; echo \"stop $stop\"; read -r line; fg >/dev/null; done";
    let mut pty = desk.start_in_shell(script, "--no-tools");
    let suspend = |stop: &str| {
        pty.press(CTRL_Z);
        pty.wait_for(stop);
        assert!(pty.is_as_found());
        pty.press("\r");
    };
    pty.wait_for_prompt();
    pty.press("Go");
    suspend("stop 1");
    pty.wait_until("the draft", |screen| screen.ends_with(">>> Go"));
    pty.press("\r");
    pty.wait_for("Esc stops");
    suspend("stop 2");
    pty.wait_until("the status", |screen| screen.ends_with("Esc stops") && !pty.is_as_found());
    pty.press(ESC);
    pty.send("/bye");
    assert_eq!(pty.exit_code(), 0);
}
