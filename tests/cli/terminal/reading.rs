use super::*;

const ANSWER: &str = "\
## Ports

The **server** listens on port `8080`, and the *admin* page is served from the same process on another port.

- 服务器在启动时读取配置文件，然后打开端口。👍
> Restart it afterwards.

| Name | Port | Use |
|---|---|---|
| web | 8080 | pages for everyone on the network |
| admin | 90 | settings |

```json
{\"name\": \"web\", \"port\": 8080}
```
";

const AT_40: &str = "\
Ports

The server listens on port 8080, and the
admin page is served from the same
process on another port.

• 服务器在启动时读取配置文件，然后打开端
  口。👍
│ Restart it afterwards.

Name   Port  Use
─────  ────  ───────────────────────────
web    8080  pages for everyone on the
             network
admin    90  settings
";

const AT_80: &str = "\
Ports

The server listens on port 8080, and the admin page is served from the same
process on another port.

• 服务器在启动时读取配置文件，然后打开端口。👍
│ Restart it afterwards.

Name   Port  Use
─────  ────  ─────────────────────────────────
web    8080  pages for everyone on the network
admin    90  settings
";

/// Returns a reply that arrives three characters at a time.
fn streamed(answer: &str) -> Vec<Piece> {
    answer.chars().collect::<Vec<_>>().chunks(3).map(|chunk| Piece::Text(chunk.iter().collect())).collect()
}

#[test]
fn an_answer_is_laid_out_for_40_80_and_160_columns() {
    for (columns, expected) in [(40, AT_40), (80, AT_80), (160, &AT_80.replace("same\n", "same "))] {
        let desk = Desk::new([streamed(ANSWER)]);
        let mut pty = Pty::start(&desk.world, &desk.line("-q --no-tools Go"), columns);
        assert_eq!(pty.exit_code(), 0);
        assert_eq!(pty.screen(), format!("{expected}\n```json\n{{\"name\": \"web\", \"port\": 8080}}\n```"));
        assert!(pty.look(|screen| screen.cell(2, 4).unwrap().bold()));
    }
}

#[test]
fn a_line_that_is_streaming_follows_a_resize() {
    let start = "Alpha beta gamma delta epsilon zeta eta theta iota kappa";
    let desk = Desk::new([vec![text(start), Piece::Pause, text(" lambda.")]]);
    let mut pty = desk.start("--no-tools Go");
    let status = pty.wait_until("the status", |screen| screen.contains(start) && screen.ends_with("s · Esc stops"));
    assert!(status.contains(" writing · "), "{status}");
    pty.resize(40);
    pty.wait_for("zeta eta\ntheta iota kappa\n");
    desk.model.go_on();
    assert_eq!(pty.exit_code(), 0);
    let rest = pty.screen().split_once('\n').unwrap().1.to_owned();
    assert_eq!(rest, "Alpha beta gamma delta epsilon zeta eta\ntheta iota kappa lambda.");
}

#[test]
fn a_pipe_and_a_dumb_terminal_get_the_answer_as_it_was_written() {
    let desk = Desk::new([streamed(ANSWER), streamed(ANSWER)]);
    assert_eq!(desk.start_in_shell("\"$@\" >answer.md", "--no-tools Go").exit_code(), 0);
    assert_eq!(desk.read("answer.md").unwrap(), ANSWER);
    let mut pty = desk.start_with("TERM", "dumb", "--no-tools");
    pty.send("Go");
    pty.wait_for("```\n>>>");
    pty.press(CTRL_D);
    assert_eq!(pty.exit_code(), 0);
    assert!(pty.output().contains(&ANSWER.replace('\n', "\r\n")) && !pty.output().contains(ESC), "{:?}", pty.output());
}

#[test]
fn no_color_takes_away_every_colour() {
    for (variable, has_colour) in [("UNRELATED", true), ("NO_COLOR", false)] {
        let desk = Desk::new([vec![writes("a.txt", "one\n")], vec![text("See `a.txt`.")]]);
        let mut pty = desk.start_with(variable, "1", "--yes");
        pty.send("Go");
        pty.wait_for("Created a.txt.\n");
        pty.wait_for_prompt();
        pty.press(CTRL_D);
        pty.exit_code();
        assert_eq!(claw_util::regex!(r"\x1b\[(\d+;)*[39][0-8][;m]").is_match(&pty.output()), has_colour);
    }
}

#[test]
fn a_finished_step_is_one_line_and_a_diff_marks_the_changed_word() {
    let edit = Piece::Call("file_edit", json!({"path": "a.ini", "find": "80", "replace": "25"}));
    let desk = Desk::new([vec![Piece::Call("file_read", json!({"path": "a.ini"}))], vec![edit]]);
    desk.write("a.ini", "port = 80\n");
    let mut pty = desk.start("--yes Go");
    assert_eq!(pty.exit_code(), 0);
    let screen = pty.screen();
    let rows: Vec<_> = screen.lines().map(|row| row.split(" · ").next().unwrap()).collect();
    let diff = ["--- a.ini", "+++ a.ini", "@@ -1 +1 @@", "-port = 80", "+port = 25"];
    assert!(
        rows.ends_with(
            &[&["• file_read a.ini"], &diff[..], &["• file_edit a.ini", "Over.", "Changed a.ini."]].concat()
        ),
        "{screen}"
    );
    let added = rows.len() as u16 - 4;
    assert_eq!(pty.look(|screen| [1, 8].map(|column| screen.cell(added, column).unwrap().inverse())), [false, true]);
}

#[test]
fn a_query_is_shown_as_a_table_with_a_link_and_can_be_drawn() {
    let question = Piece::Call("file_ask", json!({"path": "my sales.csv", "question": "Sum by city?"}));
    let query = text("```sql\nSELECT city, SUM(sold) AS sold FROM my_sales GROUP BY city\n```");
    let desk = Desk::new([vec![question], vec![query], vec![Piece::Call("finish", json!({"answer": "Rome leads."}))]]);
    desk.write("my sales.csv", "city,sold\nOslo,1\nRome,3\nOslo,1\nRome,1\n");
    let pty = desk.start("--profile small");
    pty.send("Sum by city?");
    pty.wait_for("city  sold\n────  ────\nOslo     2\nRome     4\n\n(my sales.csv: SELECT");
    assert!(claw_util::regex!(r"\x1b\]8;;file:///\S+/my%20sales\.csv\x1b\\").is_match(&pty.output()));
    pty.send("/chart");
    pty.wait_for(&format!("sold by city\nOslo  2  {}\nRome  4  {}\n", "█".repeat(30), "█".repeat(60)));
}

#[test]
fn only_a_long_turn_rings_the_bell() {
    for (seconds, rings) in [("0", true), ("3600", false)] {
        let desk = Desk::new([]);
        let mut pty = desk.start_with("CLAW_BELL_SECONDS", seconds, "--no-tools Go");
        pty.exit_code();
        assert_eq!(pty.output().contains('\x07'), rings);
    }
}

#[test]
fn no_text_from_a_model_or_a_file_reaches_the_terminal_as_a_control_sequence() {
    let marked = "a\x1b]0;title\x07\x1b[41m\u{9b}41m\rb";
    let name = format!("{marked}.txt");
    let desk = Desk::new([
        vec![Piece::Call("file_read", json!({"path": name}))],
        vec![Piece::Call("file_read", json!({"path": "plain.txt"}))],
        vec![writes("plain.txt", &format!("{marked} more\n"))],
        vec![Piece::Call("shell_run", json!({"command": format!("echo {marked}")}))],
        vec![text(&format!("{marked} &#27;[41m [a](<{marked}>)\n|{marked}|\n|-|\n```\n{marked}\n```\nEnd."))],
    ]);
    desk.write(&name, marked);
    desk.write("plain.txt", marked);
    let pty = desk.start("");
    pty.wait_for_prompt();
    pty.press("@txt\t");
    pty.wait_for("@plain.txt");
    pty.press("\x15Go\r");
    answer(&pty, "y");
    answer(&pty, "not that");
    pty.wait_for("End.");
    let output = pty.output();
    assert!(output.contains(r"\u{1b}]0;title"), "{output:?}");
    assert!(["\x1b]0;", "\x1b[41m", "\u{9b}", "\x07", "\rb"].iter().all(|it| !output.contains(it)), "{output:?}");
}
