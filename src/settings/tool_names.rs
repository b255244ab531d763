//! The names that an agent's `deny` list can hold.

use claw_home::Home;
use claw_mcp::Servers;

/// Every built-in tool. Which of them a run has depends on its settings, its model and the machine.
pub const BUILT_IN: &str = "ask_user browser_click browser_close browser_fill browser_open browser_press_key \
    browser_snapshot browser_wait calc file_append file_ask file_change file_copy file_delete file_delete_lines file_edit \
    file_export file_glob file_grep file_insert_lines file_list file_mkdir file_move file_outline file_patch file_query \
    file_read file_repair file_repair_command file_replace file_replace_lines file_search file_stat file_symbol \
    file_update file_write memory_search memory_write open schedule_add schedule_list schedule_remove shell_run start_task \
    git_blame git_branch git_commit git_commit_changes git_diff git_log git_restore git_show git_stage git_status \
    terminal_read terminal_send terminal_start terminal_stop time_now tools_load web_read web_search window_click \
    window_fill window_focus window_list window_look window_press window_read window_type";
const MAX_SUGGESTIONS: usize = 3;

/// Checks that a name, which may end in `*`, stands for at least one tool. An MCP server is not started for this, so
/// any name that begins with the server's own passes.
pub fn check(home: &Home, given: &str) -> Result<(), String> {
    let pattern = given.trim().to_lowercase();
    let start = pattern.strip_suffix('*');
    let is_of_server = |server: &String| {
        let prefix = format!("{}_", regex!("[^A-Za-z0-9-]").replace_all(server, "_")).to_lowercase();
        pattern.starts_with(prefix.trim_end_matches('_')) && pattern.len() > prefix.len()
            || start.is_some_and(|start| prefix.starts_with(start))
    };
    let is_built_in = BUILT_IN.split(' ').any(|tool| start.map_or(tool == pattern, |start| tool.starts_with(start)));
    if is_built_in || Servers::of(home).unwrap_or_default().entries.keys().any(is_of_server) {
        return Ok(());
    }
    let word = pattern.trim_matches('*');
    let alike: Vec<_> =
        BUILT_IN.split(' ').filter(|tool| !word.is_empty() && tool.contains(word)).take(MAX_SUGGESTIONS).collect();
    let advice = if alike.is_empty() {
        "`claw tools` lists them".to_owned()
    } else {
        format!("did you mean {}?", alike.join(" or "))
    };
    Err(format!("there is no tool \"{given:.60}\", so this denies nothing; {advice}"))
}
