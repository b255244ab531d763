//! Tests of `claw bench` and `claw cache` on a small model. They check that results exist, and not their values.

use serde_json::Value;

use crate::run::world;
use crate::world::{Outcome, files_in};

#[test]
fn a_run_can_be_stored_compared_and_drawn_and_leaves_the_cache_alone() {
    let world = world();
    let run = world.claw("bench --only call|memory --rounds 2 --json").assert().success();
    std::fs::write(world.path("before.json"), &run.get_output().stdout).unwrap();
    let report: Value = serde_json::from_slice(&run.get_output().stdout).unwrap();
    assert_eq!((&report["version"], report["figures"][0]["samples"].as_array().unwrap().len()), (&1.into(), 2));

    world
        .claw("bench --only call|grammar --rounds 1 --compare before.json --html")
        .ends(0, &["EARLIER", "×", "full mask"]);
    assert!(std::fs::read_to_string(world.path("claw-bench.html")).unwrap().contains("short call"));
    assert!(!world.path("home/cache").exists());
}

#[test]
fn invalid_bench_arguments_are_explained() {
    let world = world();
    world.claw("bench --only nothing").ends(1, &["prose, prefix"]);
    std::fs::write(world.path("other.json"), "{}").unwrap();
    world.claw("bench --compare other.json").ends(1, &["other.json is not what"]);
    world.claw("bench --ctx 256").ends(1, &["raise --ctx"]);
}

#[test]
fn a_warmed_prefix_is_not_prefilled_again_until_the_cache_is_cleared() {
    let world = world();
    std::fs::create_dir(world.path("work")).unwrap();
    world.claw("cache warm").ends(0, &["have been read"]);
    let said =
        world.claw("run -m ../small.gguf --json --max-tokens 1 Hello").current_dir(world.path("work")).ends(4, &[]);
    let usages: Vec<_> = said.lines().filter(|line| line.contains("cached_tokens")).collect();
    let [question, turn] = usages[..] else { panic!("{said}") };
    // The model's answer to the side question may add a tool group to the goal's prompt.
    for (usage, least, most_new) in [(question, 500, 40), (turn, 2000, 250)] {
        let usage: Value = serde_json::from_str(usage).unwrap();
        let [cached, all] = ["cached_tokens", "prompt_tokens"].map(|key| usage[key].as_u64().unwrap());
        assert!(cached > least && all - cached < most_new, "{usage}");
    }
    world.claw("cache list").ends(0, &["TOKENS", "of 6.0 GB"]);
    world.claw("cache clear").ends(0, &["freed"]);
    assert!(files_in(&world.path("home/cache")).is_empty());
}

#[test]
fn show_estimates_the_memory_fit_of_a_model_that_is_not_installed() {
    world().claw("show smollm2:360m").ends(0, &["not installed", "fits in", "window 8192"]);
}
