//! Tests of the request queue, client disconnects, model loading and unloading, and shutdown.

use futures_util::StreamExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::*;
use crate::pool::Purpose;
use claw_chat::Events;

type ReplySender = UnboundedSender<Result<Event, Error>>;

/// A model that accepts each request and lets the test send the rest of the reply.
struct Puppet(UnboundedSender<ReplySender>);

impl Model for Puppet {
    fn chat(&self, _: Request) -> Events {
        let (mouth, mut events) = unbounded_channel();
        mouth.send(Ok(Event::Accepted { prompt_tokens: 1 })).unwrap();
        self.0.send(mouth).unwrap();
        futures_util::stream::poll_fn(move |context| events.poll_recv(context)).boxed()
    }

    fn window(&self) -> usize {
        8192
    }
}

async fn puppet(config: &str) -> (Running, UnboundedReceiver<ReplySender>) {
    let (sender, mouths) = unbounded_channel();
    (start(options(config), Arc::new(Puppet(sender))).await, mouths)
}

#[tokio::test]
async fn a_stream_starts_at_once_and_is_kept_alive() {
    let (server, _mouths) = puppet("").await;
    let mut response = server.post(CHAT, &hello(json!({"stream": true}))).send().await.unwrap();
    assert!(response.chunk().await.unwrap().unwrap().starts_with(b"data: {"));
    assert_eq!(response.chunk().await.unwrap().unwrap(), ": keep-alive\n\n");
}

#[tokio::test]
async fn a_full_queue_answers_429_until_a_client_hangs_up() {
    let (server, mut mouths) = puppet("slots = 1\nqueue = 1").await;
    let streaming = server.post(CHAT, &hello(json!({"stream": true}))).send().await.unwrap();
    let waiting = tokio::spawn(server.post(CHAT, &hello(json!({}))).send());
    let mouths = [mouths.recv().await.unwrap(), mouths.recv().await.unwrap()];

    let refused = server.post(CHAT, &hello(json!({}))).send().await.unwrap();
    assert_eq!((refused.status().as_u16(), refused.headers().contains_key("retry-after")), (429, true));
    assert_eq!(answer(server.get("/health")).await.0, 200);

    drop(streaming);
    waiting.abort();
    for mouth in mouths {
        mouth.closed().await;
    }
    let metrics = server.get("/metrics").send().await.unwrap().text().await.unwrap();
    for line in ["claw_queue_places_free 2", "claw_replies_unfinished_total 2", "completions\",status=\"429\"} 1"] {
        assert!(metrics.contains(line), "{metrics}");
    }
}

#[tokio::test]
async fn a_stopping_server_refuses_new_requests_and_finishes_open_ones() {
    let (server, mut mouths) = puppet("").await;
    let pending = tokio::spawn(answer(server.post(CHAT, &hello(json!({})))));
    let mouth = mouths.recv().await.unwrap();
    server.app.stopping.cancel();
    while server.get("/health").send().await.is_ok() {}
    assert!(!server.ended.is_finished());
    [Ok(Event::Text("Bye".into())), finish(FinishReason::Stop)]
        .into_iter()
        .for_each(|event| mouth.send(event).unwrap());
    drop(mouth);
    assert_eq!(pending.await.unwrap().1["choices"][0]["message"]["content"], "Bye");
    server.ended.await.unwrap();
}

fn names(pool: &Pool) -> Vec<String> {
    pool.loaded().into_iter().map(|(file, ..)| file.name).collect()
}

#[tokio::test(start_paused = true)]
async fn a_model_is_unloaded_when_idle_and_never_while_busy() {
    let pool = Arc::new(Pool::new(Home::at("/nowhere"), Settings::default(), Duration::ZERO));
    let pretend = |name| pool.pretend(file(name), Arc::new(Scripted::new([])), 0);
    let busy = pretend("busy");
    pretend("idle");
    pretend("kept").stay_for(IDLE);
    let sweep = || tokio::time::timeout(Duration::from_secs(3), pool.unload_idle());
    sweep().await.unwrap_err();
    assert_eq!(names(&pool), ["busy", "kept"]);
    drop(busy);
    sweep().await.unwrap_err();
    assert_eq!(names(&pool), ["kept"]);
}

#[tokio::test]
async fn a_load_evicts_the_least_recently_used_model_and_waits_for_a_busy_one() {
    let real =
        ModelFile { name: "real".into(), path: claw_engine::testing::small_model().into(), ..ModelFile::default() };
    let pool = Arc::new(Pool::new(Home::at("/nowhere"), Settings::default(), IDLE));
    let pretend = |name, bytes| pool.pretend(file(name), Arc::new(Scripted::new([])), bytes);
    let (recent, all) = (pretend("recent", 1), u64::MAX / 4);
    pretend("old", all);
    drop(recent);
    assert_eq!(pool.lease(real.clone(), Some(Purpose::Embeddings)).await.err().unwrap().status, 400);
    assert_eq!(names(&pool), ["recent", "old"]);
    pool.lease(real.clone(), None).await.unwrap();
    assert_eq!(names(&pool), ["recent", "real"]);

    pool.close().await;
    let busy = pretend("busy", all);
    let mut loading = std::pin::pin!(pool.lease(real, None));
    assert!(tokio::time::timeout(Duration::from_millis(500), &mut loading).await.is_err());
    assert_eq!(names(&pool), ["busy"]);
    drop(busy);
    loading.await.unwrap();
    assert_eq!(names(&pool), ["real"]);
}
