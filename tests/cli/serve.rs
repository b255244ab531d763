//! Tests of `claw serve`, `ps` and `stop`, and of `claw run` while a server is running.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::run::world;
use crate::world::{Outcome, World};

struct Server {
    process: Child,
    log: BufReader<ChildStderr>,
    url: String,
}

impl Server {
    fn start(world: &World, flags: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_claw"));
        command.env_clear().env("CLAW_HOME", world.path("home")).current_dir(world.folder.path());
        let mut process =
            command.args(["serve", "--port", "0"]).args(flags.split(' ')).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap());
        let ready = log.by_ref().lines().map(Result::unwrap).find(|line| line.starts_with("claw serves")).unwrap();
        Self { process, log, url: ready.split([' ', ';']).nth(2).unwrap().to_owned() }
    }

    /// Asserts a clean exit, and returns the rest of the log.
    fn ended(mut self) -> String {
        let mut rest = String::new();
        self.log.read_to_string(&mut rest).unwrap();
        assert!(self.process.wait().unwrap().success(), "{rest}");
        rest
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}

#[test]
fn run_uses_the_servers_model_and_ps_and_stop_find_it() {
    let world = world();
    world.claw("ps").ends(0, &["No server is running"]);
    let server = Server::start(&world, "--model small.gguf --ctx 512 --api-key hush-hush");
    let question = "--no-tools --temperature 0 --max-tokens 30 Name the capital of France.";
    let served = format!("small: window 512, served by {}", server.url);
    world.claw(&format!("run {question}")).ends(0, &[&served, "Paris"]);
    world.claw(&format!("run --local {question}")).ends(0, &["threads 1", "Paris"]);
    let elsewhere = format!("run --url {} {question}", server.url);
    World::new().claw(&elsewhere).ends(1, &["401", "--api-key"]);
    World::new().claw(&elsewhere).env("CLAW_API_KEY", "hush-hush").ends(0, &[&served, "Paris"]);
    world.claw("run What is in here?").ends(1, &["the window holds 512"]);

    world.claw("ps").ends(0, &["small", "512", "in 10 min", &server.url]);
    world.claw("stop other").ends(1, &["other is not loaded"]);
    world.claw("stop small").ends(0, &["unloaded"]);
    world.claw("ps").ends(0, &["(none)"]);
    world.claw("stop").ends(0, &["stopped"]);
    server.ended();
    World::new().claw(&elsewhere).ends(1, &["cannot reach", "that the server runs"]);
}

#[tokio::test]
async fn sigterm_lets_a_reply_finish_and_the_log_holds_no_key_or_prompt() {
    let world = world();
    let server = Server::start(&world, "-v --model small.gguf --api-key hush-hush");
    let body = json!({"prompt": "Zanzibar: 1, 2, 3,", "max_tokens": 40, "temperature": 0, "stream": true});
    let request = reqwest::Client::new().post(format!("{}/completions", server.url)).bearer_auth("hush-hush");
    let response = request.json(&body).send().await.unwrap();
    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    let text = response.text().await.unwrap();
    assert!(text.contains("\"length\"") && text.ends_with("[DONE]\n\n"), "{text}");
    let log = server.ended();
    assert!(log.contains("/v1/completions: 200") && !log.contains("hush") && !log.contains("Zanzibar"), "{log}");
}

#[tokio::test]
async fn a_file_behind_an_alias_is_known_by_both_names() {
    let world = world();
    std::fs::copy(world.path("small.gguf"), world.path("other.gguf")).unwrap();
    let server = Server::start(&world, "--alias pet=other.gguf");
    for (asked, stopped) in [("pet", "other"), ("other", "pet")] {
        let body = json!({"model": asked, "prompt": "1, 2,", "max_tokens": 1});
        let request = reqwest::Client::new().post(format!("{}/completions", server.url)).json(&body);
        request.send().await.unwrap().error_for_status().unwrap();
        world.claw(&format!("stop {stopped}")).ends(0, &["unloaded"]);
    }
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let world = world();
    world.claw("serve --host 0.0.0.0").ends(1, &["CLAW_API_KEY"]);
    let port = world.hub.url.rsplit(':').next().unwrap();
    world.claw(&format!("serve --port {port}")).ends(1, &["in use", "--port"]);
    std::fs::write(world.path("bad.gguf"), "<html>").unwrap();
    world.claw("serve --port 0 --model bad.gguf").ends(1, &["bad.gguf is not a GGUF"]);
}
