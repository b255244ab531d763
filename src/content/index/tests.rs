//! Tests of the index, with files given as strings.

use std::time::{Duration, Instant};

use super::*;

/// A fake embedding model that gives one vector to texts about plumbing and an orthogonal one to all others.
struct Subjects(std::sync::Mutex<usize>);

impl Embedding for Subjects {
    fn name(&self) -> String {
        "subjects".to_owned()
    }

    fn embed(&self, texts: Vec<String>) -> Option<Vec<Vec<u8>>> {
        *self.0.lock().unwrap() += texts.len();
        let is_wet = |text: &String| ["pipe", "plumber"].iter().any(|word| text.contains(word));
        Some(texts.iter().map(|text| packed(if is_wet(text) { &[1.0, 0.0] } else { &[0.0, 1.0] })).collect())
    }
}

fn later() -> Instant {
    Instant::now() + Duration::from_secs(600)
}

/// Updates the index and returns the paths that were read. Each file's text also serves as its version.
fn update(index: &mut Index, files: &[(&str, &str)]) -> Vec<String> {
    let listed: Vec<_> = files.iter().map(|&(path, text)| Listed { path: path.into(), version: text.into() }).collect();
    let mut read = Vec::new();
    index.forget_others(".", &listed).unwrap();
    let reader = |path: &str| {
        read.push(path.to_owned());
        Some(Ok(files.iter().find(|file| file.0 == path)?.1.to_owned().into()))
    };
    assert_eq!(index.update(&listed, later(), reader).unwrap(), 0);
    read
}

fn index_of(files: &[(&str, &str)]) -> Index {
    let mut index = Index::in_memory().unwrap();
    update(&mut index, files);
    index
}

fn found(index: &Index, text: &str, scope: &str, vector: Option<&[u8]>) -> Vec<String> {
    let hits = index.search(&Query { text, scope, vector }).unwrap();
    hits.iter().filter(|hit| hit.is_telling).map(|hit| format!("{}:{}", hit.path, hit.best_line().0 + 1)).collect()
}

#[test]
fn only_changed_files_are_read_again_and_removed_ones_are_forgotten() {
    let mut index = index_of(&[("a", "heron"), ("b", "stork"), ("c", "crane")]);
    assert_eq!(update(&mut index, &[("a", "heron"), ("b", "egret")]), ["b"]);
    assert_eq!(found(&index, "heron egret stork crane", ".", None), ["a:1", "b:1"]);
}

#[test]
fn a_search_is_limited_to_its_file_or_folder() {
    let index = index_of(&[("a/x", "heron"), ("ab/x", "heron"), ("b", "heron")]);
    assert_eq!(found(&index, "heron", "a", None), ["a/x:1"]);
    assert_eq!(found(&index, "heron", "b", None), ["b:1"]);
}

#[test]
fn a_note_is_found_by_its_meaning_once_it_is_embedded_and_keeps_its_vector() {
    let note = format!("The pipe leaks.\n{}", "\nMore words here.\n".repeat(60));
    let mut index = index_of(&[("a", "Buy milk."), ("b", &note)]);
    let model = Subjects(Default::default());
    let vector = &model.embed(vec!["the plumber".into()]).unwrap()[0];
    assert!(index.embed(&model, ".", Instant::now()).unwrap() > 0);
    assert_eq!(found(&index, "the plumber", ".", Some(vector)), [""; 0]);
    assert_eq!(index.embed(&model, ".", later()).unwrap(), 0);
    assert_eq!(found(&index, "the plumber", ".", Some(vector)), ["b:1"]);

    *model.0.lock().unwrap() = 0;
    update(&mut index, &[("a", "Buy milk."), ("b", &format!("{note}End."))]);
    index.embed(&model, ".", later()).unwrap();
    assert_eq!(*model.0.lock().unwrap(), 1);
}

#[test]
fn source_ranks_above_docs_and_tests() {
    let line = "retry_limit = 3\n";
    let index = index_of(&[("README.md", line), ("tests/test_net.py", line), ("src/net.py", line)]);
    assert_eq!(found(&index, "the retry limit", ".", None)[0], "src/net.py:1");
}

#[test]
fn a_name_leads_to_its_definition_and_to_the_files_that_use_it() {
    let index = index_of(&[("a.py", "print(area(2))  # side\n"), ("b.py", "\ndef area(side):\n    pass\n")]);
    let places = index.definitions(&["Area", "other"], ".").unwrap();
    assert_eq!(Vec::from_iter(places.iter().map(|it| (it.path.as_str(), it.line))), [("b.py", 1)]);
    assert_eq!(index.users("side").unwrap(), ["b.py"]);
}

#[test]
fn no_query_is_read_as_syntax() {
    assert_eq!(found(&index_of(&[("a", "heron")]), "heron\" NEAR( * -x:y ^", ".", None), ["a:1"]);
}

#[test]
fn a_damaged_index_is_rebuilt() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("index.db");
    std::fs::write(&file, "no database, though it is long enough to be taken for one".repeat(99)).unwrap();
    update(&mut Index::open(&file).unwrap(), &[("a", "heron")]);
    assert_eq!(found(&Index::open(&file).unwrap(), "heron", ".", None), ["a:1"]);
}
