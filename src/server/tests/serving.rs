//! Tests of the request queue, client disconnects, model loading and unloading, shutdown, and code completion.

use futures_util::StreamExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::*;
use crate::pool::Purpose;
use claw_chat::{Events, RawPrompt};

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

#[tokio::test]
async fn infill_puts_other_files_and_the_start_of_the_line_before_the_gap() {
    let (server, model) = scripted([says("b"), says("b")]).await;
    let extra = json!([{"filename": "lib.py", "text": "x = 1"}]);
    let body =
        json!({"input_prefix": "f:\n", "prompt": "a", "input_suffix": "c", "input_extra": extra, "n_predict": 7});
    let (_, whole) = server.ask("/infill", body.clone()).await;
    assert_eq!((&whole["content"], &whole["stop_type"]), (&json!("b"), &json!("eos")));
    let request = &model.requests()[0];
    assert_eq!(request.raw, Some(RawPrompt::Gap { before: "--- lib.py\nx = 1\n\nf:\na".into(), after: "c".into() }));
    assert_eq!(request.max_tokens, Some(7));

    let body = plus(body, json!({"n_predict": 0, "response_fields": ["content", "timings/prompt_n", ""]}));
    assert_eq!(server.ask("/infill", body).await.1, json!({"content": "", "timings/prompt_n": 0}));
}

#[tokio::test]
async fn a_completion_streams_as_continue_reads_it() {
    let (server, model) = scripted([says("b")]).await;
    let events =
        server.stream("/completion", json!({"model": "m", "prompt": "a", "n_predict": -1, "mirostat": 0})).await;
    assert_eq!(column(&events, "/content"), ["b", ""]);
    assert_eq!(column(&events, "/stop"), [false, true]);
    assert_eq!(model.requests()[0].raw, Some(RawPrompt::Text("a".into())));
}

#[tokio::test]
async fn a_cutoff_ends_the_response_and_the_generation() {
    let (server, mut mouths) = puppet("").await;
    for streams in [false, true] {
        let body = json!({"input_prefix": "", "input_suffix": "", "n_indent": 1, "stream": streams});
        let response = tokio::spawn(server.post("/infill", &body).send());
        let mouth = mouths.recv().await.unwrap();
        mouth.send(Ok(Event::Text("a\n b\nc".into()))).unwrap();
        let text = response.await.unwrap().unwrap().text().await.unwrap();
        assert!(text.contains(r#""content":"a\n b\n""#), "{text}");
        assert_eq!(text.matches(r#""stop_type":"limit""#).count(), 1, "{text}");
        mouth.closed().await;
    }
}
