//! Tests of the chat's commands and attachments, on a pseudo-terminal with a scripted model.

use serde_json::json;

use crate::provider::{Piece, Provider, text};
use crate::pty::{CTRL_C, CTRL_D, Pty};
use crate::world::{Outcome, World};

/// A chat in the folder `work`, so that the rest of the world is outside its workspace.
fn start(world: &World, model: &Provider) -> Pty {
    write(world, "work/notes.md", "The dentist is on Friday.\n");
    let mut command = Pty::command(world, &format!("chat {}", model.flags()));
    command.cwd(world.path("work"));
    Pty::spawn(command, 160)
}

fn write(world: &World, name: &str, text: &str) {
    std::fs::create_dir_all(world.path(name).parent().unwrap()).unwrap();
    std::fs::write(world.path(name), text).unwrap();
}

/// Sends `line`, and waits until `reply` is on the screen after it. Returns the screen.
#[track_caller]
fn say(pty: &Pty, line: &str, reply: &str) -> String {
    pty.send(line);
    let start = &line[..line.len().min(40)];
    pty.wait_until(reply, |screen| {
        screen
            .rsplit_once(&format!(">>> {start}"))
            .is_some_and(|(_, after)| after.contains(reply) && after.ends_with(">>>"))
    })
}

fn last_request(model: &Provider) -> String {
    model.requests().last().unwrap().to_string()
}

#[test]
fn switches_and_another_model_apply_to_the_same_conversation() {
    let write_call = Piece::Call("file_write", json!({"path": "a.txt", "content": "x"}));
    let (world, model) =
        (World::new(), Provider::start([vec![text("First.")], vec![text("Second.")], vec![write_call]]));
    let mut pty = start(&world, &model);
    say(&pty, "/help", "/read-only [on|off]");
    say(&pty, "/nothing", "no command /nothing");
    say(&pty, "/think maybe", "say on or off");
    say(&pty, "Remember apples", "First.");
    assert!(last_request(&model).contains("file_write"));

    say(&pty, "/tools off", "Tools are off");
    say(&pty, "/model other", "The model is now other.");
    say(&pty, "And pears?", "Second.");
    let request = model.requests().pop().unwrap();
    assert_eq!((&request["model"], &request["tools"]), (&json!("other"), &json!(null)));
    assert!(request.to_string().contains("Remember apples"));

    say(&pty, "/read-only", "Read-only is on");
    say(&pty, "/tools on", "Tools are on");
    pty.send("Write it down");
    pty.wait_for("read-only");
    pty.send("/bye");
    assert_eq!(pty.exit_code(), 0);
    assert!(!world.path("work/a.txt").exists());
    assert_eq!(world.claw("history").ends(0, &["Remember apples"]).lines().count(), 2);
}

#[test]
fn files_command_output_and_skills_reach_the_model() {
    let (world, model) = (World::new(), Provider::start([]));
    write(&world, "my letter.txt", "Dear Noor");
    write(&world, "home/skills/haiku.md", "---\ndescription: Verses\n---\nUse seventeen syllables.");
    let pty = start(&world, &model);
    say(&pty, "When is @notes.md? Ask @kim", "Over.");
    assert!(model.last_told().ends_with("When is notes.md? Ask @kim"), "{}", model.last_told());

    say(&pty, &format!("'{}'", world.path("my letter.txt").display()), "Attached my letter.txt. Now say");
    say(&pty, "!printf 'ten\\033[31m%s' th; exit 3", "tenth\n(exit code 3)");
    say(&pty, "Explain", "Over.");
    let told = model.last_told();
    assert!(told.contains("my letter.txt:\nDear Noor") && told.contains("tenth\n(exit code 3)"), "{told}");

    say(&pty, "/haiku on rain", "Over.");
    let told = model.last_told();
    assert!(told.contains("seventeen syllables") && told.ends_with("on rain") && !told.contains("tenth"), "{told}");

    pty.send("!echo begun | tr b B; sleep 60");
    pty.wait_for("Begun");
    pty.press(CTRL_C);
    pty.wait_for("(stopped)");
    say(&pty, "/memory add I keep bees", "remembered");
    say(&pty, "/memory", "I keep bees");
    say(&pty, "/skills", "Verses");
}

#[test]
fn a_conversation_is_measured_compacted_copied_and_saved() {
    let long = format!("{}the end.", "Word by word. ".repeat(40));
    let (world, model) = (World::new(), Provider::start([vec![text(&long)], vec![text("```\nls\n```\nDone.")]]));
    let pty = start(&world, &model);
    say(&pty, "/save", "nothing of this conversation");
    say(&pty, "Talk", "end.");
    say(&pty, "More", "Done.");
    let answer_tokens = || {
        let screen = say(&pty, "/context", "The window holds");
        let row = screen.lines().rfind(|line| line.contains("answers")).unwrap();
        row.split_whitespace().find_map(|word| word.parse::<usize>().ok()).unwrap()
    };
    assert!(answer_tokens() > 100);
    say(&pty, "/compact", "a line for each earlier turn");
    assert!(answer_tokens() < 20);

    say(&pty, "/copy code", "clipboard");
    assert!(pty.output().contains("]52;c;bHMK"));
    say(&pty, "/save notes.md", "exists already");
    say(&pty, "/save talk.md", "saved in talk.md");
    assert!(std::fs::read_to_string(world.path("work/talk.md")).unwrap().contains(&long));
    say(&pty, "Again", "Over.");
    let request = last_request(&model);
    assert!(request.contains("- User: Talk") && !request.contains("the end."), "{request}");
}

#[test]
fn a_conversation_from_another_folder_goes_on_in_that_folder() {
    let (world, model) = (World::new(), Provider::start([]));
    write(&world, "garden/roses.txt", "Red");
    for goal in ["Plan the roses", "Count the taxes"] {
        world.claw(&format!("run {} {goal}", model.flags())).current_dir(world.path("garden")).ends(0, &[]);
    }
    let said = world.claw(&format!("run {} -q --resume 2 Again", model.flags())).ends(0, &[]);
    assert_eq!(said, "Over.\n");
    assert!(world.claw("history").ends(0, &[]).lines().skip(1).all(|row| row.ends_with("garden")));

    let mut pty = start(&world, &model);
    pty.send("/resume");
    pty.wait_for("Count the taxes");
    pty.press("roses\r");
    pty.wait_for("garden.\nThe conversation ended with:\n>>> Plan the roses");
    say(&pty, "!ls", "roses.txt");
    pty.press(CTRL_D);
    assert_eq!(pty.exit_code(), 0);
}

#[test]
fn without_a_model_the_one_that_fits_is_offered_pulled_and_run() {
    let world = World::new();
    world.hub.put("a/tiny", "tiny-Q8_0.gguf", &std::fs::read(&*crate::run::MODEL).unwrap());
    let entry = |name: &str, size: &str| format!("[[model]]\nname = '{name}'\nsize = '{size}'\nsources = ['a/tiny']\n");
    write(
        &world,
        "home/models.toml",
        &format!("starters = ['huge', 'tiny']\n{}{}", entry("huge", "900 TB"), entry("tiny", "1 MB")),
    );
    let offer = |answer: &str| {
        let pty = Pty::start(&world, "run --no-tools --threads 1 --temperature 0 Name the capital of France.", 160);
        pty.wait_for("tiny is the best that fits this machine. Download it (1.0 MB)?");
        pty.press(answer);
        pty
    };
    assert_eq!(offer("n\r").exit_code(), 1);
    assert!(world.hub.state().requests.is_empty());
    let mut pty = offer("\r");
    assert_eq!(pty.exit_code(), 0);
    pty.wait_for("Paris");
    assert_eq!(world.default_model().as_deref(), Some("tiny"));
}

#[test]
fn bash_completes_models_and_conversations() {
    let (world, model) = (World::new(), Provider::start([]));
    world.claw("pull qwen3:4b").ends(0, &[]);
    world.claw(&format!("run {} Hello", model.flags())).ends(0, &[]);
    write(&world, "claw.bash", &world.claw("completions bash").ends(0, &[]));
    let complete = |line: &str| {
        let script =
            r#"claw() { "$CLAW" "$@"; }; . ./claw.bash; COMP_LINE=$0 COMP_POINT=${#0}; _claw; echo "${COMPREPLY[@]}""#;
        let mut bash = assert_cmd::Command::new("bash");
        bash.env("CLAW", env!("CARGO_BIN_EXE_claw")).env("CLAW_HOME", world.path("home"));
        bash.current_dir(world.path("")).args(["-c", script, line]).ends(0, &[])
    };
    assert_eq!(complete("claw run --model q"), "qwen3:4b\n");
    assert_eq!(complete("claw rm qwen3:"), "4b\n");
    assert_eq!(complete("claw chat -r "), "1\n");
}
