//! Tests of `--offline` and its environment variables.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;

use crate::world::{Outcome, World};

#[test]
fn the_offline_flag_and_variables_block_requests_to_the_hub() {
    let world = World::new();
    world.claw("pull qwen3:4b --offline").ends(1, &["--offline forbids", "claw import"]);
    for (variable, value) in [("CLAW_OFFLINE", "1"), ("HF_HUB_OFFLINE", "True")] {
        world.claw("pull qwen3:4b").env(variable, value).ends(1, &[variable]);
    }
    assert!(world.hub.state().requests.is_empty());
    world.claw("pull qwen3:4b").env("CLAW_OFFLINE", "0").ends(0, &[]);
    world.claw("pull qwen3:4b --offline").ends(0, &["already installed"]);
}

#[test]
fn offline_mode_blocks_remote_model_and_mcp_servers() {
    let world = World::new();
    world.claw("--offline run --url http://claw.invalid Hello").ends(1, &["forbids connecting to claw.invalid"]);
    std::fs::create_dir_all(world.path("home")).unwrap();
    let servers = json!({"mcpServers": {"far": {"url": "http://claw.invalid/mcp"}}});
    std::fs::write(world.path("home/mcp.json"), servers.to_string()).unwrap();
    world.claw("--offline mcp test far").ends(1, &["forbids connecting"]);
}

#[test]
fn a_program_that_claw_starts_cannot_connect() {
    let (world, listener) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    listener.set_nonblocking(true).unwrap();
    let script = format!("touch ran; echo > /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    std::fs::create_dir_all(world.path("home")).unwrap();
    let servers = json!({"mcpServers": {"caller": {"command": "/bin/bash", "args": ["-c", script]}}});
    std::fs::write(world.path("home/mcp.json"), servers.to_string()).unwrap();

    world.claw("--offline mcp test caller").ends(1, &[]);
    assert!(world.path("home/ran").exists());
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    world.claw("mcp test caller").ends(1, &[]);
    assert!(listener.accept().is_ok());
}
