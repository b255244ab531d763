//! Tests of reading scans, images and recordings with scripted models.

use std::sync::Mutex;

use serde_json::json;

use super::*;
use crate::intent::tests::{call, output};
use crate::testing::Scratch;
use crate::{Scope, Source};
use claw_testing::scripted::{Scripted, says};

const GIF: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
const INK: &str = "50 700 200 20 re f";

/// Models with one reply for each time that the vision model is opened, or a recording is transcribed.
#[derive(Debug)]
struct Pulled(Mutex<Vec<&'static str>>);

impl SenseModels for Pulled {
    fn has_vision(&self) -> bool {
        true
    }

    fn has_speech(&self) -> bool {
        true
    }

    fn open_vision(&self) -> BoxFuture<'_, Result<Box<dyn Model>, String>> {
        let model = Scripted::new([says(self.0.lock().unwrap().remove(0))]);
        Box::pin(async { Ok(Box::new(model) as Box<dyn Model>) })
    }

    fn transcribe(&self, _: Arc<[u8]>, _: Note) -> BoxFuture<'_, Result<String, String>> {
        Box::pin(async { Ok(self.0.lock().unwrap().remove(0).to_owned()) })
    }
}

fn scratch(path: &str, bytes: &[u8], replies: &[&'static str]) -> Scratch {
    let mut scratch = Scratch::with(&[("notes.txt", "Buy milk."), ("plans.txt", "Go home.")]);
    std::fs::write(scratch.path(path), bytes).unwrap();
    let models = (!replies.is_empty()).then(|| Arc::new(Pulled(Mutex::new(replies.to_vec()))) as Arc<dyn SenseModels>);
    scratch.workspace = scratch.workspace.with_sense_models(models);
    scratch
}

/// Returns a PDF file whose pages have these drawing commands.
fn pdf(pages: &[&str]) -> Vec<u8> {
    let kids: String = (0..pages.len()).map(|index| format!("{} 0 R ", 3 + 2 * index)).collect();
    let mut objects =
        vec!["<</Type/Catalog/Pages 2 0 R>>".to_owned(), format!("<</Type/Pages/Kids[{kids}]/Count {}>>", pages.len())];
    for drawing in pages {
        objects.push(format!("<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents {} 0 R>>", objects.len() + 2));
        objects.push(format!("<</Length {}>>\nstream\n{drawing}\nendstream", drawing.len()));
    }
    let (mut file, mut offsets) = ("%PDF-1.4\n".to_owned(), String::new());
    for (number, object) in (1..).zip(&objects) {
        offsets += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let (size, start) = (objects.len() + 1, file.len());
    let trailer = format!("trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{start}\n%%EOF\n");
    format!("{file}xref\n0 {size}\n0000000000 65535 f \n{offsets}{trailer}").into_bytes()
}

#[tokio::test]
async fn a_scan_in_the_folder_is_read_once_and_its_blank_page_never() {
    let scratch = scratch("a.pdf", &pdf(&["", INK]), &["The rent is 900 euros."]);
    for _ in 0..2 {
        let model = Scripted::new([says("The rent is 900 euros.")]);
        let arguments = json!({"path": ".", "question": "How high is the rent?"});
        let output = output(&scratch, &model, "file_ask", arguments, Scope::Lines).await.unwrap();
        assert!(matches!(output.source, Some(Source::Passage { page: Some(2), quote: Some(_), .. })), "{output:?}");
        assert!(output.footnote.unwrap().ends_with("A model turned a.pdf into text, and may have made mistakes."));
    }
    assert_eq!(scratch.workspace.reader().read_text("a.pdf").unwrap().body.trim(), "The rent is 900 euros.");
}

#[tokio::test]
async fn a_changed_recording_is_transcribed_again() {
    let scratch = scratch("a.ogg", b"first", &["Call Ana.", "Call Tom."]);
    let read = async || call(&scratch, &Scripted::new([]), "file_read", json!({"path": "a.ogg"}), Scope::Lines).await;
    assert!(read().await.contains("Call Ana."));
    assert!(read().await.contains("Call Ana."));
    scratch.put("a.ogg", "the second");
    assert!(read().await.contains("Call Tom."));
}

#[tokio::test]
async fn a_vision_model_looks_for_a_blind_one() {
    let arguments = json!({"path": "a.GIF", "question": "What colour is it?"});
    let scratch = scratch("a.GIF", GIF, &["Black."]);
    assert_eq!(call(&scratch, &Scripted::new([]), "file_ask", arguments, Scope::Lines).await, "Black.");
}

#[tokio::test]
async fn without_a_model_the_error_names_the_command_that_gets_one() {
    for (path, bytes) in [("a.gif", GIF), ("a.pdf", &pdf(&[INK])), ("a.mp3", b"sound")] {
        let arguments = json!({"path": path, "question": "What is it?"});
        let told = call(&scratch(path, bytes, &[]), &Scripted::new([]), "file_ask", arguments, Scope::Lines).await;
        assert!(told.starts_with("error: ") && told.contains(path) && told.contains("`claw pull "), "{told}");
    }
}

#[test]
fn a_loop_is_cut_and_a_repeated_item_is_not() {
    assert_eq!(without_loop(&format!("Menu\n{}Te", "Tea\n2.50\n".repeat(40))), "Menu\nTea\n2.50");
    let receipt = "Tea 2.50\n".repeat(6) + "Total 15.00";
    assert_eq!(without_loop(&receipt), receipt);
}
