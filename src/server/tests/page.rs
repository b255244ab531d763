//! Tests of the web app in Chromium, driven by mouse and keyboard. If `CLAW_SCREENSHOTS` names a folder, screenshots
//! are saved there.

use base64::Engine;
use futures_util::StreamExt;
use tokio::sync::Notify;

use super::*;
use claw_chat::Events;
use claw_web::AddressPolicy;
use claw_web::browser::Tab;

const PAUSE: &str = "(pause)";
const HOSTILE: &str = "<script>window.ran = 1</script> <img src=x onerror='window.ran = 1'> ![a](/health) \
    [b](javascript:window.ran=1)\n\n```html\n</code><script>window.ran = 1</script>\n```";

/// A scripted model that waits at each [`PAUSE`].
struct Pausing(Scripted, Arc<Notify>);

impl Model for Pausing {
    fn chat(&self, request: Request) -> Events {
        let (mut events, go_on) = (self.0.chat(request), Arc::clone(&self.1));
        Box::pin(async_stream::stream! {
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Text(text)) if text == PAUSE => go_on.notified().await,
                    event => yield event,
                }
            }
        })
    }

    fn window(&self) -> usize {
        self.0.window()
    }
}

struct User(Tab);

impl User {
    async fn at(server: &Running) -> Self {
        let mut user = Self(
            Tab::launch(None, Arc::new(AddressPolicy::allowing(std::slice::from_ref(&server.url)))).await.unwrap(),
        );
        user.resize(1180, 760).await;
        user.0.open(&server.url).await.unwrap();
        user.sees("This assistant is private").await;
        user.0.open(&login_link(&server.url, &server.app.state.token)).await.unwrap();
        user
    }

    async fn finds(&mut self, condition: &str) {
        let holds = self.0.until(&format!("Boolean({condition})")).await.unwrap();
        assert!(holds, "{condition} in {}", self.0.evaluate("document.body.innerText").await.unwrap());
    }

    async fn sees(&mut self, text: &str) {
        self.finds(&format!("document.body.innerText.includes({})", json!(text))).await;
    }

    /// Clicks the last visible control whose label, as a screen reader would announce it, starts with `label`.
    async fn clicks(&mut self, label: &str) {
        let control = format!(
            "[...(document.querySelector('#question[open]') ?? document.querySelector('dialog[open]') ?? document)
                .querySelectorAll('button, a, summary, input, textarea')].findLast(it => it.checkVisibility()
                && (it.ariaLabel ?? it.labels?.[0]?.innerText ?? it.innerText).trim().startsWith({}))",
            json!(label)
        );
        self.finds(&control).await;
        let centre = "(it => (it.scrollIntoView({block: 'nearest'}), it = it.getBoundingClientRect(), {x: it.x + it.width / 2, y: it.y + it.height / 2}))";
        let place = self.0.evaluate(&format!("{centre}({control})")).await.unwrap();
        self.0.click_at(&place).await.unwrap();
    }

    async fn enters(&mut self, label: &str, text: &str) {
        self.clicks(label).await;
        self.0.evaluate("document.activeElement.select()").await.unwrap();
        self.0.call("Input.insertText", json!({"text": text})).await.unwrap();
        self.0.press("Enter").await.unwrap();
    }

    async fn sends(&mut self, text: &str) {
        self.finds("!document.getElementById('send').hidden").await;
        self.enters("Message", text).await;
    }

    async fn resize(&mut self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.0.call("Emulation.setDeviceMetricsOverride", metrics).await.unwrap();
    }

    /// Checks that the screen fits the window's width and that every control has a name, and takes a screenshot if
    /// enabled.
    async fn looks(&mut self, screen: &str) {
        self.finds("document.documentElement.scrollWidth <= innerWidth").await;
        self.finds("[...document.querySelectorAll('button, input, select, textarea')].every(it => !it.checkVisibility() || it.ariaLabel || it.labels.length || it.innerText)").await;
        if let Some(folder) = std::env::var_os("CLAW_SCREENSHOTS") {
            self.0.wait(None).await.unwrap();
            let picture = self.0.call("Page.captureScreenshot", json!({})).await.unwrap();
            let bytes = base64::prelude::BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
            std::fs::write(std::path::Path::new(&folder).join(format!("{screen}.png")), bytes).unwrap();
        }
    }
}

fn chat(pieces: &[&str]) -> [Script; 2] {
    let usage = Usage { prompt_tokens: 1600, reply_tokens: 41, reply_seconds: 4.0, ..Usage::default() };
    let text = pieces.iter().map(|piece| Ok(Event::Text((*piece).into())));
    let events = [Ok(Event::Reasoning("A thought.".into()))].into_iter().chain(text);
    [calls("chat", json!({})), events.chain([Ok(Event::Finish { reason: FinishReason::Stop, usage })]).collect()]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_talks_approves_undoes_reloads_and_changes_settings() {
    let change = [
        calls("file_read", json!({"path": "app.ini"})),
        calls("file_edit", json!({"path": "app.ini", "find": "port = 80", "replace": "port = 81"})),
        calls("finish", json!({"answer": "I set the port to **81** in `app.ini`."})),
    ];
    let replies =
        [chat(&["Tides come of ", PAUSE, "the moon."]), chat(&[HOSTILE]), chat(&["Once", PAUSE]), chat(&["Edited."])];
    let model =
        Arc::new(Pausing(Scripted::new(change.into_iter().chain(replies.into_iter().flatten())), Arc::default()));
    let (server, folder) =
        (assistant(model.clone()).await, claw_testing::folder_with([("app.ini", "host = a\nport = 80\n")]));
    let (home, file) =
        (Home::at(server.home.path()), || std::fs::read_to_string(folder.path().join("app.ini")).unwrap());
    let mut user = User::at(&server).await;
    user.sees("What can I do for you?").await;
    user.looks("welcome").await;

    user.clicks("Settings").await;
    user.clicks("General").await;
    user.enters("Workspace", folder.path().to_str().unwrap()).await;
    user.sees("Saved").await;
    user.clicks("Memory").await;
    user.enters("New note", "Sails a dinghy").await;
    user.sees("memory/2").await;
    for (tab, text) in [
        ("Models", "qwen3:4b"),
        ("General", "Theme"),
        ("Web", "Tavily key"),
        ("Identity", "SOUL.md"),
        ("Memory", "dinghy"),
        ("Skills", "Install"),
        ("MCP", "Add server"),
    ] {
        user.clicks(tab).await;
        user.sees(text).await;
        user.looks(&format!("settings-{tab}")).await;
    }
    user.0.press("Escape").await.unwrap();

    user.sends("Change port = 80 to port = 81 in app.ini").await;
    user.sees("+port = 81").await;
    user.looks("approval").await;
    assert!(file().contains("80") && format!("{:?}", model.0.requests()[0]).contains("Sails a dinghy"));
    user.clicks("Allow").await;
    user.clicks("Undo changes").await;
    user.sees("Take these changes back?").await;
    assert!(file().contains("81"));
    user.looks("undo").await;
    user.clicks("Undo").await;
    user.sees("taken back").await;
    assert!(file().contains("80"));
    user.clicks("file_edit").await;
    user.sees("Edited app.ini").await;

    user.sends("Why are there tides?").await;
    user.sees("Tides come of").await;
    user.0.evaluate("window.isOld = true; location.reload()").await.unwrap();
    user.finds("!window.isOld").await;
    user.sees("Tides come of").await;
    model.1.notify_one();
    user.sees("Tides come of the moon.").await;
    user.sees("10.0 tokens/s").await;
    user.clicks("Pin").await;
    user.finds("document.querySelector('[aria-pressed=true]')").await;
    assert!(claw_agent::History(home.database().unwrap()).get(1).unwrap().unwrap().conversation.goals[1].is_pinned);

    user.sends("Say <b>something</b>").await;
    user.sees("</code><script>window.ran = 1</script>").await;
    user.finds("!window.ran && !document.querySelector('#turns :is(script, img, b, [href^=javascript])')").await;
    user.looks("conversation").await;
    user.clicks("Retry").await;
    user.sees("Once").await;
    user.clicks("Stop").await;
    user.sees("Stopped").await;
    user.clicks("Edit").await;
    user.sends("Say more").await;
    user.finds(
        "document.querySelectorAll('#turns > li').length == 3 && /Say more[^]*Edited\\./.test(document.body.innerText)",
    )
    .await;

    user.0
        .call("Emulation.setEmulatedMedia", json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}))
        .await
        .unwrap();
    user.resize(375, 720).await;
    user.looks("phone").await;
    user.clicks("Rename").await;
    user.enters("Title", "Harbour").await;
    user.clicks("Conversations").await;
    user.enters("Search", "MOON").await;
    user.finds("document.getElementById('conversations').innerText.startsWith('Harbour')").await;
    user.looks("phone-list").await;
    user.enters("Search", "sun").await;
    user.sees("Nothing matches").await;
    user.resize(1180, 760).await;
    user.clicks("Delete").await;
    user.clicks("Delete").await;
    user.sees("What can I do for you?").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_first_visit_without_a_model_leads_to_one() {
    let server = start(Options { model: None, ..options("") }, Arc::new(Scripted::new([]))).await;
    let mut user = User::at(&server).await;
    user.sees("your assistant needs a model").await;
    user.looks("first-visit").await;
    let source = claw_engine::testing::small_model().parent().unwrap();
    std::fs::create_dir(server.home.path().join("models")).unwrap();
    claw_util::os::symlink(source, server.home.path().join("models").join(source.file_name().unwrap())).unwrap();
    user.clicks("See all models").await;
    user.clicks("Use smollm2:135m").await;
    user.sees("In use").await;
    user.sees("What can I do for you?").await;
    assert_eq!(Home::at(server.home.path()).config().unwrap().model.unwrap(), "smollm2:135m");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_steers_background_work() {
    let (ask, write) = (json!({"question": "Which colour?"}), json!({"path": "colour.txt", "content": "teal"}));
    let start =
        [calls("start_task", json!({"goal": "Find a colour"})), calls("finish", json!({"answer": "It is under way."}))];
    let task =
        [calls("ask_user", ask), calls("file_write", write), calls("finish", json!({"answer": "Teal is noted."}))];
    let (server, folder) =
        (assistant(Arc::new(Scripted::new(start.into_iter().chain(task)))).await, TempDir::new().unwrap());
    let home = Home::at(server.home.path());
    home.set("serve.workspace", folder.path().to_str()).unwrap();
    let mut user = User::at(&server).await;
    user.sends("Find a colour, in the background").await;
    user.sees("Which colour?").await;
    user.looks("task-question").await;
    user.enters("Your answer", "Teal").await;
    user.clicks("Tasks and schedules").await;
    user.finds("document.querySelector('#panel .card')").await;
    user.looks("tasks").await;
    user.clicks("Allow").await;
    user.sees("Teal is noted.").await;
    assert!(folder.path().join("colour.txt").exists());

    user.clicks("Schedules").await;
    user.enters("What to do", "Remind me: water the ferns").await;
    user.enters("When", "every monday at 9").await;
    user.clicks("Run now").await;
    user.looks("schedules").await;
    user.clicks("Tasks").await;
    user.sees("Reminder: water the ferns").await;
    user.clicks("Agents").await;
    user.clicks("Add an agent").await;
    user.looks("agents").await;
    user.enters("ID", "scribe").await;
    user.sees("scribe").await;
    user.clicks("Webhooks").await;
    user.sees("starts its goal").await;
    user.enters("ID", "push").await;
    user.enters("What to do", "Sum it up").await;
    user.clicks("Done").await;
    user.sees("/hooks/push").await;
    user.looks("webhooks").await;
    user.clicks("Providers").await;
    user.sees("Other servers' models").await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (other, models) =
        (listener.local_addr().unwrap().to_string(), async || axum::Json(json!({"data": [{"id": "m"}]})));
    tokio::spawn(axum::serve(listener, Router::new().fallback(models)).into_future());
    user.enters("Address", &other).await;
    user.enters("Name", "my-box").await;
    user.clicks("Show models").await;
    user.clicks("Use my-box/m").await;
    user.sees("is in use").await;
    user.looks("providers").await;
    user.clicks("Channels").await;
    user.clicks("Telegram").await;
    user.clicks("Test Telegram").await;
    user.sees("has no token").await;
    user.looks("channels").await;
    let config = home.config().unwrap();
    assert_eq!(
        (&config.agents[0].id[..], config.model.as_deref(), config.webhooks.len()),
        ("scribe", Some("my-box/m"), 1)
    );
}
