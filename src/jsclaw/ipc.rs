//! The IPC folder that the container shares with its host. Follow-up messages arrive in it, and six tools use it to
//! send messages and manage scheduled tasks.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::folders::folder;
use claw_background::{Timing, now, zone_named};
use claw_chat::ToolSpec;
use claw_home::read_text;
use claw_tools::arguments::Parameter::{OptionalText, Text};
use claw_tools::arguments::{optional_text, spec, text};
use claw_tools::{Action, Effect, Group, Registry, Tool, ToolError};
use claw_util::variable;

const POLL: Duration = Duration::from_millis(100);
const TOOLS: [&str; 6] = ["send_message", "schedule_task", "list_tasks", "pause_task", "resume_task", "cancel_task"];

#[derive(Clone)]
pub struct Ipc {
    pub workspace: PathBuf,
    base: PathBuf,
    chat: String,
    group: String,
    is_main: bool,
}

struct IpcTool(Ipc, &'static str);

impl Ipc {
    pub fn of_container() -> Self {
        Self {
            workspace: folder("JSCLAW_WORKSPACE", "/workspace/agent"),
            base: folder("JSCLAW_IPC_BASE", "/workspace/ipc"),
            chat: variable("JSCLAW_CHAT_JID").unwrap_or_default(),
            group: variable("JSCLAW_GROUP_FOLDER").unwrap_or_default(),
            is_main: variable("JSCLAW_IS_MAIN").is_some_and(|it| it == "1" || it.eq_ignore_ascii_case("true")),
        }
    }

    pub fn register(&self, registry: &mut Registry) {
        for name in TOOLS {
            let group = if name == "send_message" { Group::CORE } else { Group::SCHEDULE };
            registry.register_in(group, IpcTool(self.clone(), name));
        }
    }

    /// Waits for the next follow-up message. Returns `None` once the host has closed the input and none are left.
    pub async fn follow_up(&self) -> Option<String> {
        let folder = self.base.join("input");
        loop {
            let is_closed = folder.join("_close").exists();
            let entries = folder.read_dir().into_iter().flatten().flatten();
            let finished =
                entries.filter(|entry| regex!(r"(?i)^[^.].*\.json$").is_match(&entry.file_name().to_string_lossy()));
            let mut files: Vec<_> = finished.map(|entry| entry.path()).collect();
            files.sort();
            if let Some(text) = files.iter().find_map(|file| take(file)) {
                return Some(text);
            } else if is_closed {
                return None;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn target(&self, arguments: &Value, name: &'static str) -> Result<String, ToolError> {
        match optional_text(arguments, name)?.filter(|target| !target.is_empty() && *target != self.chat) {
            Some(_) if !self.is_main => {
                Err(ToolError::Other(format!("Only the main agent may name a target. Call again without {name}.")))
            }
            target => Ok(target.unwrap_or(&self.chat).to_owned()),
        }
    }

    fn write(&self, folder: &str, mut file: Value, done: &'static str) -> Action {
        let (folder, group) = (self.base.join(folder), self.group.clone());
        Action::new(None, async move {
            (file["sourceGroup"], file["timestamp"]) = (group.into(), format!("{:.3}", Timestamp::now()).into());
            let name = format!("{}-{:08x}.json", now(), fastrand::u32(..));
            // Unlike claw's own files, this one is not private, because the host may run as another user.
            let temporary = folder.join(format!(".{name}.tmp"));
            let written = fs::create_dir_all(&folder).and_then(|()| fs::write(&temporary, file.to_string()));
            let written = written.and_then(|()| fs::rename(temporary, folder.join(name)));
            written
                .map(|()| done.to_owned())
                .map_err(|error| ToolError::Other(format!("That is not done: {error}. Tell the user.")))
        })
    }

    fn tasks(&self) -> String {
        let tasks =
            read_text(&self.workspace.join("current_tasks.json")).ok().and_then(|it| serde_json::from_str(&it).ok());
        let line = |task: &Value| {
            let part = |key: &str| task[key].as_str().map_or_else(|| task[key].to_string(), String::from);
            let [id, status, kind, value, prompt] =
                ["id", "status", "schedule_type", "schedule_value", "prompt"].map(part);
            format!("task_id {id}: {prompt:.100} ({status}, {kind} {value})")
        };
        let lines: Vec<_> = tasks.iter().flat_map(|tasks: &Vec<Value>| tasks).map(line).collect();
        if lines.is_empty() { "There are none.".to_owned() } else { lines.join("\n") }
    }
}

/// Reads and deletes a follow-up file, and returns its text. A file that cannot be deleted is ignored, because it would
/// otherwise be answered again and again.
fn take(file: &Path) -> Option<String> {
    let message = read_text(file).ok().and_then(|text| serde_json::from_str::<Value>(&text).ok());
    fs::remove_file(file).ok()?;
    let text = message.and_then(|it| it["text"].as_str().filter(|text| !text.trim().is_empty()).map(String::from));
    if text.is_none() {
        anstream::eprintln!("warning: {} is dropped, since it is not JSON with a text", file.display());
    }
    text
}

/// Converts a schedule to the type and value that the host expects. The model may also give the time in words.
fn timing(kind: &str, value: &str) -> Result<(&'static str, String), ToolError> {
    if let (Ok(milliseconds @ 1..), "interval") = (value.trim().parse::<u64>(), kind) {
        return Ok(("interval", milliseconds.to_string()));
    }
    let timing = zone_named(None).and_then(|zone| Timing::parse(value, &zone, now()));
    match timing.map_err(|error| ToolError::Other(format!("{error}.")))? {
        Timing::Cron(cron) => Ok(("cron", cron.as_str().to_owned())),
        Timing::Every(interval) => Ok(("interval", interval.milliseconds().to_string())),
        Timing::Once(time) if time > Timestamp::now() => Ok(("once", format!("{time:.3}"))),
        Timing::Once(_) => Err(ToolError::Other("That time is past. Give it in English words.".into())),
    }
}

impl Tool for IpcTool {
    fn spec(&self) -> ToolSpec {
        match self.1 {
            "send_message" => {
                let parameters = [Text("text"), OptionalText("sender"), OptionalText("target_jid")];
                spec(self.1, "Send a message to the chat now.", r#"text="The backup is done.""#, &parameters)
            }
            "schedule_task" => {
                let summary = "Have something done later, or regularly. The value is five cron fields, milliseconds, \
                    an ISO date, or the time in English words.";
                let example =
                    r#"prompt="Tell me the news", schedule_type="cron", schedule_value="every monday at 9:00""#;
                let (kind, value) = (Text("schedule_type"), Text("schedule_value"));
                let parameters =
                    [Text("prompt"), kind, value, OptionalText("context_mode"), OptionalText("target_group_jid")];
                let mut spec = spec(self.1, summary, example, &parameters);
                spec.parameters["properties"]["schedule_type"]["enum"] = json!(["cron", "interval", "once"]);
                spec.parameters["properties"]["context_mode"]["enum"] = json!(["fresh", "resume"]);
                spec
            }
            "list_tasks" => spec(self.1, "List the scheduled tasks, with their ids.", "", &[]),
            name => spec(
                name,
                &format!("{} that is scheduled.", name.replace('_', " a ")),
                r#"task_id="a1""#,
                &[Text("task_id")],
            ),
        }
    }

    fn effect(&self) -> Effect {
        if self.1 == "list_tasks" { Effect::Read } else { Effect::Store }
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let Self(ipc, name) = self;
        Ok(match *name {
            "send_message" => {
                let mut message =
                    json!({"text": text(arguments, "text")?, "targetJid": ipc.target(arguments, "target_jid")?});
                optional_text(arguments, "sender")?.into_iter().for_each(|sender| message["sender"] = sender.into());
                ipc.write("messages", message, "Sent.")
            }
            "schedule_task" => {
                let (kind, value) = timing(text(arguments, "schedule_type")?, text(arguments, "schedule_value")?)?;
                let data = json!({
                    "prompt": text(arguments, "prompt")?, "schedule_type": kind, "schedule_value": value,
                    "context_mode": optional_text(arguments, "context_mode")?.unwrap_or("fresh"),
                    "chat_jid": ipc.target(arguments, "target_group_jid")?, "group_folder": ipc.group,
                });
                ipc.write("tasks", json!({"type": name, "data": data}), "Scheduled.")
            }
            "list_tasks" => Action::new(None, std::future::ready(Ok(ipc.tasks()))),
            _ => ipc.write("tasks", json!({"type": name, "data": {"task_id": text(arguments, "task_id")?}}), "Done."),
        })
    }
}
