use super::*;
use crate::world::Outcome;

#[test]
fn keys_that_were_typed_ahead_do_not_answer() {
    let desk = Desk::new([vec![Piece::Pause, writes("a.txt", "one\n")]]);
    let mut pty = desk.start("Go");
    pty.wait_for("Esc stops");
    pty.press("y\ry\r");
    pty.wait_for("next: y\nnext: y");
    desk.model.go_on();
    answer(&pty, "");
    assert_eq!(pty.exit_code(), 5);
    assert_eq!(desk.read("a.txt"), None);
    pty.wait_for("The turn ended before the model read this: y");
}

#[test]
fn an_edited_change_is_shown_again_made_told_to_the_model_and_undone() {
    let edit = Piece::Call("file_edit", json!({"path": "a.ini", "find": "80", "replace": "25"}));
    let desk = Desk::new([vec![Piece::Call("file_read", json!({"path": "a.ini"}))], vec![edit]]);
    desk.write("a.ini", "\u{feff}port = 80\r\n");
    let mut pty = desk.start_with("EDITOR", "sed -i s/25/443/", "Go");
    answer(&pty, "e");
    pty.wait_for("-port = 80\n+port = 443\n");
    assert_eq!(desk.read("a.ini").unwrap(), "\u{feff}port = 80\r\n");
    answer(&pty, "y");
    assert_eq!(pty.exit_code(), 0);
    assert_eq!(desk.read("a.ini").unwrap(), "\u{feff}port = 443\r\n");
    assert!(desk.model.last_told().contains("-port = 25\r\n+port = 443"), "{}", desk.model.last_told());
    desk.world.claw("undo").ends(0, &["a.ini"]);
    assert_eq!(desk.read("a.ini").unwrap(), "\u{feff}port = 80\r\n");
}

#[test]
fn an_editor_that_fails_leaves_the_question_open() {
    let desk = Desk::new([vec![writes("a.txt", "one\n")]]);
    let mut pty = desk.start_with("EDITOR", "no-such-editor", "Go");
    answer(&pty, "edit");
    pty.wait_for("error: cannot start `no-such-editor`");
    answer(&pty, "y");
    assert_eq!(pty.exit_code(), 0);
    assert_eq!(desk.read("a.txt").unwrap(), "one\n");
}

#[test]
fn yes_for_the_turn_covers_only_what_the_flag_would_and_ends_with_the_turn() {
    let desk = Desk::new([
        vec![writes("a.txt", "one\n")],
        vec![writes("b.txt", "two\n")],
        vec![Piece::Call("file_read", json!({"path": "long.txt"}))],
        vec![writes("long.txt", "short\n")],
        vec![text("Done.")],
        vec![writes("c.txt", "three\n")],
    ]);
    desk.write("long.txt", &format!("{}\n", "word ".repeat(120)));
    let pty = desk.start("");
    pty.send("Go");
    answer(&pty, "t");
    let screen = answer(&pty, "y");
    assert!(screen.contains("takes most of the text out. Make this change? [y/N/edit, "), "{screen}");
    assert_eq!(desk.read("b.txt").unwrap(), "two\n");
    pty.wait_for("Done.");
    pty.send("Again");
    assert!(answer(&pty, "n").contains("+three"));
    pty.wait_for("you declined");
    assert_eq!(desk.read("c.txt"), None);
}
