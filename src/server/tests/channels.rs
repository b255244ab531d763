//! Tests of the channels and webhooks, against loopback mocks of each service's API.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::IntoResponse;
use futures_util::{SinkExt, StreamExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use super::images::dot;
use super::*;
use claw_background::{Queue, State};
use claw_channels::pairing;
use claw_chat::Image;

/// A mock of a service's REST API. It answers messages with the errors in `troubles`, in order, and rejects a message
/// that is over its length limit.
#[derive(Default)]
struct Service {
    /// The path and body of each accepted request. A form body is stored as a string.
    seen: Vec<(String, Value)>,
    troubles: VecDeque<(u16, Value)>,
    updates: Vec<Value>,
    confirmed: usize,
    gateway: String,
    /// The files that users have sent, by their ids.
    files: HashMap<&'static str, Vec<u8>>,
    downloads: usize,
}

#[derive(Clone)]
struct Mock(Arc<Mutex<Service>>, String);

impl Mock {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mock = Self(Arc::default(), format!("http://{}", listener.local_addr().unwrap()));
        let service = mock.0.clone();
        let answer = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            tokio::time::sleep(Duration::from_millis(10)).await;
            if let Some(file) = locked(&service).download(uri.path(), &headers) {
                return file.into_response();
            }
            let (status, answer) = locked(&service).answer(uri.path(), &headers, &body);
            (StatusCode::from_u16(status).unwrap(), axum::Json(answer)).into_response()
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        mock
    }

    fn texts(&self) -> Vec<String> {
        locked(&self.0).seen.iter().filter_map(|(_, body)| text_of(body).map(String::from)).collect()
    }

    /// Waits for a request with `part` in its path or body, and returns the body of the first one.
    async fn gets(&self, part: &str) -> Value {
        let find = || locked(&self.0).seen.iter().find(|(path, body)| format!("{path} {body}").contains(part)).cloned();
        eventually(find).await.unwrap_or_else(|| panic!("{part} in {:?}", locked(&self.0).seen)).1
    }

    /// Queues a Telegram message from `user` in their private chat.
    fn write(&self, user: u32, text: &str) {
        self.update(json!({"message": {"from": {"id": user}, "chat": {"id": user, "type": "private"}, "text": text}}));
    }

    fn update(&self, update: Value) {
        let updates = &mut locked(&self.0).updates;
        updates.push(plus(update, json!({"update_id": updates.len()})));
    }
}

impl Service {
    /// Serves a file as Telegram does, as Discord does without a key, or as WhatsApp does with one.
    fn download(&mut self, path: &str, headers: &HeaderMap) -> Option<Vec<u8>> {
        let folder = match headers.get("authorization") {
            None if path.starts_with("/file/") => "/file/botgood/media/",
            None => "/attachments/",
            Some(key) => (key == "Bearer good").then_some("/lookaside/")?,
        };
        let file = self.files.get(path.strip_prefix(folder)?)?.clone();
        self.downloads += 1;
        Some(file)
    }

    fn answer(&mut self, path: &str, headers: &HeaderMap, body: &[u8]) -> (u16, Value) {
        let body = serde_json::from_slice(body).unwrap_or_else(|_| json!(String::from_utf8_lossy(body)));
        let key = headers.get("authorization").and_then(|key| key.to_str().ok());
        if !path.starts_with("/botgood/") && !matches!(key, Some("Bot good" | "Bearer good")) {
            return (401, json!({"ok": false, "error_code": 401, "description": "Unauthorized"}));
        } else if path.ends_with("/getFile") {
            return match body["file_id"].as_str().filter(|id| self.files.contains_key(id)) {
                Some(id) => (200, json!({"ok": true, "result": {"file_path": format!("media/{id}")}})),
                None => (400, json!({"ok": false, "description": "Bad Request: file is too big"})),
            };
        } else if self.files.contains_key(&path[1..]) {
            return (200, json!({"url": format!("http://{}/lookaside{path}", headers["host"].to_str().unwrap())}));
        } else if path.ends_with("/getUpdates") {
            self.confirmed = self.confirmed.max(body["offset"].as_u64().unwrap() as usize);
            return (
                200,
                json!({"ok": true, "result": Value::from_iter(self.updates[self.confirmed..].iter().take(2).cloned())}),
            );
        } else if text_of(&body)
            .is_some_and(|it| it.encode_utf16().count() > if key == Some("Bot good") { 2000 } else { 4096 })
        {
            return (400, json!({"message": "too long"}));
        } else if let Some(trouble) = text_of(&body).and_then(|_| self.troubles.pop_front()) {
            return trouble;
        }
        self.seen.push((path.into(), body));
        let account = json!({"username": "crab", "display_phone_number": "crab", "id": "55", "url": self.gateway});
        (200, plus(account.clone(), json!({"ok": true, "result": account})))
    }
}

fn text_of(body: &Value) -> Option<&str> {
    [&body["text"], &body["content"], &body["text"]["body"]].into_iter().find_map(Value::as_str)
}

async fn eventually<T>(find: impl Fn() -> Option<T>) -> Option<T> {
    for _ in 0..3000 {
        match find() {
            None => tokio::time::sleep(Duration::from_millis(20)).await,
            found => return found,
        }
    }
    None
}

async fn serve(config: &str, replies: impl IntoIterator<Item = Script>) -> (Running, Queue, TempDir) {
    serve_model(config, Arc::new(Scripted::new(replies))).await
}

async fn serve_model(config: &str, model: Arc<Scripted>) -> (Running, Queue, TempDir) {
    let (server, folder) = (assistant(model).await, claw_testing::folder_with([("docs/plan.txt", "the plan")]));
    let home = Home::at(server.home.path());
    let config = format!("serve.workspace = '{}'\n{config}", folder.path().display());
    claw_home::write_atomically(&home.config_file(), config.as_bytes()).unwrap();
    (server, Queue::of(&home).unwrap(), folder)
}

fn answers(text: &str) -> Script {
    calls("finish", json!({"answer": text}))
}

fn creation() -> [Script; 2] {
    [calls("file_write", json!({"path": "new.txt", "content": "<new>"})), answers("Made")]
}

fn long_reply() -> String {
    "ж🙂a".repeat(3000)
}

/// Asserts that the long reply arrives complete and in order, split into at least `parts` messages.
async fn assert_arrives_whole(mock: &Mock, parts: usize) {
    let arrived =
        || Some(Vec::from_iter(mock.texts().into_iter().filter(|it| it.contains('ж')))).filter(|it| it.len() >= parts);
    assert_eq!(eventually(arrived).await.unwrap().concat(), long_reply());
}

fn signature(secret: &str, body: &Value) -> String {
    let tag = aws_lc_rs::hmac::sign(
        &aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, secret.as_bytes()),
        body.to_string().as_bytes(),
    );
    tag.as_ref().iter().fold("sha256=".to_owned(), |text, byte| format!("{text}{byte:02x}"))
}

#[tokio::test(flavor = "multi_thread")]
async fn telegram_pairs_answers_approves_and_sends_files() {
    let mock = Mock::start().await;
    let replies = [answers(&long_reply())].into_iter().chain(creation()).chain(creation().into_iter().take(1));
    let (_server, queue, folder) =
        serve(&format!("channels.telegram = {{ token = 'good', url = '{}' }}", mock.1), replies).await;
    let code = queue.change(pairing::new_code).unwrap();
    locked(&mock.0).troubles = [(429, json!({"ok": false, "parameters": {"retry_after": 1}})), (503, json!({}))].into();
    for (user, text) in
        [(1, "Hello"), (1, "00000-00000"), (2, &format!("/start {}", code.to_lowercase())), (1, &code), (2, "Talk")]
    {
        mock.write(user, text);
    }
    assert_arrives_whole(&mock, 3).await;
    assert!(mock.texts()[0].starts_with("You are paired"));

    mock.write(2, "Create new.txt");
    mock.gets("+&lt;new&gt;").await;
    let button = mock.gets("inline_keyboard").await["reply_markup"]["inline_keyboard"][0][0]["callback_data"].clone();
    let press = |user| mock.update(json!({"callback_query": {"id": "p", "from": {"id": user}, "data": button}}));
    press(1);
    mock.write(2, "/status@crab");
    mock.gets("is waiting").await;
    press(2);
    mock.gets("Made").await;
    std::fs::remove_file(folder.path().join("new.txt")).unwrap();
    press(2);
    mock.gets("no longer asked").await;
    for (text, reply) in [
        ("/files", "docs/plan.txt"),
        ("/get plan.txt", "the plan"),
        ("/get ../x", "no such file"),
        ("/NEW", "a new conv"),
    ] {
        mock.write(2, text);
        mock.gets(reply).await;
    }
    mock.write(2, "Create new.txt");
    eventually(|| queue.read(|it| it.open()).unwrap().pop().filter(|job| job.state == State::Waiting)).await.unwrap();
    eventually(|| queue.read(|it| it.outbox().pending()).unwrap().is_empty().then_some(())).await.unwrap();
    locked(&mock.0).troubles = vec![(403, json!({"description": "blocked"}))].into();
    mock.write(2, "/stop");
    eventually(|| {
        queue
            .read(|it| it.outbox().pending())
            .unwrap()
            .into_iter()
            .find(|it| format!("{:?}", it.post).contains("blocked"))
    })
    .await
    .unwrap();
    mock.write(2, "/help");
    mock.gets("Stopped.").await;
    assert!(
        locked(&mock.0).seen.iter().all(|(_, body)| body["chat_id"] != "1") && !folder.path().join("new.txt").exists()
    );

    assert!(claw_channels::test(&queue, "Telegram", None).await.unwrap().ends_with("sent to telegram:2."));
    queue.home.set("channels.telegram.token", Some("wrong")).unwrap();
    let fault = claw_channels::test(&queue, "telegram", None).await.unwrap_err().to_string();
    assert!(fault.contains("check the token") && !fault.contains("wrong"), "{fault}");
}

/// Starts a server with a Telegram channel that admits user 2.
async fn serve_telegram(replies: impl IntoIterator<Item = Script>) -> (Mock, (Running, Queue, TempDir)) {
    let mock = Mock::start().await;
    let config = format!("channels.telegram = {{ token = 'good', url = '{}', allow = [2] }}", mock.1);
    (mock, serve(&config, replies).await)
}

fn in_topic(topic: u32, text: &str) -> Value {
    let chat = json!({"id": -100, "type": "supergroup", "is_forum": true});
    json!({"from": {"id": 2}, "chat": chat, "message_thread_id": topic, "is_topic_message": true, "text": text})
}

#[tokio::test(flavor = "multi_thread")]
async fn answers_questions_and_files_stay_in_their_telegram_topic() {
    let (mock, (_server, _, _folder)) = serve_telegram(creation()).await;
    mock.update(json!({"message": in_topic(7, "Create new.txt")}));
    let question = mock.gets("inline_keyboard").await;
    assert_eq!(question["chat_id"], "-100");
    assert_eq!(question["message_thread_id"], 7);

    mock.update(json!({"message": in_topic(8, "/status")}));
    assert_eq!(mock.gets("I am idle").await["message_thread_id"], 8);

    let button = &question["reply_markup"]["inline_keyboard"][0][0]["callback_data"];
    let press = json!({"callback_query": {"id": "p", "from": {"id": 2}, "data": button, "message": in_topic(7, "")}});
    mock.update(press.clone());
    assert_eq!(mock.gets("Made").await["message_thread_id"], 7);
    mock.update(press);
    assert_eq!(mock.gets("no longer asked").await["message_thread_id"], 7);

    mock.update(json!({"message": in_topic(7, "/get plan.txt")}));
    let form = mock.gets("sendDocument").await;
    assert!(form.as_str().unwrap().contains("name=\"message_thread_id\"\r\n\r\n7\r\n"), "{form}");
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_telegram_topic_that_exists_is_sent_to() {
    let (mock, (_server, _, _folder)) = serve_telegram([]).await;
    let private = json!({"chat": {"id": 2, "type": "private"}});
    let created = json!({"text": null, "forum_topic_created": {"name": "Trip"}});
    mock.update(json!({"message": plus(plus(in_topic(5, ""), private.clone()), created)}));
    mock.update(json!({"message": plus(in_topic(5, "/again"), private)}));
    assert_eq!(mock.gets("has arrived").await["message_thread_id"], 5);
    assert_eq!(mock.texts().len(), 1, "the new topic itself gets no answer");

    mock.update(json!({"message": plus(in_topic(31, "/status"), json!({"is_topic_message": null}))}));
    assert_eq!(mock.gets("I am idle").await.get("message_thread_id"), None);

    locked(&mock.0).troubles = [(400, json!({"description": "Bad Request: message thread not found"}))].into();
    mock.update(json!({"message": in_topic(7, "/new")}));
    let reply = mock.gets("a new conversation").await;
    assert_eq!(reply["chat_id"], "-100");
    assert_eq!(reply.get("message_thread_id"), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_schedule_reports_to_the_telegram_topic_that_it_was_made_in() {
    let add = calls("schedule_add", json!({"when": "in 1 second", "goal": "Remind me: stretch"}));
    let (mock, (_server, _, _folder)) = serve_telegram([add, answers("Set")]).await;
    mock.update(json!({"message": in_topic(7, "Remind me in a second")}));
    assert_eq!(mock.gets("Reminder: stretch").await["message_thread_id"], 7);
}

/// Returns a model that sees, and takes each message with an attachment for a question about it.
fn seeing(replies: impl IntoIterator<Item = Script>) -> Arc<Scripted> {
    Arc::new(Scripted::new(replies).seeing().choosing("input", "answer question"))
}

fn images_in(model: &Scripted, request: usize) -> Vec<Image> {
    model.requests()[request].images().cloned().collect()
}

fn from_telegram_user(user: u32, content: Value) -> Value {
    json!({"message": plus(json!({"from": {"id": user}, "chat": {"id": user, "type": "private"}}), content)})
}

#[tokio::test(flavor = "multi_thread")]
async fn a_telegram_album_is_one_message_that_stays_before_the_next_text() {
    let (mock, model) = (Mock::start().await, seeing([says("Two dots"), answers("Later")]));
    locked(&mock.0).files = [("a", dot(1).bytes().to_vec()), ("b", dot(2).bytes().to_vec())].into();
    let sizes = json!([{"file_id": "small", "width": 90}, {"file_id": "a", "width": 1280}]);
    let document = json!({"file_id": "b", "mime_type": "image/png"});
    mock.update(from_telegram_user(1, json!({"photo": sizes})));
    mock.update(from_telegram_user(2, json!({"photo": sizes, "media_group_id": "9", "caption": "Compare these"})));
    mock.update(from_telegram_user(2, json!({"document": document, "media_group_id": "9"})));
    mock.write(2, "And then?");
    let config = format!("channels.telegram = {{ token = 'good', url = '{}', allow = [2] }}", mock.1);
    let (server, _, _folder) = serve_model(&config, model.clone()).await;
    mock.gets("Later").await;
    assert_eq!(mock.texts(), ["Two dots", "Later"]);
    assert_eq!(images_in(&model, 0), [dot(1), dot(2)]);
    assert!(format!("{:?}", model.requests()[0].messages).contains("Compare these"));
    assert_eq!(locked(&mock.0).downloads, 2, "a stranger's photo is not fetched");
    assert!(server.app.state.faults.is_connected("telegram"));
}

#[tokio::test(flavor = "multi_thread")]
async fn media_that_cannot_be_read_get_a_reply_that_says_why() {
    let (mock, (_server, _, _folder)) = serve_telegram([]).await;
    let heic = b"\0\0\0\x18ftypheic\0\0\0\0".to_vec();
    locked(&mock.0).files = [("dot", dot(1).bytes().to_vec()), ("heic", heic), ("huge", vec![0; 26 << 20])].into();
    for (content, reason) in [
        (json!({"photo": [{"file_id": "dot"}]}), "cannot see images"),
        (json!({"voice": {"file_id": "dot"}}), "claw pull whisper"),
        (json!({"document": {"file_id": "heic", "mime_type": "image/heic"}}), "HEIC"),
        (json!({"audio": {"file_id": "huge"}}), "25 MiB"),
        (json!({"audio": {"file_id": "withheld"}}), "file is too big"),
    ] {
        mock.update(from_telegram_user(2, content));
        mock.gets(reason).await;
    }
}

/// Runs the channels alone, with a speech model that hears a recording's bytes as text, until `until` completes.
async fn hearing<T>(queue: &Queue, until: impl Future<Output = T>) -> T {
    let faults = claw_channels::Faults::default();
    let transcribe = async |bytes: Vec<u8>| match String::from_utf8(bytes).unwrap() {
        said if said == "endless" => std::future::pending().await,
        said => Ok(said),
    };
    tokio::select! {
        outcome = until => outcome,
        () = claw_channels::serve(queue, &faults, transcribe) => unreachable!(),
    }
}

#[tokio::test]
async fn a_voice_note_counts_as_typed_but_a_forwarded_one_does_not() {
    let (mock, home, folder) = (Mock::start().await, TempDir::new().unwrap(), TempDir::new().unwrap());
    let channel = format!("channels.telegram = {{ token = 'good', url = '{}', allow = [2] }}", mock.1);
    let queue = Queue::of(&Home::at(home.path())).unwrap();
    std::fs::write(queue.home.config_file(), format!("serve.workspace = '{}'\n{channel}", folder.path().display()))
        .unwrap();
    locked(&mock.0).files = [("long", b"endless".into()), ("quiet", b"".into()), ("note", b"Buy milk".into())].into();
    let voice = |id: &str| json!({"voice": {"file_id": id}});
    mock.update(from_telegram_user(2, voice("long")));
    hearing(&queue, eventually(|| (locked(&mock.0).downloads == 1).then_some(()))).await.unwrap();

    let after_a_restart = async {
        eventually(|| (locked(&mock.0).downloads == 2).then_some(())).await.unwrap();
        mock.write(2, "/stop");
        mock.gets("Stopped.").await;
        for content in [voice("note"), plus(voice("note"), json!({"forward_origin": {}})), voice("quiet")] {
            mock.update(from_telegram_user(2, content));
        }
        mock.gets("no speech").await;
    };
    hearing(&queue, after_a_restart).await;
    assert_eq!(mock.texts()[1], "I heard: Buy milk");
    let [own, forwarded] = &queue.read(|it| it.open()).unwrap()[..] else { panic!("two notes have speech") };
    assert_eq!((own.spec.words.as_str(), own.spec.is_foreign), ("Buy milk", false));
    assert!(forwarded.spec.is_foreign && forwarded.spec.input.as_ref().unwrap().ends_with("Buy milk"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_discord_attachment_is_fetched_without_the_token() {
    let (mock, listener) = (Mock::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    locked(&mock.0).gateway = format!("ws://{}", listener.local_addr().unwrap());
    locked(&mock.0).files = [("a", dot(1).bytes().to_vec())].into();
    let model = seeing([says("A dot")]);
    let config = format!("channels.discord = {{ token = 'good', url = '{}', allow = [7] }}", mock.1);
    let _serving = serve_model(&config, model.clone()).await;
    let (mut gateway, _) = Gateway::accept(&listener).await;
    gateway.say(json!({"op": 0, "t": "READY", "s": 1, "d": {"user": {"id": "42"}}})).await;
    for (id, kind, flags, reply) in [(2, "image/png", 0, "A dot"), (3, "audio/ogg", 1 << 13, "claw pull whisper")] {
        let files = json!([{"url": format!("{}/attachments/a", mock.1), "content_type": kind}]);
        let message = json!({"id": id, "channel_id": "9", "author": {"id": "7"}, "flags": flags, "attachments": files});
        gateway.say(json!({"op": 0, "t": "MESSAGE_CREATE", "s": id, "d": message})).await;
        mock.gets(reply).await;
    }
    assert_eq!(images_in(&model, 0), [dot(1)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_whatsapp_photo_is_answered_and_a_late_reply_waits_for_the_next_message() {
    let (mock, model) = (Mock::start().await, seeing([says("A dot")]));
    locked(&mock.0).files = [("a", dot(1).bytes().to_vec())].into();
    let keys = "token = 'good', phone_id = '5', app_secret = 'secret', allow = ['447001']";
    let (server, queue, _folder) =
        serve_model(&format!("channels.whatsapp = {{ {keys}, url = '{}' }}", mock.1), model.clone()).await;
    let deliver = async |change: Value| {
        let call =
            json!({"entry": [{"changes": [{"value": plus(change, json!({"metadata": {"phone_number_id": "5"}}))}]}]});
        let request =
            server.post("/channels/whatsapp", &call).header("x-hub-signature-256", signature("secret", &call));
        assert_eq!(answer(request).await.0, 200);
    };
    let message = |kind: &str| json!({"messages": [{"id": kind, "from": "447001", "type": kind, kind: {"id": "a"}}]});
    deliver(message("image")).await;
    eventually(|| queue.read(|it| it.outbox().handed_to("whatsapp:447001")).unwrap().pop()).await.unwrap();
    assert_eq!(images_in(&model, 0), [dot(1)]);

    let late = json!({"recipient_id": "447001", "errors": [{"code": 131047, "title": "Re-engagement message"}]});
    deliver(json!({"statuses": [late]})).await;
    deliver(message("audio")).await;
    mock.gets("claw pull whisper").await;
    assert_eq!(mock.texts()[..2], ["A dot", "A dot"]);
}

/// One connection to Discord's gateway.
struct Gateway(WebSocketStream<tokio::net::TcpStream>);

impl Gateway {
    /// Accepts a connection and returns it with the client's first message.
    async fn accept(listener: &TcpListener) -> (Self, Value) {
        let stream = tokio::time::timeout(Duration::from_secs(60), listener.accept()).await.unwrap().unwrap().0;
        let mut gateway = Self(tokio_tungstenite::accept_async(stream).await.unwrap());
        gateway.say(json!({"op": 10, "d": {"heartbeat_interval": 500_000}})).await;
        let first = gateway.hear().await;
        (gateway, first)
    }

    async fn say(&mut self, event: Value) {
        self.0.send(Message::text(event.to_string())).await.unwrap();
    }

    async fn hear(&mut self) -> Value {
        serde_json::from_str(self.0.next().await.unwrap().unwrap().to_text().unwrap()).unwrap()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn discord_identifies_resumes_and_answers_only_what_is_meant_for_it() {
    let (mock, listener) = (Mock::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let address = format!("ws://{}", listener.local_addr().unwrap());
    locked(&mock.0).gateway = address.clone();
    locked(&mock.0).troubles = [(429, json!({"message": "You are being rate limited.", "retry_after": 0.2}))].into();
    let config = format!("channels.discord = {{ token = 'good', url = '{}', allow = [7] }}", mock.1);
    let (_server, queue, folder) = serve(&config, [answers(&long_reply())].into_iter().chain(creation())).await;
    let message = |sequence: u32, more: Value| {
        let data = json!({"id": sequence.to_string(), "channel_id": "9", "author": {"id": "7"}, "content": "Talk"});
        json!({"op": 0, "t": "MESSAGE_CREATE", "s": sequence, "d": plus(data, more)})
    };

    let (mut gateway, first) = Gateway::accept(&listener).await;
    assert_eq!((&first["op"], &first["d"]["token"], &first["d"]["intents"]), (&json!(2), &json!("good"), &json!(4608)));
    let ready = json!({"session_id": "s", "resume_gateway_url": address, "user": {"id": "42"}});
    gateway.say(json!({"op": 0, "t": "READY", "s": 1, "d": ready})).await;
    for (sequence, more) in [(2, json!({"author": {"id": "8"}})), (3, json!({"guild_id": "1"})), (4, json!({}))] {
        gateway.say(message(sequence, more)).await;
    }
    gateway.say(json!({"op": 1})).await;
    assert_eq!(gateway.hear().await, json!({"op": 1, "d": 4}));
    assert_arrives_whole(&mock, 6).await;
    assert_eq!(mock.gets("channels/9/messages").await["allowed_mentions"], json!({"parse": []}));
    drop(gateway);

    let (mut gateway, first) = Gateway::accept(&listener).await;
    assert_eq!(first, json!({"op": 6, "d": {"token": "good", "session_id": "s", "seq": 4}}));
    gateway.say(message(4, json!({}))).await;
    gateway
        .say(message(5, json!({"guild_id": "1", "mentions": [{"id": "42"}], "content": "<@42> Create new.txt"})))
        .await;
    let button = mock.gets("components").await["components"][0]["components"][0]["custom_id"].clone();
    let press = json!({"id": "6", "token": "t", "channel_id": "9", "member": {"user": {"id": "7"}}, "data": {"custom_id": button}});
    gateway.say(json!({"op": 0, "t": "INTERACTION_CREATE", "s": 6, "d": press})).await;
    assert_eq!(mock.gets("interactions/6/t/callback").await["type"], 6);
    mock.gets("Made").await;
    assert!(folder.path().join("new.txt").exists());
    gateway.say(message(7, json!({"content": "/get docs/plan.txt"}))).await;
    mock.gets("files[0]").await;
    // A thread is a channel of its own.
    let in_thread =
        json!({"guild_id": "1", "channel_id": "77", "mentions": [{"id": "42"}], "content": "<@42> /status"});
    gateway.say(message(8, in_thread)).await;
    assert_eq!(mock.gets("channels/77/messages").await["content"], "I am idle.");

    gateway.say(json!({"op": 9, "d": false})).await;
    let (mut gateway, first) = Gateway::accept(&listener).await;
    assert_eq!(first["op"], 2);
    // Heartbeats that are never acknowledged end a connection.
    gateway.say(json!({"op": 10, "d": {"heartbeat_interval": 100}})).await;
    drop(Gateway::accept(&listener).await);
    assert!(claw_channels::test(&queue, "discord", None).await.unwrap().ends_with("discord:55."));
}

#[tokio::test(flavor = "multi_thread")]
async fn whatsapp_takes_only_signed_calls_and_each_once() {
    let mock = Mock::start().await;
    let keys = "token = 'good', phone_id = '5', app_secret = 'secret', verify_token = 'v', allow = ['+44 700 1']";
    let replies = [answers(&long_reply())].into_iter().chain(creation());
    let (server, _, folder) = serve(&format!("channels.whatsapp = {{ {keys}, url = '{}' }}", mock.1), replies).await;
    locked(&mock.0).troubles = [(400, json!({"error": {"message": "Rate limit hit", "code": 130429}}))].into();
    let verify = async |token: &str| {
        let route = format!("/channels/whatsapp?hub.mode=subscribe&hub.challenge=12&hub.verify_token={token}");
        answer(server.get(&route).header("host", "tunnel.example")).await
    };
    assert_eq!((verify("v").await, verify("w").await.0), ((200, json!(12)), 403));
    let deliver = async |secret: &str, id: &str, content: Value| {
        let value = json!({"metadata": {"phone_number_id": "5"}, "messages": [plus(json!({"id": id, "from": "447001"}), content)]});
        let call = json!({"entry": [{"changes": [{"value": value}]}]});
        answer(server.post("/channels/whatsapp", &call).header("x-hub-signature-256", signature(secret, &call))).await.0
    };
    let text = |text: &str| json!({"type": "text", "text": {"body": text}});
    assert_eq!([deliver("wrong", "0", text("Evil")).await, deliver("secret", "1", text("Talk")).await], [401, 200]);
    deliver("secret", "1", text("Talk")).await;
    assert_arrives_whole(&mock, 3).await;
    deliver("secret", "2", text("Create new.txt")).await;
    let button = mock.gets("interactive").await["interactive"]["action"]["buttons"][0]["reply"].clone();
    deliver("secret", "3", json!({"interactive": {"button_reply": button}})).await;
    assert!(mock.gets("Made").await["to"] == "447001" && folder.path().join("new.txt").exists());
    deliver("secret", "4", text("/get docs/plan.txt")).await;
    assert_eq!(mock.gets("\"document\"").await["document"], json!({"id": "55", "filename": "plan.txt"}));
    deliver("secret", "5", json!({"type": "sticker"})).await;
    mock.gets("only text").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_webhook_requires_its_key_runs_once_and_is_not_trusted_with_commands() {
    let config = "agents = [{ id = 'main', approve = 'commands' }]\n\
        webhooks = [{ id = 'a', goal = 'Run it', token = 'key', per_minute = 2 }, { id = 'b', goal = 'Go', secret = 'key' }]";
    let (server, queue, _folder) =
        serve(config, [calls("shell_run", json!({"command": "touch x"})), answers("Seen")]).await;
    let body = json!({"event": "push"});
    let call = async |id: &str, name: &str, key: &str| {
        answer(server.post(&format!("/hooks/{id}"), &body).header(name, key)).await.0
    };
    assert_eq!(
        [call("a", "x-api-key", "").await, call("b", "x-api-key", "key").await, call("c", "x-api-key", "key").await],
        [401; 3]
    );
    let with_id = async || answer(server.post("/hooks/a", &body).bearer_auth("key").header("webhook-id", "7")).await.0;
    assert_eq!([with_id().await, with_id().await, with_id().await], [202, 200, 429]);
    let question = eventually(|| queue.read(|it| it.job(1)).unwrap().question).await.unwrap();
    assert!(question.text.contains("text from the web"));
    assert_eq!(call("b", "x-hub-signature-256", &signature("key", &body)).await, 202);
    assert_eq!(eventually(|| queue.read(|it| it.job(2)).unwrap().result).await.unwrap(), "Seen");
    let again = call("b", "x-hub-signature-256", &signature("key", &body)).await;
    assert_eq!(again, 202, "without an id, an equal body is another event");
    // This test vector is from GitHub's documentation.
    let known = b"sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    assert!(claw_channels::is_signed("It's a Secret to Everybody", b"Hello, World!", known));
}
