//! Asks the user before a secret file, or the output of a command that read one, goes to a remote model.

use super::run::Run;
use super::{Approval, Frontend, Need};
use claw_tools::{Effect, Output, Preview};

/// Asks the user whether a secret file may be sent to the model. An approval holds for the rest of the
/// conversation.
pub async fn seek_release(run: &mut Run<'_>, path: String, frontend: &mut impl Frontend) -> Approval {
    let preview = Preview::Secret(path.clone());
    run.session.save(frontend);
    frontend.show(preview.clone().into());
    let approval = frontend.approve(&preview, Need::Secret).await;
    if approval == Approval::Yes {
        run.setup.workspace.secrets().release_secret(&path);
        run.session.goal_mut().released.push(path);
    }
    approval
}

/// Restores the withheld output of a command that read secret files, if the user releases all of them. Otherwise,
/// the files that the command changed are treated as secret too.
pub async fn settle_withheld(run: &mut Run<'_>, output: &mut Output, frontend: &mut impl Frontend) {
    let changes = [run.session.last_step().changes.as_slice(), &output.changes].concat();
    taint(run, run.setup.workspace.secrets().moved_secrets(&changes));
    let Some(withheld) = output.withheld.take() else { return };
    // The result is recorded before the user is asked, so that after a restart the command is known to have
    // finished.
    run.session.last_step().settle(Some(Effect::Run), output.clone());
    // A command that printed nothing leaves nothing to ask about.
    let mut is_released = withheld.text != output.text;
    for path in withheld.paths {
        is_released = is_released && seek_release(run, path, frontend).await == Approval::Yes;
    }
    if is_released {
        output.text = withheld.text;
    } else {
        taint(run, changes.into_iter().map(|change| change.path).collect());
    }
}

fn taint(run: &mut Run<'_>, paths: Vec<String>) {
    run.setup.workspace.secrets().taint(paths.clone());
    run.session.goal_mut().tainted.extend(paths);
}
