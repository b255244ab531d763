//! Tests of the worker with a scripted model, and of the schedules with a simulated clock.

use std::sync::Mutex;

use futures_util::future::BoxFuture;
use serde_json::json;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::*;
use claw_agent::{Event, Goal, History};
use claw_assistant::Models;
use claw_chat::{Events, Model, Request};
use claw_home::ModelCapabilities;
use claw_testing::scripted::{Script, Scripted, calls, says};

const HOUR: i64 = 3600 * 1000;

/// A scripted model and host. An empty script stands for a reply that never comes.
#[derive(Clone)]
struct Stage(Arc<Scripted>, Arc<Mutex<Vec<String>>>);

impl Model for Stage {
    fn chat(&self, request: Request) -> Events {
        use futures_util::StreamExt;
        let mut events = self.0.chat(request).peekable();
        Box::pin(async_stream::stream! {
            if std::pin::Pin::new(&mut events).peek().await.is_none() {
                std::future::pending::<()>().await;
            }
            for await event in events {
                yield event;
            }
        })
    }

    fn window(&self) -> usize {
        8192
    }
}

impl Models for Stage {
    fn open<'a>(&'a self, _: Option<&'a str>) -> BoxFuture<'a, anyhow::Result<(Box<dyn Model>, ModelCapabilities)>> {
        Box::pin(async { Ok((Box::new(self.clone()) as _, ModelCapabilities::default())) })
    }
}

impl Host for Stage {
    fn begin(&self, _: &Job, _: &Goal, _: usize) {}

    fn show(&self, _: &Job, event: Event) {
        if let Event::Note { text } = event {
            self.1.lock().unwrap().push(text);
        }
    }
}

struct World {
    queue: Queue,
    stage: Stage,
    folder: TempDir,
    _home: TempDir,
}

impl World {
    fn new(config: &str, replies: impl IntoIterator<Item = Script>) -> Self {
        let folder = claw_testing::folder_with([("a.txt", "one\n")]);
        let config = format!("serve.workspace = '{}'\n{config}", folder.path().display());
        let home = claw_testing::folder_with([("config.toml", config)]);
        let stage = Stage(Arc::new(Scripted::new(replies)), Arc::default());
        Self { queue: Queue::of(&Home::at(home.path())).unwrap(), stage, folder, _home: home }
    }

    fn start(&self, kind: Kind, words: &str) -> Job {
        let spec = JobSpec { kind, words: words.into(), chat: Some("telegram:1".into()), ..JobSpec::default() };
        self.queue.change(|tx| tx.start(self.folder.path().to_str().unwrap(), spec)).unwrap()
    }

    fn say(&self, conversation: i64, words: &str) -> Job {
        self.queue
            .change(|it| route_message(it, conversation, &[], JobSpec { words: words.into(), ..JobSpec::default() }))
            .unwrap()
    }

    /// Runs a new worker until the `user` future completes.
    async fn serving<T>(&self, user: impl Future<Output = T>) -> T {
        let (host, stopping) = (Arc::new(self.stage.clone()), CancellationToken::new());
        let worker = Worker { queue: self.queue.clone(), host, stopping: stopping.clone() };
        let user = async { (tokio::time::timeout(Duration::from_secs(60), user).await, stopping.cancel()).0 };
        tokio::join!(worker.run(), user).1.unwrap_or_else(|_| panic!("{:#?}", self.jobs()))
    }

    async fn until(&self, id: i64, state: State) -> Job {
        loop {
            let news = self.queue.news();
            match self.queue.read(|tx| tx.job(id)) {
                Ok(job) if job.state == state => return job,
                Ok(job) if job.is_over() => panic!("{job:#?}"),
                _ => news.await,
            }
        }
    }

    fn jobs(&self) -> Vec<Job> {
        self.queue.read(|tx| tx.recent(1000)).unwrap()
    }

    fn outbox(&self) -> Vec<String> {
        self.queue.read(|tx| tx.outbox().pending()).unwrap().into_iter().map(|message| message.text).collect()
    }

    fn last_request(&self) -> String {
        format!("{:?}", self.stage.0.requests().last().unwrap().messages.last())
    }

    /// Ticks the scheduler at each of `times`, and returns those at which a job was queued. Each job is finished with
    /// `answer` at once.
    fn runs(&self, times: impl IntoIterator<Item = i64>, answer: &str) -> Vec<String> {
        let run = |&now: &i64| {
            // Each tick uses a new connection, as after a restart.
            Scheduler(&Queue::of(&self.queue.home).unwrap()).tick(now).unwrap();
            let finish = |it: &QueueTx| {
                it.open()?.iter().map(|job| it.finish(job.id, Ok(answer.into()))).collect::<Result<Vec<_>>>()
            };
            !self.queue.change(finish).unwrap().is_empty()
        };
        times
            .into_iter()
            .filter(run)
            .map(|now| jiff::Timestamp::from_millisecond(now).unwrap().strftime("%d %R").to_string())
            .collect()
    }

    fn schedule(&self, when: &str, zone: &str, now: i64) {
        let spec = JobSpec { kind: Kind::Schedule, words: "Go".into(), ..JobSpec::default() };
        self.queue.change(|tx| tx.schedules().add(Schedule::new(when, Some(zone), spec, now)?)).unwrap();
    }
}

fn answer(text: &str) -> Script {
    calls("finish", json!({"answer": text}))
}

fn write(path: &str) -> Script {
    calls("file_write", json!({"path": path, "content": "new"}))
}

fn at(day: &str) -> i64 {
    format!("{day}T00:00:00Z").parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

fn half_hours(start: i64, hours: i64) -> impl Iterator<Item = i64> {
    (0..hours * 2).map(move |number| start + number * HOUR / 2)
}

#[tokio::test]
async fn a_message_preempts_a_task_which_then_resumes() {
    let world = World::new("", [calls("file_list", json!({})), Vec::new(), answer("Hello"), answer("Listed")]);
    let user = async {
        world.start(Kind::Task, "Look around");
        while world.stage.0.requests().len() < 2 {
            world.queue.news().await;
        }
        world.start(Kind::Message, "Hi");
        world.until(1, State::Done).await;
    };
    world.serving(user).await;
    assert_eq!(world.outbox(), ["Hello", "Task 1 (Look around):\nListed"]);
    assert!(world.last_request().contains("Tool"), "{}", world.last_request());
}

#[tokio::test]
async fn an_approval_outlasts_a_restart_and_holds_only_for_what_was_shown() {
    let world = World::new("yes = true", [write("b.txt"), answer("Meanwhile"), answer("Made")]);
    let task = world.start(Kind::Task, "Create b.txt");
    world.serving(world.until(1, State::Waiting)).await;
    world.start(Kind::Task, "Say something");
    world.serving(world.until(2, State::Done)).await;

    std::fs::write(world.folder.path().join("b.txt"), "theirs\n").unwrap();
    assert_eq!(world.say(task.conversation, "Yes.").id, 1);
    let user = async {
        assert!(world.until(1, State::Waiting).await.question.unwrap().in_full().contains("-theirs"));
        world.say(task.conversation, "ok");
        world.until(1, State::Done).await
    };
    assert_eq!(world.serving(user).await.result.unwrap(), "Made");
    assert_eq!(std::fs::read_to_string(world.folder.path().join("b.txt")).unwrap().trim(), "new");
}

#[tokio::test]
async fn the_next_reply_where_a_task_was_started_resumes_that_task() {
    let start = calls("start_task", json!({"goal": "Find out a colour"}));
    let ask = calls("ask_user", json!({"question": "Which?"}));
    let world = World::new("", [start, answer("Started"), ask, answer("Teal it is"), answer("Well")]);
    let chat = world.start(Kind::Message, "Find out a colour, in the background").conversation;
    assert_eq!(world.serving(world.until(2, State::Waiting)).await.question.unwrap().text, "Which?");
    assert_eq!(world.say(chat, "Teal").id, 2);
    world.serving(world.until(2, State::Done)).await;
    assert!(world.last_request().contains("The user says: Teal"));
    world.serving(world.until(world.say(chat, "How did it go").id, State::Done)).await;
    assert!(world.last_request().contains("is done. Teal it is"));
}

#[tokio::test]
async fn other_words_in_place_of_an_approval_reach_the_model() {
    let world = World::new("", [write("b.txt"), answer("I could not.")]);
    let task = world.start(Kind::Task, "Go on");
    let user = async {
        world.until(1, State::Waiting).await;
        world.say(task.conversation, "Leave that");
        world.until(1, State::Done).await
    };
    world.serving(user).await;
    assert!(world.last_request().contains("User(\"Leave that") && !world.folder.path().join("b.txt").exists());
}

#[tokio::test]
async fn a_spawned_agent_waits_where_its_parent_would_have_to() {
    let config = "[[agents]]\nid = 'main'\nspawn = ['bold']\n[[agents]]\nid = 'bold'\napprove = 'commands'";
    let start = calls("start_task", json!({"goal": "Create b.txt", "agent": "bold"}));
    let world = World::new(config, [start, answer("Started"), write("b.txt")]);
    world.start(Kind::Task, "Ask bold to create b.txt");
    assert_eq!(world.serving(world.until(2, State::Waiting)).await.spec.agents, ["main", "bold"]);
}

#[tokio::test]
async fn a_stuck_turn_is_tried_once_more_and_steps_are_limited() {
    let looks = (1..=3).map(|number| calls("file_grep", json!({"pattern": format!("word{number}")})));
    let world =
        World::new("tasks = { watchdog = '2s', max_steps = 2 }", [Vec::new(), Vec::new()].into_iter().chain(looks));
    world.start(Kind::Task, "Think");
    assert!(world.serving(world.until(1, State::Failed)).await.result.unwrap().contains("no sign of life"));
    world.start(Kind::Task, "Search");
    assert!(world.serving(world.until(2, State::Failed)).await.result.unwrap().contains("2 steps are used up"));
}

#[tokio::test]
async fn the_advisor_plans_and_rescues_within_its_caps() {
    let missing = || calls("file_read", json!({"path": "nowhere.md"}));
    let first = [
        says("1. Read it."),
        missing(),
        missing(),
        missing(),
        says("Read a.txt."),
        calls("file_list", json!({})),
        answer("Seen"),
    ];
    let world = World::new(
        "advisor = { model = 'a/b', plan = 'Always', per_day = 2 }",
        first.into_iter().chain([answer("Alone")]),
    );
    let task = world.start(Kind::Task, "Go");
    world.start(Kind::Task, "Go again");
    world.serving(world.until(2, State::Done)).await;
    let (requests, notes) = (world.stage.0.requests(), world.stage.1.lock().unwrap().join("\n"));
    let told = |number: usize| format!("{:?}", requests[number].messages.last());
    assert!(told(1).contains("Advice: 1. Read it.") && told(5).contains("Advice: Read a.txt."), "{}", told(5));
    assert!(
        notes.contains("a way out: 2 of 3 for this goal, 2 of 2 today") && notes.contains("cap of 2 a day"),
        "{notes}"
    );
    let stored = History(world.queue.database.clone()).get(task.conversation).unwrap().unwrap();
    assert_eq!(stored.conversation.goals[0].advisor_replies.len(), 2);
}

#[tokio::test]
async fn a_reminder_is_scheduled_by_the_tool_and_sent_without_the_model() {
    let world = World::new(
        "",
        [
            calls("schedule_add", json!({"when": "in 20 minutes", "goal": "Remind me: stretch"})),
            answer("I have set it."),
        ],
    );
    world.start(Kind::Message, "Remind me in 20 minutes to stretch");
    world.serving(world.until(1, State::Done)).await;
    Scheduler(&world.queue).tick(now() + HOUR).unwrap();
    world.serving(world.until(2, State::Done)).await;
    assert_eq!(world.outbox(), ["I have set it.", "Reminder: stretch"]);
    assert_eq!(world.queue.read(|tx| tx.schedules().all()).unwrap(), []);
}

#[test]
fn a_fixed_time_runs_once_a_day_across_daylight_saving_changes() {
    for (when, zone, day, expected) in [
        ("30 8 * * *", "Asia/Kolkata", "2031-01-01", ["01 03:00", "02 03:00", "03 03:00"]),
        ("30 2 * * *", "America/New_York", "2031-03-08", ["08 07:30", "09 07:00", "10 06:30"]),
        ("every day at 1:30", "America/New_York", "2031-11-01", ["01 05:30", "02 05:30", "03 06:30"]),
    ] {
        let world = World::new("", []);
        world.schedule(when, zone, at(day));
        assert_eq!(world.runs(half_hours(at(day), 60), ""), expected, "{when}");
    }
    let (world, start) = (World::new("", []), at("2031-11-02") + 4 * HOUR);
    world.schedule("0 * * * *", "America/New_York", start);
    assert_eq!(world.runs(half_hours(start, 4), ""), ["02 05:00", "02 06:00", "02 07:00"]);
}

#[test]
fn a_missed_run_happens_once_and_runs_never_overlap() {
    let (world, start) = (World::new("", []), at("2031-01-01"));
    world.schedule("every 2h", "UTC", start);
    assert_eq!(world.runs(half_hours(start + 49 * HOUR, 2), ""), ["03 01:00", "03 02:00"]);
    half_hours(start + 52 * HOUR, 6).for_each(|now| Scheduler(&world.queue).tick(now).unwrap());
    assert_eq!(world.jobs().len(), 3);
    assert!(world.queue.change(|tx| tx.run_schedule(1)).unwrap_err().to_string().contains("never overlap"));

    world.runs([start], "");
    world.queue.change(|tx| tx.schedules().set_paused(1, true)).unwrap();
    assert!(world.runs(half_hours(start + 60 * HOUR, 4), "").is_empty());
    world.queue.change_at(start + 65 * HOUR, |tx| tx.schedules().set_paused(1, false)).unwrap();
    assert_eq!(world.runs(half_hours(start + 65 * HOUR, 2), ""), ["03 18:00"]);
    world.runs((0..60).map(|number| start + (70 + 2 * number) * HOUR), "");
    assert_eq!(world.jobs().len(), 50);
}

#[test]
fn the_heartbeat_keeps_to_its_hours_and_is_silent_without_news() {
    let config = "heartbeat = { every = '2h', hours = '22:00-3', zone = 'UTC', to = 'Telegram' }";
    let (world, start) = (World::new(config, []), at("2031-01-01"));
    let write = |name, text| std::fs::write(world.queue.home.join(name), text).unwrap();
    write("heartbeat.md", "# Checks\r\n- \r\n<!-- Nothing yet -->\r\n");
    assert!(world.runs(half_hours(start, 4), "").is_empty());
    write("heartbeat.md", "- Is the disk full?");
    assert_eq!(world.runs(half_hours(start, 24), "**All clear.**"), ["01 02:00", "01 22:00"]);
    assert_eq!(world.runs(half_hours(start + 24 * HOUR, 4), "It is full").len(), 2);
    assert_eq!(world.outbox(), ["It is full"]);
    write("BOOT.md", "Say hello");
    (0..2).for_each(|_| Scheduler(&world.queue).boot().unwrap());
    assert_eq!(world.jobs().iter().filter(|job| job.spec.kind == Kind::Boot).count(), 1);
}

#[test]
fn a_job_of_format_3_opens_whole() {
    let stored = json!({
        "id": 1, "conversation": 2, "state": "waiting", "created": 3, "updated": 4, "kind": "task", "words": "w", "input": "i",
        "is_foreign": true, "agents": ["a"], "chat": "telegram:1", "origin": 5, "schedule": 6, "from": 7, "goal": 8,
        "question": {"id": 9, "text": "t", "preview": {"command": "c"}, "can_remember": true}, "answer": {"words": "x"},
        "result": "r", "stalls": 1, "falls": 2, "delays": 3, "not_before": 4, "above": ["f"], "is_owners": true,
    });
    assert_eq!(json!(serde_json::from_value::<Job>(stored.clone()).unwrap()), stored);
}

#[tokio::test]
async fn a_typed_yes_needs_one_question_that_has_arrived() {
    let world = World::new("", [write("b.txt")]);
    let chat = world.start(Kind::Message, "Create b.txt").conversation;
    world.serving(world.until(1, State::Waiting)).await;
    let agree = || {
        world
            .queue
            .change(|it| route_message(it, chat, &["telegram:1"], JobSpec { words: "ok".into(), ..JobSpec::default() }))
    };
    assert!(agree().unwrap_err().to_string().contains("use the buttons"));
    world.queue.change(|tx| tx.outbox().remove(&tx.outbox().pending()?[0])).unwrap();
    assert_eq!(agree().unwrap().answer, Some(Answer::Once));
}

#[tokio::test]
async fn a_job_waits_for_valid_settings_and_for_its_model() {
    let world = World::new("", [vec![Err(claw_chat::Error::Failed("It is down".into()))]]);
    world.start(Kind::Task, "Go");
    std::fs::write(world.queue.home.config_file(), "a slip").unwrap();
    let user = async {
        world.queue.news().await;
        assert!(world.jobs()[0].state == State::Queued && world.stage.0.requests().is_empty());
        std::fs::write(world.queue.home.config_file(), "").unwrap();
        while world.jobs()[0].delays == 0 {
            world.queue.news().await;
        }
    };
    world.serving(user).await;
    let next = |later: i64| world.queue.change_at(now() + later, |tx| tx.next()).unwrap().is_some();
    assert_eq!([next(0), next(HOUR)], [false, true]);
}

#[tokio::test]
async fn words_that_are_sent_during_a_job_reach_its_model() {
    let world = World::new("", [answer("Oui")]);
    let job = world.start(Kind::Message, "Go");
    world.queue.change(|tx| tx.steer(job.id, "In French".into())).unwrap();
    world.serving(world.until(job.id, State::Done)).await;
    assert!(world.last_request().contains("In French"));
}

#[test]
fn words_that_come_too_late_for_a_job_are_the_next_message() {
    let world = World::new("", []);
    let job = world.start(Kind::Message, "Go");
    world.queue.change(|tx| tx.steer(job.id, "Thanks".into())).unwrap();
    world.queue.change(|tx| tx.finish(job.id, Ok("Done".into()))).unwrap();
    assert_eq!(world.jobs()[0].spec.words, "Thanks");
}

#[test]
fn words_that_come_too_late_for_a_chats_job_are_answered_in_that_chat() {
    let world = World::new("", []);
    let spec = JobSpec { words: "Go".into(), chat: Some("telegram:7".into()), is_owners: true, ..JobSpec::default() };
    let job = world.queue.change(|tx| tx.start("here", spec)).unwrap();
    world.queue.change(|tx| tx.steer(job.id, "Thanks".into())).unwrap();
    world.queue.change(|tx| tx.finish(job.id, Ok("Done".into()))).unwrap();
    let next = world.queue.read(|tx| tx.open()).unwrap().remove(0).spec;
    assert_eq!(next.chat.as_deref(), Some("telegram:7"));
    assert!(next.is_owners);
}

#[tokio::test]
async fn a_job_whose_model_fails_says_so_and_can_be_tried_at_once() {
    let world = World::new("", [vec![Err(claw_chat::Error::Failed("401 Unauthorized".into()))], answer("Sorted")]);
    world.start(Kind::Task, "Go");
    let user = async {
        while !world.jobs()[0].needs_user() {
            world.queue.news().await;
        }
        assert_eq!(
            (world.jobs()[0].status().as_str(), world.jobs()[0].error()),
            ("retrying", Some("401 Unauthorized"))
        );
        world.queue.change(|tx| tx.retry(1)).unwrap();
        world.until(1, State::Done).await
    };
    assert_eq!(world.serving(user).await.error(), None);
}

#[test]
fn a_failed_task_is_started_anew_only_once() {
    let world = World::new("", []);
    world.start(Kind::Task, "Go");
    world.queue.change(|tx| tx.finish(1, Err("It broke".into()))).unwrap();
    assert_eq!([1, 1].map(|id| world.queue.change(|tx| tx.retry(id)).unwrap().id), [2, 2]);
    assert_eq!(world.queue.read(|tx| tx.unread()).unwrap(), []);
}

#[test]
fn quiet_heartbeats_stay_out_of_the_inbox_and_hide_no_task() {
    let world = World::new("", []);
    for (kind, result) in [(Kind::Task, "Sorted")].into_iter().chain([(Kind::Heartbeat, "All clear"); 3]) {
        let id = world.start(kind, "Go").id;
        world.queue.change(|tx| tx.finish(id, Ok(result.into()))).unwrap();
    }
    let ids = |jobs: Vec<Job>| jobs.iter().map(|job| job.id).collect::<Vec<_>>();
    assert_eq!(ids(world.queue.read(|tx| tx.recent(2)).unwrap()), [1]);
    assert_eq!(ids(world.queue.read(|tx| tx.unread()).unwrap()), [1]);
    world.queue.change(|tx| tx.mark_read(&[1])).unwrap();
    assert_eq!(world.queue.read(|tx| tx.unread()).unwrap(), []);
}

#[test]
fn a_single_run_is_kept_while_one_that_was_ordered_by_hand_is_unfinished() {
    let (world, start) = (World::new("", []), at("2031-01-01"));
    world.schedule("in 1 hour", "UTC", start);
    world.queue.change(|tx| tx.run_schedule(1)).unwrap();
    half_hours(start, 3).for_each(|now| Scheduler(&world.queue).tick(now).unwrap());
    assert_eq!(world.jobs().len(), 1);
    world.queue.change(|tx| tx.cancel(1)).unwrap();
    assert_eq!(world.runs(half_hours(start + 3 * HOUR, 2), ""), ["01 03:00"]);
}

#[test]
fn a_schedule_recovers_from_a_clock_that_was_a_year_ahead() {
    let (world, start) = (World::new("", []), at("2031-01-01"));
    world.schedule("every day at 8:30", "UTC", start);
    world.runs([at("2032-01-01")], "");
    assert_eq!(world.runs(half_hours(start, 12), ""), ["01 08:30"]);
}

#[tokio::test]
async fn the_tool_saves_a_time_that_the_model_has_read_only_once_it_is_confirmed() {
    let fields = json!({"english": "", "kind": "repeating", "days": ["monday"], "clock": "7:00", "daytime": "evening"});
    let add = calls("schedule_add", json!({"when": "montags abends um 7", "goal": "Remind me: bins"}));
    let world = World::new("", [add, says(&fields.to_string()), answer("Set")]);
    let spec = JobSpec { words: "Go".into(), zone: Some("Asia/Tokyo".into()), ..JobSpec::default() };
    let job = world.queue.change(|tx| tx.start(world.folder.path().to_str().unwrap(), spec)).unwrap();
    let schedules = || world.queue.read(|tx| tx.schedules().all()).unwrap();
    let user = async {
        let question = world.until(1, State::Waiting).await.question.unwrap().in_full();
        assert_eq!(question.matches("19:00 Asia/Tokyo").count(), 3, "{question}");
        assert_eq!(schedules(), []);
        world.say(job.conversation, "yes");
        world.until(1, State::Done).await
    };
    world.serving(user).await;
    assert_eq!((schedules()[0].when.as_str(), schedules()[0].zone.as_deref()), ("0 19 * * 1", Some("Asia/Tokyo")));
}
