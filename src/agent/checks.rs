//! Checks on tool calls. They look at calls, results and files, never at the goal's wording, and a failed check only
//! returns an error to the model.

use std::collections::HashMap;

use super::record::{Call, Goal, Outcome, Step};
use claw_tools::{Effect, FileVersion, ToolError, Workspace};

/// After this many repeats with no progress between them, the run ends.
const MAX_REPEATS: usize = 3;
/// After this many failed steps in a row, the advisor is asked.
const MAX_FAILURES: usize = 3;
pub const REPEAT_NOTE: &str = "You have made this call before, with the same result. Do something else, or answer.";

/// The files that the model has read, each with the version that it saw.
#[derive(Default)]
pub struct KnownFiles(HashMap<String, FileVersion>);

impl KnownFiles {
    pub fn learn(&mut self, files: &[(String, FileVersion)]) {
        self.0.extend(files.iter().cloned());
    }

    /// Refuses a change to a file that the model has not read, or that has changed since the model read it.
    pub fn check(&self, paths: &[String], workspace: &Workspace, advice: &str) -> Result<(), ToolError> {
        for path in paths {
            let fault = match self.0.get(path) {
                None => "you have not read it",
                Some(&version) if workspace.file_version(path) != Some(version) => "it has changed since you read it",
                Some(_) => continue,
            };
            return Err(ToolError::Other(format!("{path} was not changed, because {fault}. {advice}")));
        }
        Ok(())
    }
}

/// Returns the last step with an identical call, unless a different call may have changed something since.
pub fn earlier_step<'a>(call: &Call, steps: &'a [Step]) -> Option<&'a Step> {
    let acts = |step: &Step| matches!(step.outcome, Outcome::Changed | Outcome::Ran | Outcome::Doubtful);
    let last = steps.iter().rfind(|step| step.call == *call && !step.is_repeat || step.call != *call && acts(step))?;
    (last.call == *call).then_some(last)
}

/// True if a call would make the same change a second time, such as adding the same line again.
pub fn doubles_change(effect: Effect, earlier: Option<&Step>) -> bool {
    matches!(effect, Effect::Write | Effect::Store)
        && earlier.is_some_and(|step| matches!(step.outcome, Outcome::Changed | Outcome::Ran))
}

/// True if the last `MAX_REPEATS` steps were all repeats. A remark or advice resets the count.
pub fn is_stuck(goal: &Goal) -> bool {
    let starts = goal.remarks.iter().map(|remark| remark.after).chain(goal.advisor_replies.iter().map(|it| it.after));
    let steps = &goal.steps[starts.max().unwrap_or(0).min(goal.steps.len())..];
    steps.iter().rev().take_while(|step| step.is_repeat).count() >= MAX_REPEATS
}

/// True if the last `MAX_FAILURES` steps all failed.
pub fn keeps_failing(goal: &Goal) -> bool {
    goal.steps.iter().rev().take_while(|step| step.outcome == Outcome::Failed).count() >= MAX_FAILURES
}
