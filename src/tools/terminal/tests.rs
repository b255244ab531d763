use serde_json::{Value, json};

use super::Sessions;
use super::sessions::MAX_SESSIONS;
use crate::testing::Scratch;
use crate::{Confinement, Sandbox};

const SERVER: &str = "python3 -m http.server 8123";
const FETCH: &str = "python3 -c \"import urllib.request as r; print(r.urlopen('http://127.0.0.1:8123/a.txt').read())\"";

fn start(scratch: &Scratch, command: &str) -> String {
    scratch.call("terminal_start", json!({ "command": command }))
}

/// Calls a tool, and waits for a text, so that a busy machine's pauses do not cut the result short.
fn call_until(scratch: &Scratch, tool: &str, mut arguments: Value, until: &str) -> String {
    arguments["until"] = until.into();
    scratch.call(tool, arguments)
}

#[test]
fn a_question_on_the_terminal_is_answered() {
    let scratch = Scratch::with(&[]);
    let script = "printf 'Name? '; read -r name </dev/tty; echo \"$name\" >name.txt; exit 3";
    let asked = call_until(&scratch, "terminal_start", json!({ "command": script }), "name?");
    assert_eq!(asked, "Name?\n(session 1 is running)");
    let answered = call_until(&scratch, "terminal_send", json!({"text": "Zoë"}), "never printed");
    assert_eq!(answered, "Name? Zoë\n(session 1 has ended: exit status 3)");
    assert_eq!(scratch.bytes("name.txt"), "Zoë\n".as_bytes());
    assert_eq!(scratch.call("terminal_send", json!({"text": "x"})), "error: Session 1 has ended (exit status 3).");
}

#[test]
fn a_control_key_interrupts_and_a_raw_one_is_refused() {
    let scratch = Scratch::with(&[]);
    call_until(&scratch, "terminal_start", json!({"command": "trap 'echo caught; exit 7' INT; echo up; read"}), "up");
    assert!(scratch.call("terminal_send", json!({"text": "a\u{15}b"})).starts_with("error: Call again with text"));
    let text = call_until(&scratch, "terminal_send", json!({"text": "^C"}), "never printed");
    assert!(text.ends_with("caught\n(session 1 has ended: exit status 7)"), "{text}");
}

#[test]
fn a_server_is_reached_by_its_conversation_alone_and_ends_with_it() {
    let (scratch, other) = (Scratch::with(&[("a.txt", "heron")]), Scratch::with(&[]));
    let sandbox = Sandbox::new(&scratch.workspace, Default::default());
    if !cfg!(target_os = "linux") || !matches!(sandbox.confinement(), Confinement::Whole(_)) {
        return eprintln!("skipped: this system gives commands no network of their own");
    }
    let fetches = |scratch: &Scratch| scratch.call("shell_run", json!({ "command": FETCH })).contains("heron");
    let started = call_until(&scratch, "terminal_start", json!({ "command": SERVER }), "serving");
    assert!(started.ends_with("curl -s localhost:8123)"), "{started}");
    assert!(fetches(&scratch) && !fetches(&other));
    let sessions = scratch.workspace.terminals().replace(Sessions::default());
    assert!(sessions.is_any_running() && !fetches(&scratch));
    scratch.workspace.terminals().replace(sessions);
    start(&scratch, "echo another; sleep 60");
    assert!(fetches(&scratch));
    assert!(scratch.call("terminal_stop", json!({"session": 1})).ends_with("(session 1 is stopped)"));
    assert!(!fetches(&scratch));
}

#[test]
fn sessions_and_their_output_are_capped() {
    let scratch = Scratch::with(&[]);
    let text = call_until(&scratch, "terminal_start", json!({"command": "seq 5000"}), "never printed");
    assert!(text.starts_with("(earlier output left out)\n") && text.contains("\n5000\n"), "{text}");
    (0..MAX_SESSIONS).for_each(|_| assert!(start(&scratch, "echo up; sleep 60").ends_with("is running)")));
    assert_eq!(start(&scratch, "true"), "error: 4 sessions are running. End one with terminal_stop.");
    let waited = scratch.call("terminal_read", json!({"until": "ready", "timeout": 1}));
    assert!(waited.ends_with("(session 5 is running, and has not printed \"ready\" in 1s)"), "{waited}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_session_cannot_read_a_secret_that_a_remote_model_may_not_see() {
    let scratch = Scratch::with(&[(".env", "KEY=heron\n")]);
    scratch.workspace.secrets().guard_secrets(true, []);
    let text = call_until(&scratch, "terminal_start", json!({"command": "cat .env"}), "never printed");
    assert!(!text.contains("heron") && text.ends_with("exit status 1)"), "{text}");
}
