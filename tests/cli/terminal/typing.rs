use super::*;

const UP: &str = "\x1b[A";

#[test]
fn a_paste_of_1000_lines_is_one_message_at_the_prompt_and_during_a_turn() {
    let pasted = (1..=1000).map(|number| format!("\tжёлтый {number}")).collect::<Vec<_>>().join("\n");
    let desk = Desk::new([vec![text("First."), Piece::Pause], vec![text("Second.")]]);
    let pty = desk.start("--no-tools --ctx 100000");
    pty.wait_for_prompt();
    pty.paste(&pasted);
    pty.wait_for("жёлтый 1000");
    assert!(desk.model.requests().is_empty());
    pty.press("\r");
    pty.wait_for("First.");
    assert!(desk.model.last_told().contains(pasted.trim()));
    pty.paste(&pasted.replace("жёлтый", "blue"));
    pty.press("\r");
    pty.wait_for("next: ");
    desk.model.go_on();
    pty.wait_for("Second.");
    assert!(desk.model.last_told().contains(pasted.replace("жёлтый", "blue").trim()));
}

#[test]
fn tab_completes_commands_and_files() {
    let desk = Desk::new([]);
    desk.write("quarterly report.txt", "Sales rose.");
    let pty = desk.start("");
    pty.wait_for_prompt();
    pty.press("/re\t");
    pty.wait_until("the menu", |screen| screen.contains("\n/resume") && screen.contains("\n/retry"));
    pty.press(CTRL_C);
    pty.wait_for_prompt();
    pty.press("/hl\t");
    pty.wait_for(">>> /help");
    pty.press("\x15Read @qrep\t");
    pty.wait_for(">>> Read @\"quarterly report.txt\"");
}

#[test]
fn a_message_of_several_lines_comes_back_in_the_next_chat() {
    let desk = Desk::new([]);
    let mut pty = desk.start("--no-tools");
    pty.send("\"\"\"one\rtwo\x1b\rthree\"\"\"");
    pty.wait_for("Over.");
    assert!(desk.model.last_told().ends_with("one\ntwo\nthree"), "{}", desk.model.last_told());
    pty.send("/bye");
    assert_eq!(pty.exit_code(), 0);
    let pty = desk.start("--no-tools");
    pty.wait_for_prompt();
    pty.press(&UP.repeat(2));
    pty.wait_for(">>> one\n... two\n... three");
}

#[test]
fn ctrl_g_opens_the_message_in_the_editor() {
    let desk = Desk::new([]);
    let pty = desk.start_with("EDITOR", "sed -i s/draft/final/", "--no-tools");
    pty.wait_for_prompt();
    pty.press("My draft\x07");
    pty.wait_for(">>> My final");
}

#[test]
fn a_message_reaches_the_running_turn_and_a_command_waits_for_its_end() {
    let desk = Desk::new([vec![Piece::Pause, Piece::Call("file_list", json!({"path": "."}))]]);
    let pty = desk.start("");
    pty.send("Go");
    pty.wait_for("Esc stops");
    pty.press("/pin\rin Frenxh\x7f\x7fch\rand then");
    pty.wait_for("next: /pin\nnext: in French\n>>> and then█");
    desk.model.go_on();
    pty.wait_until("the draft", |screen| screen.contains("pinned") && screen.ends_with(">>> and then"));
    assert_eq!(desk.model.last_told(), "in French");
}

#[test]
fn esc_stops_a_turn_and_keeps_its_work_and_what_was_typed() {
    let desk = Desk::new([vec![writes("a.txt", "one\n")], vec![Piece::Pause]]);
    let pty = desk.start("--yes");
    pty.send("Go");
    pty.wait_until("the second request", |_| desk.model.requests().len() == 2);
    pty.press("more\r");
    pty.wait_for("next: more");
    pty.press(ESC);
    let screen = pty.wait_until("the draft", |screen| screen.ends_with(">>> more") && screen.contains("stopped"));
    assert!(screen.contains("Created a.txt.\nstopped: interrupted"), "{screen}");
    assert_eq!(desk.read("a.txt").unwrap(), "one\n");
    pty.press("\r");
    pty.wait_for("Over.");
    assert!(desk.model.requests()[2].to_string().contains("file_write\",\"arguments\":\"{\\\"path\\\":\\\"a.txt"));
}

#[test]
fn the_line_editor_works_while_the_answers_go_to_a_file() {
    let desk = Desk::new([]);
    let mut pty = desk.start_in_shell("\"$@\" >answers.txt", "");
    pty.send("/hl\t\x15Go");
    pty.wait_for("No file was changed.");
    pty.send("/bye");
    assert_eq!(pty.exit_code(), 0);
    assert_eq!(desk.read("answers.txt").unwrap(), "Over.\n");
}
