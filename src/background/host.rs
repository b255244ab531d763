//! The interface between the worker and the program that runs it.

use super::Job;
use claw_agent::{Event, Goal};
use claw_assistant::Models;

/// The program that runs the worker. It provides the models, and may display the work.
pub trait Host: Models {
    /// Called when the agent starts or resumes the job's goal, with the size of the model's context window.
    fn begin(&self, job: &Job, goal: &Goal, window: usize);

    fn show(&self, job: &Job, event: Event);

    /// Called when a model has served a job, or has failed with `error`. `None` names the default model.
    fn note_model(&self, _name: Option<&str>, _error: Option<&str>) {}

    /// Called when a job has its tools, with a warning for each MCP server or tool that is left out.
    fn note_tools(&self, _warnings: &[String]) {}
}
