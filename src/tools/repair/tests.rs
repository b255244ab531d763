//! Tests that repair a small Python project with a scripted model.

use serde_json::json;

use crate::Scope;
use crate::intent::tests::call;
use crate::testing::Scratch;
use crate::workspace::listing;
use claw_testing::scripted::{Scripted, says};

const TEST: &str = "import unittest\nfrom shop import total, label\n\nclass Shop(unittest.TestCase):\n    def test_label(self):\n        \
    self.assertEqual(label(1), '1')\n\n    def test_sum(self):\n        self.assertEqual(total([2, 3]), 10)\n";
const RIGHT: &str = "def label(n):\r\n    return str(n)\r\n\r\ndef double(n):\r\n    return n + n\r\n\r\ndef total(prices):\r\n    return double(sum(prices))\r\n";

/// Runs a repair, and returns the resulting source and the tool result.
async fn repaired(source: &str, replies: &[&str]) -> (String, String) {
    let scratch = Scratch::with(&[("shop.py", source), ("test_shop.py", TEST)]);
    let model = Scripted::new(replies.iter().map(|reply| says(&format!("It is wrong.\n```py\n{reply}\n```"))));
    let told =
        call(&scratch, &model, "file_repair_command", json!({"command": "python3 -m unittest"}), Scope::Lines).await;
    assert_eq!(listing(&scratch.workspace, ".", 999), "shop.py\ntest_shop.py");
    assert_eq!(scratch.bytes("test_shop.py"), TEST.as_bytes());
    (String::from_utf8(scratch.bytes("shop.py")).unwrap(), told)
}

#[tokio::test]
async fn a_common_slip_in_a_function_that_the_test_only_reaches_is_undone_without_the_model() {
    let (source, told) = repaired(&RIGHT.replace("n + n", "n - n"), &[]).await;
    assert_eq!(source, RIGHT);
    assert!(told.ends_with("With that, `python3 -m unittest` passes."), "{told}");
}

#[tokio::test]
async fn of_several_repairs_only_the_one_that_passes_is_kept() {
    let (wrong, right) = ("return double(min(prices))", "return double(sum(prices))");
    let replies = ["So.", wrong, "def total(prices):\n    return 0", "So.", "pass", "So.", right];
    assert_eq!(repaired(&RIGHT.replace("sum(", "len("), &replies).await.0, RIGHT);
}

#[tokio::test]
async fn if_no_repair_passes_the_files_stay_as_they_were() {
    let wrong = RIGHT.replace("sum(", "len(");
    let (source, told) = repaired(&wrong, &["def total(prices):\n    return 0"; 11]).await;
    assert_eq!(source, wrong);
    assert!(told.contains("none passes. No file was changed."), "{told}");
}

#[tokio::test]
async fn a_command_that_passes_is_not_repaired() {
    assert!(repaired(RIGHT, &[]).await.1.contains("passes already"));
}
