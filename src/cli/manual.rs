//! `claw completions` and `claw man`: generate shell completions and man pages from the clap definitions.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap_complete::Shell;

use super::print;

/// The first line of the function that clap generates for bash and for zsh.
const FUNCTION_START: &str = "_claw() {\n";

// These lines offer the models and conversations that `claw candidates` prints, which a generated script cannot know.
// Bash takes a colon for the end of a word, so it gets only the part of a name that follows the typed colon.
const BASH: &str = r#"    local line=${COMP_LINE:0:COMP_POINT} word value about
    word=${line##* }
    [[ $word == *:* && $COMP_WORDBREAKS == *:* ]] && word=${word%:*}: || word=
    COMPREPLY=()
    while IFS=$'\t' read -r value about; do
        COMPREPLY+=("${value#"$word"}")
    done < <(claw candidates -- "$line" 2>/dev/null)
    ((${#COMPREPLY[@]})) && return 0
"#;
const ZSH: &str = r#"    local -a candidates
    candidates=(${(f)"$(claw candidates -- "${words[1,CURRENT-1]} $PREFIX" 2>/dev/null)"})
    candidates=("${(@)candidates//:/\\:}")
    candidates=("${(@)candidates/$'\t'/:}")
    [[ -n $candidates ]] && _describe candidate candidates && return 0
"#;
const FISH: &str = r#"function __claw_candidates
    claw candidates -- (commandline -cp | string collect) 2>/dev/null
end
complete -c claw -a '(__claw_candidates)'
complete -c claw -n '__fish_seen_subcommand_from run chat' -s r -l resume -x -a '(__claw_candidates)'
complete -c claw -n '__fish_seen_subcommand_from run chat serve bench show context' -s m -l model -r -a '(__claw_candidates)'
"#;

pub fn completions(shell: Shell, mut cli: clap::Command) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, "claw", &mut script);
    let script = String::from_utf8(script)?;
    print(&match shell {
        Shell::Bash => script.replacen(FUNCTION_START, &format!("{FUNCTION_START}{BASH}"), 1),
        Shell::Zsh => script.replacen(FUNCTION_START, &format!("{FUNCTION_START}{ZSH}"), 1),
        Shell::Fish => script + FISH,
        _ => script,
    })
}

pub fn man(folder: Option<&Path>, cli: clap::Command) -> anyhow::Result<ExitCode> {
    let command = cli.version(env!("CARGO_PKG_VERSION")).disable_version_flag(true);
    let mut page = Vec::new();
    match folder {
        Some(folder) => std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(command, folder))
            .with_context(|| format!("cannot write in {}", folder.display()))?,
        None => clap_mangen::Man::new(command.disable_help_subcommand(true)).render(&mut page)?,
    }
    print(&String::from_utf8(page)?)
}
