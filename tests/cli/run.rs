//! Tests of `claw run`, `show` and `quickstart` on `smollm2:135m`. The model is too small to answer sensibly, so the
//! tests check mainly the form of its output.

use std::path::PathBuf;
use std::sync::LazyLock;

use assert_cmd::Command;
use serde_json::{Value, json};

use crate::world::{Outcome, QWEN, QWEN_FILE, World};

/// Path of the test model. It is pulled once from the real hub, into a home folder that is kept between runs.
pub static MODEL: LazyLock<PathBuf> = LazyLock::new(|| {
    let claw = |line: &str| {
        let home = std::env::home_dir().unwrap().join(".cache/claw-tests");
        Command::new(env!("CARGO_BIN_EXE_claw")).env("CLAW_HOME", home).args(line.split(' ')).ends(0, &[])
    };
    claw("pull smollm2:135m");
    claw("show smollm2:135m --path").trim().into()
});

/// Returns a world whose default model is a GGUF file outside the store.
pub fn world() -> World {
    let world = World::new();
    std::os::unix::fs::symlink(&*MODEL, world.path("small.gguf")).unwrap();
    configure(&world, "");
    world
}

/// Writes `config.toml` with the extra `lines`. It sets one thread, because tests run in parallel and llama.cpp's
/// threads wait for each other, so they must not share a core.
fn configure(world: &World, lines: &str) {
    std::fs::create_dir_all(world.path("home")).unwrap();
    let config = format!("model = \"small.gguf\"\nthreads = 1\ntemperature = 0\n{lines}");
    std::fs::write(world.path("home/config.toml"), config).unwrap();
}

fn streams(command: &mut Command, code: i32) -> (String, String) {
    let output = command.assert().code(code).get_output().clone();
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn events(stdout: &str) -> Vec<Value> {
    stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_answer_goes_to_stdout_and_llama_cpp_logs_only_when_verbose() {
    let world = world();
    let line = "run small.gguf --no-tools --ctx 512 What is two plus two?";
    let (stdout, stderr) = streams(&mut world.claw(line), 0);
    assert!(!stdout.trim().is_empty() && stdout.ends_with('\n'));
    assert_eq!(stderr, "small: window 512, threads 1, batch 256, KV f16, flash attention\n");
    let (same, log) = streams(world.claw(line).arg("-v"), 0);
    assert!(same == stdout && log.contains("llama_context"), "{log}");
    assert!(world.hub.state().requests.is_empty());
}

#[test]
fn piped_input_is_context_or_else_the_goal() {
    let world = world();
    let prompt_tokens = |goal: &str, input: &str| {
        let mut claw = world.claw(format!("run --no-tools --json --max-tokens 1 {goal}").trim());
        let events = events(&streams(claw.write_stdin(input), 4).0);
        events.iter().find_map(|event| event["prompt_tokens"].as_u64()).unwrap()
    };
    assert_eq!(prompt_tokens("", "\u{feff}Explain\r\n"), prompt_tokens("Explain", ""));
    assert!(prompt_tokens("Explain", &"word ".repeat(100)) > prompt_tokens("Explain", "") + 100);
    world.claw("run").write_stdin("").ends(1, &["there is no goal"]);
    world.claw("run Explain").write_stdin(b"\xff\xfd\0".to_vec()).ends(1, &["piped input", "binary file"]);
}

#[test]
fn with_tools_every_line_of_json_is_an_event_and_the_last_decides_the_exit() {
    let world = world();
    let output = world.claw("run --json --max-steps 2 --max-tokens 60 What is 2 + 2?").output().unwrap();
    let events = events(str::from_utf8(&output.stdout).unwrap());
    let last = events.last().unwrap();
    assert_eq!([&events[0]["type"], &events[2]["type"], &last["type"]], ["start", "reading", "end"]);
    assert_ne!(last["ending"], "error");
    assert_eq!(output.status.success(), last["ending"] == "answered");
}

#[test]
fn an_answer_satisfies_its_schema_and_a_bad_schema_is_refused_first() {
    let world = world();
    let schema = json!({"properties": {"n": {"type": "integer", "minimum": 7, "maximum": 7}}, "required": ["n"], "type": "object", "additionalProperties": false});
    std::fs::write(world.path("s.json"), schema.to_string()).unwrap();
    let (stdout, _) = streams(&mut world.claw("run --no-tools --schema s.json Count"), 0);
    assert_eq!(serde_json::from_str::<Value>(&stdout).unwrap(), json!({"n": 7}));
    std::fs::write(world.path("s.json"), r#"{"type": "string", "minLength": 5, "maxLength": 2}"#).unwrap();
    world.claw("run --model absent.gguf --schema s.json Count").ends(1, &["s.json", "minLength"]);
}

#[test]
fn flags_override_the_config_and_a_wrong_key_is_named() {
    let world = world();
    configure(&world, "no_tools = true\nctx = 256\nmax_tokens = 2\n");
    world.claw("run Tell a story").ends(4, &["window 256", "--max-tokens"]);
    world.claw("run --ctx 512 Tell a story").ends(4, &["window 512"]);
    world.claw("run --no-tools=false Tell a story").ends(1, &["the window holds 256", "--ctx"]);
    configure(&world, "contxt = 256\n");
    world.claw("run Hello").ends(1, &["config.toml, line 4", "contxt"]);
}

#[test]
fn a_model_that_cannot_run_is_a_short_error_that_names_its_file() {
    let world = world();
    let whole = std::fs::read(&*MODEL).unwrap();
    // Returns the model file with one byte replaced, `skip` bytes into the value after this key and its type.
    let with = |key: &str, skip: usize, byte: u8| {
        let mut bytes = whole.clone();
        bytes[whole.windows(key.len()).position(|it| it == key.as_bytes()).unwrap() + key.len() + 4 + skip] = byte;
        bytes
    };
    for (bytes, cause) in [
        (Vec::new(), "not a GGUF"),
        (b"<html>Sign in</html>".to_vec(), "not a GGUF"),
        (whole[..1000].to_vec(), "cut short"),
        (whole[..whole.len() - 100].to_vec(), "cut short"),
        (with("general.architecture", 8, b'z'), "unknown model architecture"),
        (with("llama.embedding_length", 0, 1), "llama.cpp cannot"),
        (with("llama.block_count", 0, 0), "llama.cpp cannot"),
    ] {
        std::fs::write(world.path("bad.gguf"), bytes).unwrap();
        let said = world.claw("run --model bad.gguf Hello").ends(1, &["bad.gguf", cause]);
        assert_eq!(said.lines().count(), 1, "{said}");
    }
    world.claw("run absent.gguf Hello").ends(1, &["there is no file absent.gguf"]);
    world.claw("run qwen3:4b").ends(1, &["`claw pull qwen3:4b`"]);
    world.claw("run --ctx 4000000000 Hello").ends(1, &["small.gguf needs", "the largest window that fits"]);
    World::new().claw("run Hello").ends(1, &["no model is installed"]);
}

#[test]
fn show_says_which_template_is_used_and_prints_what_the_model_is_given() {
    let world = world();
    world.claw("show").ends(0, &["smollm2", "claw's smollm2.jinja, because the model's own drops tools"]);
    world
        .claw("show small.gguf --prompt --goal Ahoy")
        .ends(0, &["file_change", "Ahoy<|im_end|>\n<|im_start|>assistant\n"]);
    world.claw("show --grammar").ends(0, &["root ::=", "\"shell_run\""]);
    let tools = json!([{"type": "function", "function": {"name": "ping"}}]);
    let chat = json!({"messages": [{"role": "developer", "content": "Be terse."}], "tools": tools});
    std::fs::write(world.path("chat.json"), chat.to_string()).unwrap();
    world.claw("show --prompt --grammar --chat chat.json").ends(0, &["Be terse.", "\"ping\"", "root ::="]);
}

#[test]
fn a_model_pulled_from_the_hub_runs() {
    let world = World::new();
    world.hub.put(QWEN, QWEN_FILE, &std::fs::read(&*MODEL).unwrap());
    world.claw("pull qwen3:4b").ends(0, &[]);
    world
        .claw("run --no-tools --threads 1 --temperature 0 Name the capital of France.")
        .ends(0, &["qwen3:4b", "Paris"]);
}

#[test]
fn quickstart_says_when_the_hub_refuses_a_model_and_takes_the_next() {
    let world = world();
    // Every provider that quickstart looks for points to this listener, which answers one model listing.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let providers =
        ["ollama", "lmstudio", "llama-server", "vllm"].map(|name| format!("providers.{name}.url = '{url}'\n"));
    configure(&world, &format!("max_tokens = 1\n{}", providers.concat()));
    std::thread::spawn(move || {
        use std::io::{BufRead, Write};
        let mut client = listener.accept().unwrap().0;
        std::io::BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
        client.write_all(b"HTTP/1.0 200 OK\r\n\r\n{\"data\": [{\"id\": \"theirs\"}]}").unwrap();
    });
    let entry = |name: &str, source: &str| format!("[[model]]\nname = \"{name}\"\nsources = [\"{source}\"]\n");
    let catalog =
        ["starters = [\"huge\", \"gated\", \"open\"]\n", &entry("gated", "a/gated"), &entry("open", "a/open")];
    let huge = entry("huge", "a/open") + "size = \"900 TB\"\n";
    std::fs::write(world.path("home/models.toml"), catalog.concat() + &huge).unwrap();
    world.hub.put("a/open", "open-Q8_0.gguf", &std::fs::read(&*MODEL).unwrap());
    // One token cannot finish the task, and the exit status must say so.
    let said =
        world.claw("quickstart").ends(4, &["is gated.", "The hub refuses it", "open is installed", "A first task"]);
    assert!(said.contains("/theirs") && !said.contains("huge"), "{said}");
}

#[test]
fn the_version_names_the_features_in_use() {
    World::new().claw("--version").ends(0, &[env!("CARGO_PKG_VERSION"), "CPU: ", "kernels: ", "threads: "]);
}
