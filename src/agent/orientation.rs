//! Adds to a new goal what the workspace has on it: the list of files, and the first search hits.

use super::options::Aid;
use super::record::Goal;
use super::setup::Setup;

/// Creates the goal for a message from the user, with any piped or attached `input`.
pub fn new_goal(setup: &Setup, words: &str, input: Option<&str>, is_follow_up: bool) -> Goal {
    let mut goal = Goal { words: words.to_owned(), input: input.map(str::to_owned), ..Goal::default() };
    if setup.options.has(Aid::Orientation) && setup.registry.get("file_read").is_some() {
        let orientation = setup.workspace.context().context_for(words);
        // A goal with input is about that input, and search hits from the workspace would compete with it.
        let mut leads = if input.is_none() { setup.workspace.context().leads(words, &orientation) } else { Vec::new() };
        // A follow-up such as "Sorry, I meant 8" is about the previous turn, so a weak hit matches it only by
        // chance.
        leads.retain(|lead| lead.is_strong || !is_follow_up);
        goal.strong_hit = leads.iter().find(|lead| lead.is_strong).map(|lead| lead.path.clone());
        let named_table = orientation.named.into_iter().find(|path| setup.workspace.reader().is_table(path));
        goal.matching_table = leads.first().filter(|lead| lead.is_row).map(|lead| lead.path.clone()).or(named_table);
        goal.hits = leads.into_iter().map(|lead| lead.text).collect();
        goal.files = Some(orientation.files);
        goal.absent = orientation.absent;
    }
    goal
}
