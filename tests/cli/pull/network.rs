//! Tests of downloads over unreliable connections, and of hubs that refuse requests.

use std::time::{Duration, Instant};

use crate::hub::{Fault, Hub, RateLimit};
use crate::world::{Outcome, QWEN, QWEN_FILE, World, files_in, gguf};

const FROM_60_PERCENT: Option<&str> = Some("60000-99999");

fn world_with(faults: &[Fault]) -> World {
    let world = World::new();
    world.hub.state().faults.extend(faults);
    world
}

#[track_caller]
fn assert_ranges(world: &World, expected: &[Option<&str>]) {
    let downloads = world.hub.downloads();
    assert_eq!(downloads.iter().map(|request| request.range.as_deref()).collect::<Vec<_>>(), expected);
}

/// Returns a world in which one pull has failed at 60%.
fn interrupted() -> World {
    let world = world_with(&[Fault::Drop, Fault::Status(400)]);
    world.claw("pull qwen3:4b").ends(1, &["400"]);
    assert!(world.models().is_empty());
    world.hub.state().requests.clear();
    world
}

#[test]
fn a_dropped_download_resumes() {
    let world = world_with(&[Fault::Drop, Fault::Status(503)]);
    world.claw("pull qwen3:4b").ends(0, &["retrying"]);
    assert_ranges(&world, &[None, FROM_60_PERCENT, FROM_60_PERCENT]);
    world.assert_holds(&[0]);
}

#[test]
fn a_download_survives_many_drops_while_it_makes_progress() {
    let world = world_with(&[Fault::Drop; 7]);
    world.claw("pull qwen3:4b").ends(0, &[]);
    world.assert_holds(&[0]);
}

#[test]
fn a_download_resumes_in_a_new_process() {
    let world = interrupted();
    world.claw("pull qwen3:4b").ends(0, &["resuming"]);
    assert_ranges(&world, &[FROM_60_PERCENT]);
    world.assert_holds(&[0]);
}

#[test]
fn a_file_that_changed_on_the_hub_is_not_resumed() {
    let world = interrupted();
    world.hub.put(QWEN, QWEN_FILE, &gguf(1));
    world.claw("pull qwen3:4b").ends(0, &[]);
    world.assert_holds(&[1]);
}

#[test]
fn rm_clears_an_unfinished_pull() {
    let world = interrupted();
    assert_eq!(files_in(&world.path("home/downloads")).len(), 1);
    world.claw("rm qwen3:4b").ends(0, &["removed"]);
    world.assert_holds(&[]);
}

#[test]
fn a_hub_that_ignores_the_range_restarts_the_file() {
    for fault in [Fault::IgnoreRange, Fault::IgnoreRangeUnsized] {
        let world = world_with(&[Fault::Drop, fault]);
        world.claw("pull qwen3:4b").ends(0, &["starting again"]);
        assert_ranges(&world, &[None, FROM_60_PERCENT, None]);
        world.assert_holds(&[0]);
    }
}

#[test]
fn a_flipped_byte_installs_nothing_and_does_not_spoil_the_next_pull() {
    for summary_only in [false, true] {
        let world = world_with(&[Fault::FlipByte]);
        world.hub.state().summary_only = summary_only;
        world.claw("pull qwen3:4b").ends(1, &["SHA-256", QWEN_FILE]);
        world.assert_holds(&[]);
        world.claw("pull qwen3:4b").ends(0, &[]);
        world.assert_holds(&[0]);
    }
}

#[test]
fn a_stalled_download_times_out_and_resumes() {
    let world = world_with(&[Fault::Stall]);
    world.claw("pull qwen3:4b").env("HF_HUB_DOWNLOAD_TIMEOUT", "2").ends(0, &["timed out", "retrying"]);
    assert_ranges(&world, &[None, FROM_60_PERCENT]);
    world.assert_holds(&[0]);
}

#[test]
fn pull_gives_up_on_a_hub_that_keeps_failing() {
    let world = world_with(&[Fault::Status(503); 20]);
    world.claw("pull qwen3:4b").ends(1, &["503", "try again later"]);
    assert_eq!(world.hub.downloads().len(), 5);
}

fn rate_limited(applies_to: &'static str, header: &'static str, seconds: u64) -> World {
    let (world, lasts) = (World::new(), Duration::from_secs(seconds));
    world.hub.state().rate_limit = Some(RateLimit { applies_to, header, lasts, began: None });
    world
}

#[test]
fn the_rate_limit_is_waited_out_at_each_step() {
    std::thread::scope(|scope| {
        for (applies_to, header, summary_only) in [
            ("/tree/", "ratelimit: \"api\";r=0;t=1", false),
            ("?blobs", "retry-after: 1", true),
            ("HEAD ", "retry-after: 1", true),
            ("/resolve/", "ratelimit: \"resolvers\";r=0;t=1", false),
        ] {
            scope.spawn(move || {
                let world = rate_limited(applies_to, header, 1);
                world.hub.state().summary_only = summary_only;
                let said = world.claw("pull qwen3:4b").ends(0, &["rate limit is reached", "10 minutes at most"]);
                assert!(!said.contains("no SHA-256"), "{said}");
                world.assert_holds(&[0]);
            });
        }
    });
}

#[test]
fn a_rate_limit_that_lasts_too_long_is_reported_without_waiting() {
    for applies_to in ["/tree/", "/resolve/"] {
        for header in ["ratelimit: \"api\";r=0;t=3600", "retry-after: 3600"] {
            let world = rate_limited(applies_to, header, 3600);
            let said = world.claw("pull qwen3:4b").ends(1, &["3600 s", "HF_TOKEN"]);
            assert!(!said.contains("retrying"), "{said}");
        }
    }
}

#[test]
fn a_rate_limited_cdn_does_not_get_the_token() {
    let (world, cdn) = (World::new(), rate_limited("/resolve/", "ratelimit: \"cdn\";r=0;t=3600", 3600));
    world.hub.state().cdn = Some(cdn.hub.url.clone());
    world.claw("pull qwen3:4b").env("HF_TOKEN", "hf_secret").ends(1, &["3600 s"]);
    assert!(cdn.hub.state().requests.iter().all(|request| request.authorization.is_none()));
}

#[test]
fn a_limited_download_is_never_ahead_of_its_rate() {
    let (world, start) = (World::new(), Instant::now());
    world.claw("pull qwen3:4b --limit-rate 100K").ends(0, &[]);
    assert!(start.elapsed().as_secs() >= 1);
    world.assert_holds(&[0]);
}

#[test]
fn too_little_memory_or_disk_is_reported_before_downloading() {
    let world = World::new();
    world.hub.state().claimed_size = Some(10u64.pow(18));
    world.claw("pull qwen3:4b").ends(1, &["1.0 EB of memory", "--force"]);
    world.claw("pull qwen3:4b --force").ends(1, &["1.0 EB of disk space", "CLAW_HOME"]);
    assert_ranges(&world, &[]);
}

#[test]
fn each_refusal_names_its_cause_and_the_next_step() {
    let world = World::new();
    for (status, advice) in
        [(401, "needs an access token in HF_TOKEN"), (403, "accept its terms"), (404, "check the name")]
    {
        world.hub.state().refusals.insert("me/model".into(), status);
        world
            .claw("pull hf.co/me/model")
            .ends(1, &[&format!("{status} for hf.co/me/model"), "not for strangers", advice]);
    }
}

#[test]
fn the_token_is_sent_only_to_the_hub_and_never_printed() {
    let (world, cdn) = (World::new(), Hub::start());
    cdn.put(QWEN, QWEN_FILE, &gguf(0));
    world.hub.state().cdn = Some(cdn.url.clone());
    world.claw("pull qwen3:4b").env("HF_TOKEN", "hf_secret\r\n").ends(0, &[]);
    world.assert_holds(&[0]);
    assert!(
        world.hub.state().requests.iter().all(|request| request.authorization.as_deref() == Some("Bearer hf_secret"))
    );
    assert!(cdn.state().requests.iter().all(|request| request.authorization.is_none()));

    world.hub.state().refusals.insert("me/model".into(), 401);
    let said = world.claw("-v pull hf.co/me/model").env("HF_TOKEN", "hf_secret").ends(1, &["was not accepted"]);
    assert!(!said.contains("hf_secret"), "{said}");
}

#[test]
fn a_proxy_is_used_unless_the_hub_is_exempt() {
    let (world, proxy) = (World::new(), Hub::start());
    proxy.put(QWEN, QWEN_FILE, &gguf(1));
    world.claw("pull qwen3:4b").env("HTTP_PROXY", &proxy.url).ends(0, &[]);
    assert!(world.hub.state().requests.is_empty());
    world
        .claw("pull qwen3:4b --name unproxied")
        .env("HTTP_PROXY", &proxy.url)
        .env("NO_PROXY", "127.0.0.1")
        .ends(0, &[]);
    world.assert_holds(&[1, 0]);
}

#[test]
fn a_proxy_that_refuses_the_tunnel_is_named() {
    let (world, proxy) = (World::with(Hub::with_private_ca().0), Hub::start());
    world.claw("pull qwen3:4b").env("HTTPS_PROXY", &proxy.url).ends(1, &["cannot reach", "tunnel", "HTTPS_PROXY"]);
    assert_eq!(proxy.state().requests[0].method, "CONNECT");
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "macOS takes its CAs from the keychain")]
fn a_private_ca_is_trusted_once_it_is_named() {
    let (hub, ca) = Hub::with_private_ca();
    let world = World::with(hub);
    std::fs::write(world.path("ca.pem"), ca).unwrap();
    world.claw("pull qwen3:4b").ends(1, &["not trusted", "SSL_CERT_FILE"]);
    world.claw("pull qwen3:4b").env("SSL_CERT_FILE", "ca.pem").ends(0, &[]);
    world.assert_holds(&[0]);
}

#[test]
fn an_invalid_environment_variable_is_named_in_the_error() {
    let world = World::new();
    for (variable, value) in [("HF_ENDPOINT", "mirror"), ("HF_HUB_DOWNLOAD_TIMEOUT", "-1"), ("HF_TOKEN", "two words")] {
        world.claw("pull qwen3:4b").env(variable, value).ends(1, &[variable]);
    }
}
