//! Reports an eval run: prints progress, saves the transcripts of failed trials, and formats the final table.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anstream::eprintln;
use serde_json::json;

use crate::cli::list::table;
use crate::cli::{escape_control_chars, print};
use crate::eval::{Score, Trial};
use claw_home::{Home, write_atomically};

pub struct Report {
    pub trials: Vec<Trial>,
    total: usize,
    json: bool,
    transcripts: PathBuf,
}

impl Report {
    pub fn new(home: &Home, total: usize, json: bool) -> Self {
        let name = jiff::ZonedDateTime::now().strftime("%F-%H%M%S").to_string();
        eprintln!("Running {total} trials.");
        Self { trials: Vec::new(), total, json, transcripts: home.join("evals").join(name) }
    }

    pub fn add(&mut self, trial: Trial) -> anyhow::Result<()> {
        let (number, verdict) = (self.trials.len() + 1, if trial.faults.is_empty() { "pass" } else { "FAIL" });
        let fault = trial.faults.first().map(|fault| format!(": {:.80}", fault.to_string())).unwrap_or_default();
        eprintln!(
            "{}",
            escape_control_chars(&format!(
                "[{number}/{}] {verdict} {:>4.0} s  {}{fault}",
                self.total, trial.seconds, trial.task
            ))
        );
        if !trial.faults.is_empty() {
            let faults: String = trial.faults.iter().map(|fault| format!("fault: {fault}\n")).collect();
            let transcript = format!("{}\n\n{faults}", trial.transcript.trim());
            let file = self.transcripts.join(format!("{number}-{:.100}.txt", trial.task.replace('/', "-")));
            write_atomically(&file, transcript.as_bytes())?;
        }
        if self.json {
            print(&format!("{}\n", json!({"type": "trial", "passed": trial.faults.is_empty(), "trial": trial})))?;
        }
        self.trials.push(trial);
        Ok(())
    }

    /// Formats the scores, with a row for each task kind, each set, English, the other languages, and the total.
    pub fn summary(&self) -> String {
        let groups = |key: fn(&Trial) -> &str| {
            let names: BTreeSet<_> = self.trials.iter().map(key).filter(|name| !name.is_empty()).collect();
            names
                .into_iter()
                .map(|name| (name.to_owned(), Score::of(self.trials.iter().filter(|it| key(it) == name))))
                .collect::<Vec<_>>()
        };
        let (kinds, sets) =
            (groups(|trial| &trial.kind), groups(|trial| trial.task.split('/').next().unwrap_or_default()));
        let languages = groups(|trial| match trial.language.as_str() {
            "" => "",
            "en" => "English",
            _ => "other languages",
        });
        let all = Score::of(&self.trials);
        let transcripts = (all.passes < all.trials).then(|| self.transcripts.display().to_string());
        if self.json {
            let [kinds, sets, languages] = [kinds, sets, languages]
                .map(|rows| serde_json::Map::from_iter(rows.into_iter().map(|(name, score)| (name, json!(score)))));
            return format!(
                "{}\n",
                json!({"type": "score", "all": all, "kinds": kinds, "sets": sets, "languages": languages, "transcripts": transcripts})
            );
        }
        let sets = sets.iter().filter(|_| sets.len() > 1).map(|(name, score)| (format!("all of {name}"), *score));
        let languages = languages.iter().filter(|_| languages.len() > 1).cloned();
        let table = scores("TASKS", kinds.into_iter().chain(sets).chain(languages).chain([("all".to_owned(), all)]));
        table
            + &transcripts
                .map(|folder| format!("The transcripts of the failures are in {folder}\n"))
                .unwrap_or_default()
    }
}

pub fn scores(title: &str, rows: impl IntoIterator<Item = (String, Score)>) -> String {
    let row = |(name, score): (String, Score)| {
        let each = |sum: f64| sum / score.trials.max(1) as f64;
        [
            name,
            format!("{}/{}", score.passes, score.trials),
            format!("{:.0}%", score.percent()),
            score.false_successes.to_string(),
            score.invalid_calls.to_string(),
            score.stray_changes.to_string(),
            format!("{:.1}", each(score.steps as f64)),
            format!("{:.0}", each(score.tokens_read as f64)),
            format!("{:.0}", each(score.tokens_written as f64)),
            format!("{:.1}", each(score.seconds)),
        ]
    };
    let head = [
        title,
        "PASSED",
        "",
        "FALSE SUCCESSES",
        "INVALID CALLS",
        "STRAY CHANGES",
        "STEPS",
        "READ",
        "WRITTEN",
        "SECONDS",
    ]
    .map(String::from);
    table(&[head].into_iter().chain(rows.into_iter().map(row)).collect::<Vec<_>>())
        + "Steps, tokens read and written, and seconds are for one trial on average.\n"
}
