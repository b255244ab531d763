//! Tests of `claw launch`, with shell scripts in place of the programs. `scripts/check-clients` runs the real ones.

use std::os::unix::fs::symlink;

use assert_cmd::Command;
use serde_json::Value;

use crate::world::{Outcome, World};

/// Prints its arguments and its environment, and exits with 7.
const STAND_IN: &str = "#!/bin/sh\nprintf 'argument: %s\\n' \"$@\"\n/usr/bin/env\nexit 7\n";

/// A world with stand-ins for the programs. A server that a test has started is stopped on drop.
struct Desk(World);

impl Desk {
    fn new() -> Self {
        let world = crate::run::world();
        let config = "model = \"small.gguf\"\nthreads = 1\nctx = 512\n[serve]\nport = 0\n";
        std::fs::write(world.path("home/config.toml"), config).unwrap();
        std::fs::create_dir(world.path("bin")).unwrap();
        std::fs::write(world.path("stand-in"), STAND_IN).unwrap();
        claw_util::os::make_executable(&world.path("stand-in")).unwrap();
        for name in ["codex", "claude", "opencode"] {
            symlink(world.path("stand-in"), world.path("bin").join(name)).unwrap();
        }
        Self(world)
    }

    fn launch(&self, line: &str) -> Command {
        let mut command = self.0.claw(&format!("launch {line}"));
        command.env("PATH", self.0.path("bin"));
        command
    }

    fn printed(&self, line: &str) -> String {
        String::from_utf8(self.launch(&format!("--print {line}")).assert().success().get_output().stdout.clone())
            .unwrap()
    }

    fn server(&self) -> claw_home::ServerInfo {
        let [server] = claw_home::ServerInfo::running(&claw_home::Home::at(self.0.path("home"))).try_into().unwrap();
        server
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        drop(self.0.claw("stop").output());
    }
}

fn variable<'a>(output: &'a str, name: &str) -> Option<&'a str> {
    output.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
}

#[test]
fn one_server_is_started_and_each_program_is_pointed_at_it() {
    let desk = Desk::new();
    let config = std::fs::read(desk.0.path("home/config.toml")).unwrap();
    let codex = desk.launch("codex -- exec --json").env("OPENAI_API_KEY", "real-key").ends(7, &["claw stop"]);
    let url = desk.server().url;
    let arguments: Vec<_> = codex.lines().filter_map(|line| line.strip_prefix("argument: ")).collect();
    let (settings, own) = arguments.split_at(arguments.len() - 2);
    assert_eq!(own, ["exec", "--json"]);
    let settings: toml::Table = Vec::from_iter(settings.chunks(2).map(|pair| pair[1])).join("\n").parse().unwrap();
    assert_eq!(settings["model_context_window"].as_integer(), Some(512));
    assert_eq!(settings["model_providers"]["claw"]["base_url"].as_str(), Some(&*format!("{url}/v1")));
    assert_eq!((variable(&codex, "OPENAI_API_KEY"), variable(&codex, "CLAW_API_KEY")), (None, Some("claw")));

    let given = [("ANTHROPIC_API_KEY", "real-key"), ("MAX_THINKING_TOKENS", "99"), ("no_proxy", "intranet")];
    let claude = desk.launch("claude small.gguf").envs(given).ends(7, &["window of 512"]);
    for (name, value) in [
        ("ANTHROPIC_BASE_URL", Some(url.as_str())),
        ("ANTHROPIC_MODEL", Some("small")),
        ("ANTHROPIC_API_KEY", None),
        ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", Some("512")),
        ("MAX_THINKING_TOKENS", Some("99")),
        ("NO_PROXY", Some("intranet,127.0.0.1")),
    ] {
        assert_eq!(variable(&claude, name), value, "{name}");
    }

    let opencode =
        desk.launch("opencode small").env("OPENCODE_CONFIG_CONTENT", r#"{"share": "disabled"}"#).ends(7, &[]);
    let settings: Value = serde_json::from_str(variable(&opencode, "OPENCODE_CONFIG_CONTENT").unwrap()).unwrap();
    assert_eq!([&settings["model"], &settings["share"]], ["claw/small", "disabled"]);
    assert_eq!(settings["provider"]["claw"]["models"]["small"]["limit"]["context"], 512);

    assert_eq!(desk.server().url, url);
    assert_eq!(std::fs::read(desk.0.path("home/config.toml")).unwrap(), config);
}

#[test]
fn a_servers_key_is_in_no_argument_and_in_nothing_printed() {
    let desk = Desk::new();
    let started = desk.launch("codex").env("CLAW_API_KEY", "hush-hush").ends(7, &[]);
    let token = desk.server().token;
    assert_eq!(variable(&started, "CLAW_API_KEY"), Some("hush-hush"));
    assert_eq!((started.matches(&token).count(), started.matches("hush-hush").count()), (0, 1));
    let with_wrong_key = desk.launch("codex").env("CLAW_API_KEY", "wrong").ends(7, &[]);
    assert_eq!(variable(&with_wrong_key, "CLAW_API_KEY"), Some(token.as_str()));
    assert_eq!(with_wrong_key.matches(&token).count(), 1);
    let printed = desk.printed("claude");
    assert!(printed.contains("YOUR_CLAW_API_KEY") && !printed.contains(&token), "{printed}");
}

#[test]
fn settings_are_printed_without_a_server() {
    let desk = Desk::new();
    std::fs::write(desk.0.path("home/config.toml"), "ctx = 512\n[serve]\nport = 4321\n").unwrap();
    symlink(desk.0.path("small.gguf"), desk.0.path("it's\"odd.gguf")).unwrap();
    let printed = |name: &str| desk.printed(&format!("{name} it's\"odd.gguf"));
    let (model, url) = ("it's\"odd", "http://127.0.0.1:4321/v1");

    assert_eq!(printed("codex").parse::<toml::Table>().unwrap()["model"].as_str(), Some(model));
    let shell = format!("{}echo \"$ANTHROPIC_MODEL\"", printed("claude"));
    Command::new("/bin/sh").env_clear().args(["-c", &shell]).assert().stdout(format!("{model}\n"));
    for (name, pointer) in [
        ("opencode", "/provider/claw/options/baseURL"),
        ("cline", "/providers/openai-compatible/settings/baseUrl"),
        ("zed", "/language_models/openai_compatible/claw/api_url"),
    ] {
        assert_eq!(serde_json::from_str::<Value>(&printed(name)).unwrap().pointer(pointer).unwrap(), url);
    }
    assert!(printed("continue").contains("contextLength: 512"));
    let other = printed("other");
    assert!(other.contains(url) && !other.contains("YOUR_CLAW_API_KEY"), "{other}");

    let hint = ["in place of YOUR_CLAW_API_KEY"];
    let with_key = desk.launch("--print claude small.gguf").env("CLAW_API_KEY", "hush-hush").ends(0, &hint);
    assert!(with_key.contains("'YOUR_CLAW_API_KEY'") && !with_key.contains("hush-hush"), "{with_key}");
    std::fs::write(desk.0.path("home/config.toml"), "ctx = 512\n[serve]\nhost = '0.0.0.0'\n").unwrap();
    desk.launch("--print claude small.gguf").ends(0, &hint);
    desk.0.claw("ps").ends(0, &["No server is running"]);
}

#[test]
fn a_launch_that_cannot_work_says_why_and_leaves_no_server() {
    let desk = Desk::new();
    desk.0.claw("launch codex").ends(1, &["npm install -g @openai/codex"]);
    desk.launch("zed").ends(1, &["--print"]);
    desk.launch("claude absent").ends(1, &["absent"]);
    std::fs::write(desk.0.path("bad.gguf"), "<html>").unwrap();
    desk.launch("claude bad.gguf").ends(1, &["bad.gguf is not a GGUF"]);
    desk.0.claw("ps").ends(0, &["No server is running"]);
}
