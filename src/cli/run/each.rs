//! `claw run --each`: runs one goal separately on each of many files, loading the model once.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anstream::eprintln;
use anyhow::{Context as _, bail};
use serde_json::{Map, Value, json};

use super::exit_code::exit_code;
use super::{Plan, Terminal};
use crate::cli::signals::termination;
use claw_agent::{ApprovalPolicy, Event, Frontend, StopReason, progress};
use claw_assistant::CONTENT_CACHE;
use claw_content::tables::{self, Rows};
use claw_home::Home;
use claw_tools::{Context, Report, ToolError, Workspace};

/// Format version of the saved answers. It is part of the hash that names each answers file.
const FORMAT: u32 = 1;

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Csv,
    Jsonl,
}

/// Answers saved on disk so that an unfinished run can resume, keyed by the input file's path and version.
struct Answers {
    path: PathBuf,
    known: HashMap<String, Value>,
    file: Option<File>,
}

/// The answer columns of the output. They exclude the first column (the file) and the last (the error).
struct Columns {
    keys: Vec<String>,
    /// True if the answer is an object with these keys. Otherwise the whole answer fills a single column.
    is_object: bool,
    format: Format,
}

pub async fn run(
    pattern: &str,
    words: &[String],
    format: Format,
    plan: Plan,
    workspace: &Workspace,
    home: &Home,
) -> anyhow::Result<ExitCode> {
    let goal = words.join(" ");
    if goal.trim().is_empty() {
        bail!("--each needs a goal, as in `claw run --each 'receipts/*' \"What is the total?\"`");
    }
    if words.len() > 1
        && words.iter().any(|word| std::path::Path::new(word).is_file())
        && std::path::Path::new(pattern).is_file()
    {
        bail!("the shell has expanded the glob after --each; put it in quotes");
    }
    let mut files = workspace.reader().files_at(pattern).map_err(|error| anyhow::anyhow!(error.for_user()))?;
    files.sort();
    anyhow::ensure!(!files.is_empty(), "{pattern} has no files");
    let schema = plan.options.schema.as_ref();
    let columns = Columns::of(schema, format);
    let mut answers = Answers::open(home, &json!([FORMAT, workspace.key(), plan.source.key(), goal, schema]));
    let mut terminal = Terminal::new(false, ApprovalPolicy::NONE);
    terminal.set_quiet(plan.is_quiet);
    let model = plan.open_model(&mut terminal).await?;
    let (mut context, mut reports) = Context::new(model.as_ref(), &plan.options.prompts, &goal);

    let work = async {
        let version =
            |path: &str| format!("{path} {}", workspace.file_version(path).map(|it| it.version()).unwrap_or_default());
        let total = files.iter().filter(|path| !answers.known.contains_key(&version(path))).count();
        let started = Instant::now();
        let mut done = 0;
        let mut failures = 0;
        context.deliver(columns.header());
        for path in &files {
            let key = version(path);
            let mut outcome = answers.known.get(&key).cloned().ok_or(ToolError::Other(String::new()));
            if outcome.is_err() {
                context.note_progress("File", done, total, started);
                outcome = claw_tools::answer_for_file(&mut context, workspace, path, &goal, schema).await;
                outcome.iter().for_each(|answer| answers.keep(&key, answer));
                done += 1;
            }
            failures += usize::from(outcome.is_err());
            context.deliver(columns.row(path, outcome.map_err(|error| error.for_user())));
        }
        drop(context);
        failures
    };
    let show = async {
        while let Some(report) = reports.recv().await {
            match report {
                Report::Model(event) => progress(&mut terminal)(&event),
                Report::Note(text) => terminal.show(Event::Note { text }),
                Report::Answer(text) => terminal.show(Event::Answer { text }),
                Report::Approval { .. } => {}
            }
        }
    };
    let stop = termination().context("cannot watch for signals")?;
    let failures = tokio::select! {
        (failures, ()) = async { tokio::join!(work, show) } => Some(failures),
        _ = tokio::signal::ctrl_c() => None,
        () = stop => None,
    };
    terminal.clear_status();
    match failures {
        Some(0) => {
            drop(std::fs::remove_file(&answers.path));
            Ok(ExitCode::SUCCESS)
        }
        Some(count) => {
            let reason = format!("{count} of {} files failed; run the same command to retry only those", files.len());
            eprintln!("unfinished: {reason}");
            Ok(exit_code(Some(&StopReason::Unfinished { reason, answer: String::new() })))
        }
        None => {
            eprintln!("stopped: interrupted; run the same command to continue");
            Ok(exit_code(Some(&StopReason::Interrupted)))
        }
    }
}

impl Answers {
    /// Loads the saved answers for `job`. If the home folder is read-only, the run works but cannot be resumed.
    fn open(home: &Home, job: &Value) -> Self {
        let folder = home.join(CONTENT_CACHE).join("each");
        let path = folder.join(format!("{}.jsonl", &blake3::hash(job.to_string().as_bytes()).to_hex()[..32]));
        let lines = std::fs::read(&path).unwrap_or_default();
        let known = lines
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<(String, Value)>(line).ok())
            .collect();
        let file = claw_util::os::create_private_folder(&folder)
            .and_then(|()| File::options().create(true).append(true).open(&path));
        Self { path, known, file: file.ok() }
    }

    /// Appends an answer to the file. It starts with a newline, because the previous write may have been cut off.
    fn keep(&mut self, key: &str, answer: &Value) {
        self.file.iter_mut().for_each(|file| drop(file.write_all(format!("\n{}", json!([key, answer])).as_bytes())));
    }
}

impl Columns {
    fn of(schema: Option<&Value>, format: Format) -> Self {
        let keys =
            schema.and_then(|schema| schema["properties"].as_object()).map(|members| members.keys().cloned().collect());
        Self { is_object: keys.is_some(), keys: keys.unwrap_or_else(|| vec!["answer".to_owned()]), format }
    }

    /// Returns all column names. If a schema key is `file` or `error`, claw's own column gets a `claw_` prefix.
    fn names(&self) -> Vec<String> {
        let own =
            |name: &str| if self.keys.iter().any(|key| key == name) { format!("claw_{name}") } else { name.to_owned() };
        [own("file")].into_iter().chain(self.keys.clone()).chain([own("error")]).collect()
    }

    fn header(&self) -> String {
        let names: Vec<_> = self.names().into_iter().map(tables::Value::Text).collect();
        if self.format == Format::Csv { Rows::csv_line(&names) } else { String::new() }
    }

    fn row(&self, path: &str, outcome: Result<Value, String>) -> String {
        let (answer, error) = outcome.map_or_else(|error| (Value::Null, json!(error)), |answer| (answer, Value::Null));
        let own = self.keys.iter().map(|key| if self.is_object { answer[key].clone() } else { answer.clone() });
        let values = [json!(path)].into_iter().chain(own).chain([error]);
        let cell = |value: Value| match value {
            Value::Null => tables::Value::Null,
            Value::String(text) => tables::Value::Text(text),
            other => tables::Value::Text(other.to_string()),
        };
        match self.format {
            Format::Csv => Rows::csv_line(&values.map(cell).collect::<Vec<_>>()),
            Format::Jsonl => {
                format!("{}\n", Value::Object(self.names().into_iter().zip(values).collect::<Map<_, _>>()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_have_the_schemas_order_of_keys_and_text_stays_text() {
        let columns = Columns::of(Some(&json!({"properties": {"shop": {}, "file": {}, "sum": {}}})), Format::Csv);
        assert_eq!(columns.header(), "claw_file,shop,file,sum,error\n");
        assert_eq!(columns.row("a.txt", Ok(json!({"sum": -1.5, "shop": "=A, B"}))), "a.txt,\"'=A, B\",,-1.5,\n");
        assert_eq!(columns.row("b.pdf", Err("a scan".into())), "b.pdf,,,,a scan\n");
    }
}
