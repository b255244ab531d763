//! Tests on the device that `CLAW_TEST_DEVICE` names, which `scripts/check-gpu` sets for all engine tests.

use super::*;
use crate::testing::small_model;

#[tokio::test]
async fn a_forced_call_is_valid_on_the_chosen_device() {
    let (settings, on_gpu) = (settings(), std::env::var("CLAW_TEST_DEVICE").is_ok_and(|name| name != "CPU"));
    let engine = Engine::load(small_model(), &settings).unwrap();
    assert!(!on_gpu || engine.fit().gpu_layers > 0, "{engine:?}");
    let tools = vec![tool("weather", json!({"city": {"enum": ["Oslo", "Paris"]}}))];
    let request = Request { tools, tool_choice: ToolChoice::Required, ..asking("Is it raining in Paris?", 60) };
    let call = &hear(engine.chat(request)).await.unwrap().reply.calls[0];
    let (valid, arguments) =
        ([json!({"city": "Oslo"}), json!({"city": "Paris"})], serde_json::from_str(&call.arguments).unwrap());
    assert!(call.name == "weather" && valid.contains(&arguments), "{call:?}");
}
