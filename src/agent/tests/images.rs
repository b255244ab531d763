//! Tests of the images that come with a goal.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::*;
use claw_chat::Image;
use claw_tools::{Note, SenseModels};

fn dot(shade: u8) -> Image {
    Image::from_rgb(1, 1, vec![shade; 3]).unwrap()
}

fn images_in(request: &Request) -> Vec<Image> {
    request.images().cloned().collect()
}

/// Returns a model that sees, and takes each goal with an image for a question about it.
fn seeing(replies: impl IntoIterator<Item = Script>) -> Scripted {
    Scripted::new(replies).seeing().choosing("input", "answer question")
}

/// A pulled vision model, which describes an image, reads its text, and then answers the user's words.
#[derive(Debug)]
struct Vision;

impl SenseModels for Vision {
    fn has_vision(&self) -> bool {
        true
    }

    fn has_speech(&self) -> bool {
        false
    }

    fn open_vision(&self) -> BoxFuture<'_, Result<Box<dyn Model>, String>> {
        let model = Scripted::new(["A receipt.", "Total 12.50", "It is 12.50."].map(says));
        Box::pin(async { Ok(Box::new(model) as Box<dyn Model>) })
    }

    fn transcribe(&self, _: Arc<[u8]>, _: Note) -> BoxFuture<'_, Result<String, String>> {
        Box::pin(async { Err("there is no speech model".into()) })
    }
}

impl Bench {
    async fn show(&mut self, goal: &str, image: Image, model: &Scripted) -> Result<StopReason, Error> {
        self.agent.ask(goal, None);
        self.agent.attach([image]);
        self.agent.run(model, &mut self.watcher).await
    }

    fn stored_in(mut self, history: &History) -> Self {
        self.agent = self.agent.continuing(Conversation::default(), Some(history.log("here".into(), None)));
        self
    }
}

#[tokio::test]
async fn an_image_is_stored_once_returns_with_its_conversation_and_goes_with_the_last_one() {
    let home = TempDir::new().unwrap();
    let history = History(Home::at(home.path()).database().unwrap());
    for _ in 0..2 {
        Bench::new(|_| {}).stored_in(&history).show("", dot(1), &seeing([says("A dot.")])).await.unwrap();
    }
    let count = || history.0.read(|it| it.query_row("SELECT count(*) FROM images", [], |row| row.get::<_, u32>(0)));
    assert_eq!(count().unwrap(), 1);

    let stored = history.get(1).unwrap().unwrap();
    let mut bench = Bench::new(|_| {});
    bench.agent = bench.agent.continuing(stored.conversation.clone(), Some(history.log("here".into(), Some(&stored))));
    let model = seeing([answers("Black.")]);
    bench.agent.ask("Which colour?", None);
    bench.agent.run(&model, &mut bench.watcher).await.unwrap();
    assert_eq!(images_in(&model.requests()[0]), [dot(1)]);

    let exported = history.with_images(stored).unwrap();
    assert!(exported.markdown().contains(&dot(1).to_data_url()));
    let json = exported.json();
    assert_eq!(json["images"][json["goals"][0]["images"][0].as_str().unwrap()], dot(1).to_data_url());

    history.delete(&[1]).unwrap();
    assert_eq!(count().unwrap(), 1);
    history.delete(&[2]).unwrap();
    assert_eq!(count().unwrap(), 0);
}

#[tokio::test]
async fn a_database_of_format_4_keeps_its_goals_and_takes_images() {
    let home = TempDir::new().unwrap();
    let migrations = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../home/migrations");
    let schema = (1..=4).map(|number| std::fs::read_to_string(migrations.join(format!("{number}.sql"))).unwrap());
    let rows = r#"PRAGMA user_version = 4; INSERT INTO conversations VALUES (7, 'here', 0, 0, '{}', NULL, 0);
        INSERT INTO goals VALUES (7, 0, '{"words": "Hi", "answer": "Hello"}')"#;
    let old = rusqlite::Connection::open(home.path().join("claw.db")).unwrap();
    old.execute_batch(&(schema.collect::<String>() + rows)).unwrap();

    let history = History(Home::at(home.path()).database().unwrap());
    history.0.write(|it| StoredImage::from(dot(1)).store(it, 7)).unwrap();
    assert_eq!(history.get(7).unwrap().unwrap().conversation.goals[0].answer.as_deref(), Some("Hello"));
    assert_eq!(history.image(&dot(1).hash().to_string()).unwrap(), Some(dot(1)));
}

#[tokio::test]
async fn a_full_window_loses_the_earlier_images_but_not_the_current_one() {
    let full = vec![Err(Error::WindowExceeded { prompt: 9000, window: 8192 })];
    let (mut bench, model) = (Bench::new(|_| {}), seeing([says("One."), full, says("Two."), says("Three.")]));
    for shade in 1..=3 {
        bench.show("What is this?", dot(shade), &model).await.unwrap();
    }
    let sent = Vec::from_iter(model.requests().iter().map(images_in));
    assert_eq!(sent, [vec![dot(1)], vec![dot(1), dot(2)], vec![dot(2)], vec![dot(2), dot(3)]]);
}

#[tokio::test]
async fn a_blind_model_gets_what_a_vision_model_read_as_untrusted_text() {
    let mut bench = Bench::new(|_| {});
    bench.agent.setup.workspace = bench.agent.setup.workspace.clone().with_sense_models(Some(Arc::new(Vision)));
    let model = Scripted::new([says("12.50")]).choosing("input", "answer question");
    assert_eq!(bench.show("How much?", dot(1), &model).await, answered("12.50"));
    let request = &model.requests()[0];
    let told = format!("{:?}", request.messages);
    assert!(["A receipt.", "Total 12.50", "It is 12.50."].iter().all(|part| told.contains(part)), "{told}");
    assert!(images_in(request).is_empty() && bench.agent.has_untrusted_text());
}

#[tokio::test]
async fn without_a_vision_model_the_error_names_one_and_the_conversation_goes_on() {
    let mut bench = Bench::new(|_| {});
    assert_eq!(bench.show("How much?", dot(1), &Scripted::new([])).await, Err(Error::blind()));
    assert_eq!(bench.run("Which port?", [answers("80")]).await, answered("80"));
    assert!(images_in(&bench.requests[0]).is_empty());
}
