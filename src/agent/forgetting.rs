//! Removes the text of a forgotten note from the stored conversations.

use rusqlite::params;
use serde_json::{Value, json};

use super::{Goal, History};
use claw_home::{HomeError, json_column};

const FORGOTTEN: &str = "(forgotten)";

impl History {
    /// Replaces each of `texts` with a placeholder in every goal that quotes it and for which `is_due` returns true.
    pub fn scrub(&self, texts: &[String], is_due: impl Fn(&Goal, &str) -> bool) -> Result<(), HomeError> {
        self.0.write(|database| {
            for (table, text) in
                ["goals", "replaced_goals"].into_iter().flat_map(|it| texts.iter().map(move |text| (it, text)))
            {
                let quoted = json!(text).to_string();
                let mut query = database.prepare(&format!("SELECT goal, rowid FROM {table} WHERE instr(goal, ?)"))?;
                let row = |row: &rusqlite::Row| Ok((json_column::<Goal>(row, 0).ok(), row.get::<_, i64>(1)?));
                let rows: Vec<_> = query.query_map([&quoted[1..quoted.len() - 1]], row)?.collect::<Result<_, _>>()?;
                for (mut goal, id) in
                    rows.into_iter().filter_map(|(goal, id)| Some((goal.filter(|it| is_due(it, text))?, id)))
                {
                    goal.texts().into_iter().for_each(|it| *it = it.replace(text, FORGOTTEN));
                    let update = format!("UPDATE {table} SET goal = ? WHERE rowid = ?");
                    database.execute(&update, params![json!(goal).to_string(), id])?;
                }
            }
            Ok(())
        })
    }
}

impl Goal {
    /// Returns the goal's free texts: everything that a person or a model wrote, or that claw quoted.
    fn texts(&mut self) -> Vec<&mut String> {
        let mut texts = vec![&mut self.words, &mut self.reasoning];
        let optional =
            [&mut self.input, &mut self.digest, &mut self.answer, &mut self.brief.notes, &mut self.brief.tasks];
        texts.extend(optional.into_iter().flatten());
        texts.extend(self.brief.recalled.iter_mut().chain(&mut self.fragments).chain(&mut self.hits));
        texts.extend(self.remarks.iter_mut().flat_map(|remark| remark.answer.iter_mut().chain([&mut remark.text])));
        texts.extend(self.footnotes.iter_mut().chain(&mut self.unfinished));
        texts.extend(self.counsel.iter_mut().map(|counsel| &mut counsel.text));
        texts.extend(self.advice.iter_mut().map(|(_, advice)| advice));
        for step in &mut self.steps {
            texts.extend([&mut step.reasoning, &mut step.result]);
            texts.extend(strings_in(&mut step.call.arguments));
        }
        texts
    }
}

fn strings_in(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(strings_in).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}
