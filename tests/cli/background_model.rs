//! Tests of the background model, on `smollm2:135m`.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use assert_cmd::Command;
use rustix::process::{Pid, Signal, kill_process};

use crate::run::world;
use crate::world::{Outcome, World};

const QUESTION: &str = "run --no-tools --ctx 512 Name the capital of France.";

fn keeping(world: &World, seconds: u32, line: &str) -> Command {
    let mut command = world.claw(line);
    // A host that held the test's pipes would keep it waiting.
    command.env("CLAW_KEEP_LOADED", seconds.to_string()).timeout(Duration::from_secs(100));
    command
}

/// Starts a run whose reply has no end in sight, and returns once it has begun.
fn start_long_run(world: &World) -> Child {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_claw"));
    command.env_clear().env("CLAW_HOME", world.path("home")).current_dir(world.path(""));
    command.args("run --no-tools --ctx 512 --json --schema long.json Count".split(' '));
    std::fs::write(world.path("long.json"), r#"{"type": "array", "items": {"const": 1}, "minItems": 500}"#).unwrap();
    let mut run = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut events = Vec::new();
    while !events.ends_with(b"\"answer\"") {
        events.push(0);
        run.stdout.as_mut().unwrap().read_exact(events.last_chunk_mut::<1>().unwrap()).unwrap();
    }
    run
}

/// Returns the host's row in `claw ps`.
fn row(world: &World) -> Option<String> {
    world.claw("ps").ends(0, &[]).lines().find(|line| line.contains("(background)")).map(str::to_owned)
}

fn host(world: &World) -> Option<Pid> {
    Pid::from_raw(row(world)?.rsplit(' ').next()?.parse().ok()?)
}

#[track_caller]
fn wait_until(is_so: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(30));
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn runs_share_one_host_until_other_flags_replace_it_or_it_is_stopped() {
    let world = world();
    let [first, second] = std::thread::scope(|threads| {
        let run = || keeping(&world, 600, QUESTION).ends(0, &["Paris"]);
        [threads.spawn(run), threads.spawn(run)].map(|thread| thread.join().unwrap())
    });
    assert!(first.contains("window 512") && second.contains("window 512"));
    let pid = host(&world).unwrap();
    let folder = world.path("home/background-model");
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    if cfg!(target_os = "linux") {
        assert_eq!(std::fs::read_link(format!("/proc/{pid}/cwd")).unwrap().to_str(), Some("/"));
    }

    // An error of the engine keeps its kind, and a run with tools uses the same host.
    keeping(&world, 600, "run --ctx 512 Hello").ends(1, &["the window holds 512"]);
    assert_eq!(host(&world), Some(pid));
    keeping(&world, 600, &QUESTION.replace("512", "256")).ends(0, &["window 256", "Paris"]);
    assert_ne!(host(&world).unwrap(), pid);

    world.claw("stop other").ends(1, &["other is not loaded"]);
    world.claw("stop small.gguf").ends(0, &["stopped the background model"]);
    assert_eq!(folder.read_dir().unwrap().count(), 0);
}

#[test]
fn either_side_may_be_killed_and_a_host_in_use_is_left_alone() {
    let world = world();
    let mut run = start_long_run(&world);
    kill_process(host(&world).unwrap(), Signal::KILL).unwrap();
    let mut said = String::new();
    run.stdout.take().unwrap().read_to_string(&mut said).unwrap();
    assert!(said.contains("the background model was stopped"), "{said}");
    assert_eq!(run.wait().unwrap().code(), Some(1));

    let mut run = start_long_run(&world);
    let pid = host(&world).unwrap();
    kill_process(Pid::from_child(&run), Signal::STOP).unwrap();
    keeping(&world, 600, &QUESTION.replace("512", "256")).ends(0, &["window 256", "Paris"]);
    assert!(row(&world).unwrap().contains("(in use)"));
    run.kill().unwrap();
    run.wait().unwrap();
    wait_until(|| row(&world).unwrap().contains("in 5 min"));
    assert_eq!(host(&world), Some(pid));

    std::fs::remove_file(world.path("small.gguf")).unwrap();
    wait_until(|| host(&world).is_none());
}

#[test]
fn the_host_ends_by_itself_or_for_a_run_that_loads_its_own_model() {
    let world = world();
    let socket = world.path("home/background-model/socket");
    let kept = keeping(&world, 1, QUESTION).ends(0, &["Paris"]);
    wait_until(|| !socket.exists());

    keeping(&world, 600, QUESTION).ends(0, &[]);
    assert!(socket.exists());
    world.claw("config set keep_loaded 0").ends(0, &[]);
    assert_eq!(world.claw(QUESTION).env_remove("CLAW_KEEP_LOADED").ends(0, &[]), kept);
    assert!(!socket.exists());
    world.claw(QUESTION).env("CLAW_KEEP_LOADED", "long").ends(1, &["CLAW_KEEP_LOADED", "number of seconds"]);
}

#[test]
fn a_model_that_cannot_be_loaded_gives_its_error_and_leaves_no_host() {
    let world = world();
    std::fs::write(world.path("bad.gguf"), "<html>").unwrap();
    keeping(&world, 600, "run bad.gguf Hello").ends(1, &["bad.gguf", "not a GGUF"]);
    wait_until(|| !world.path("home/background-model/socket").exists());
}
