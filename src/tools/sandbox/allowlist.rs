//! The commands that `--yes` approves when there is no sandbox.

/// Commands that read no file's content, change nothing and start no other program.
const HARMLESS: [&str; 7] = ["echo", "ls", "pwd", "true", "uname", "whoami", "sleep"];

/// True if `command` is a single simple command that is harmless or starts with the words of one of `entries`.
pub fn has(command: &str, entries: &[String]) -> bool {
    let is_simple = !command.contains(|sign: char| sign.is_control() || ";&|<>()$`\\*?[]{}~#".contains(sign));
    let Some(words) = shlex::split(command).filter(|_| is_simple) else { return false };
    let leaves = |word: &String| word.starts_with('/') || word.contains("..");
    let is_harmless = words.first().is_some_and(|name| HARMLESS.contains(&name.as_str())) && !words.iter().any(leaves);
    let mut listed = entries.iter().filter_map(|entry| shlex::split(entry));
    is_harmless || listed.any(|start| !start.is_empty() && words.starts_with(&start))
}
