//! Tells an argument that hands the workspace to a server as data from one that may run the workspace's code.

use super::ServerEntry;

/// If the argument at `index` only tells the server where the workspace is, returns the text before the variable,
/// which is empty or `--flag=`.
pub(super) fn before_workspace(entry: &ServerEntry, index: usize) -> Option<&str> {
    let whole = regex!(r"^(--[\w-]+=)?\$\{(?:workspaceFolder|workspaceRoot|cwd|(?:env:)?PWD)\}$");
    let flag = whole.captures(entry.args.get(index)?)?.get(1).map_or("", |it| it.as_str());
    // `command` may be a whole command line.
    let command = entry.command.as_deref()?.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
    let words: Vec<&str> = command.chain(entry.args[..index].iter().map(String::as_str)).collect();
    let option = flag.strip_suffix('=').or(words.last().copied())?;
    (names_server(&words) && !runs_code_from(option)).then_some(flag)
}

/// True if the words have a program, package or script after the last launcher.
fn names_server(words: &[&str]) -> bool {
    let Some(launcher) = words.iter().rposition(|word| is_launcher(word)) else { return true };
    let is_operand = |word: &str| !word.starts_with('-') && !word.contains('=') && !word.eq_ignore_ascii_case("/c");
    // An unknown option is assumed to take a value.
    let takes_value = |word: &str| {
        word.starts_with('-') && !regex!(r"=|^(?:-[yqumiA]|-jar|--(?:yes|quiet|rm|no-[\w-]+)?)$").is_match(word)
    };
    words[launcher..].windows(2).any(|pair| is_operand(pair[1]) && !takes_value(pair[0]))
}

/// True for an interpreter, a package runner, or a subcommand of one, whose first operand is code.
fn is_launcher(word: &str) -> bool {
    let launcher = regex!(
        r"(?ix)^(?:node(?:js)?|deno|bunx?|tsx|ts-node|np[mx]|pnp[mx]|yarn|py|pythonw?|pypy|uvx?|pipx|poetry|fastmcp
        |ruby|perl|php|lua|java|dotnet|go|cargo|docker|podman|(?:ba|z|da)?sh|pwsh|powershell|cmd|env|wsl
        |run|exec|dlx|x)[\d.]*(?:\.exe|\.cmd|@\S+)?$"
    );
    word.rsplit(['/', '\\']).next().is_some_and(|name| launcher.is_match(name))
}

fn runs_code_from(option: &str) -> bool {
    regex!(r"^(?:-C|--(?:directory|project|prefix|from|with(?:-[\w-]+)?|cwd|package|require|import|manifest-path))$")
        .is_match(option)
}
