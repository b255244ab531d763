//! Reads the plan, and keeps the view's copy of it up to date.

use anyhow::Context;

use super::{Control, FILE, Plan, Project};
use claw_tools::Workspace;

/// The plan on disk.
pub struct PlanFile<'a> {
    workspace: &'a Workspace,
    control: &'a Control,
}

impl<'a> PlanFile<'a> {
    pub fn new(project: &'a Project) -> Self {
        let Project { workspace, control, .. } = project;
        Self { workspace, control }
    }

    /// Reads the plan from disk, and also publishes it in the status for the view.
    pub fn read_plan(&self) -> anyhow::Result<Plan> {
        let plan = Plan::read(self.workspace)?
            .with_context(|| format!("{FILE} is gone; bring it back, or give the goal again"))?;
        self.control.update(|status| status.plan = plan.clone());
        Ok(plan)
    }
}
