//! Runs git in the sandbox, so that a repository's own settings run no code that nobody has approved.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use crate::workspace::Repository;
use crate::{Finished, Sandbox, ToolError, Workspace, exchange};
use claw_util::os;

const READ_TIME: Duration = Duration::from_secs(60);
/// A commit may wait for a hook that runs the tests.
const CHANGE_TIME: Duration = Duration::from_secs(600);
const MAX_OUTPUT_BYTES: u64 = 64 << 20;
/// The settings that keep git from starting other programs, or that fix the form of its output.
const SETTINGS: [(&str, &str); 12] = [
    ("core.fsmonitor", "false"),
    ("core.quotePath", "false"),
    ("color.ui", "false"),
    ("color.diff", "false"),
    ("diff.submodule", "short"),
    ("diff.ignoreSubmodules", "dirty"),
    ("gc.auto", "0"),
    ("log.showSignature", "false"),
    ("maintenance.auto", "false"),
    ("protocol.allow", "never"),
    ("status.submoduleSummary", "false"),
    ("submodule.recurse", "false"),
];
const NO_HOOKS: (&str, &str) = ("core.hooksPath", "/dev/null");

/// Git in one workspace.
#[derive(Clone)]
pub struct Git {
    pub workspace: Workspace,
    pub sandbox: Arc<Sandbox>,
}

impl Git {
    pub fn check_repository(&self) -> Result<(), ToolError> {
        let missing = || ToolError::tell_user("This folder is not in a git repository.".to_owned());
        Repository::of(&self.workspace).map(drop).ok_or_else(missing)
    }

    /// Runs a command that only reads. It needs no approval, so it runs none of the repository's programs.
    pub async fn read(&self, arguments: &[&str]) -> Result<String, ToolError> {
        let mut settings = vec![(NO_HOOKS.0.to_owned(), NO_HOOKS.1)];
        for filter in self.own_programs().await?.iter().filter(|name| name.starts_with("filter.")) {
            let driver = filter.rsplit_once('.').map_or("", |(driver, _)| driver);
            settings.extend([(filter.clone(), ""), (format!("{driver}.required"), "false")]);
        }
        self.run(arguments, "", settings, READ_TIME).await
    }

    /// Runs a command that the user has approved, with `input` on its standard input. The repository's hooks and
    /// filters run only in a full sandbox.
    pub async fn change(&self, arguments: &[&str], input: &str) -> Result<String, ToolError> {
        let Some(reason) = self.sandbox.unavailable_reason() else {
            return self.run(arguments, input, Vec::new(), CHANGE_TIME).await;
        };
        // Skipping a filter would store other content than the user's own git does.
        if let Some(name) = self.own_programs().await?.first() {
            return Err(ToolError::tell_user(format!("This repository runs a program ({name:.80}), and {reason}.")));
        }
        self.run(arguments, input, vec![(NO_HOOKS.0.to_owned(), NO_HOOKS.1)], CHANGE_TIME).await
    }

    /// Returns the names of the repository's own settings that name a program.
    async fn own_programs(&self) -> Result<Vec<String>, ToolError> {
        let listed =
            self.run(&["config", "--list", "--name-only", "--show-scope", "-z"], "", Vec::new(), READ_TIME).await?;
        let fields: Vec<_> = listed.split('\0').collect();
        let own = fields.chunks_exact(2).filter(|pair| matches!(pair[0], "local" | "worktree")).map(|pair| pair[1]);
        let names_program =
            regex!(r"(?s)^(?:filter\..*\.(?:clean|smudge|process)|(?:gpg|hook|trailer)\..*(?:program|command|cmd))$");
        let programs: Vec<_> = own.filter(|name| names_program.is_match(name)).map(str::to_owned).collect();
        if programs.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(ToolError::tell_user(
                "A filter in this repository's settings has an unreadable name.".to_owned(),
            ));
        }
        Ok(programs)
    }

    async fn run(
        &self,
        arguments: &[&str],
        input: &str,
        mut settings: Vec<(String, &str)>,
        limit: Duration,
    ) -> Result<String, ToolError> {
        let failed = |cause: &dyn std::fmt::Display| ToolError::tell_user(format!("Cannot run git: {cause}."));
        settings.extend(SETTINGS.map(|(name, value)| (name.to_owned(), value)));
        let script =
            format!("exec git --no-pager {}", shlex::try_join(arguments.iter().copied()).map_err(|it| failed(&it))?);
        let spawned = self.sandbox.spawn(&script, |git| {
            // Unlike `-c`, these variables can hold a name with `=` in it.
            git.env("GIT_CONFIG_COUNT", settings.len().to_string());
            for (number, (name, value)) in settings.iter().enumerate() {
                git.env(format!("GIT_CONFIG_KEY_{number}"), name).env(format!("GIT_CONFIG_VALUE_{number}"), value);
            }
            git.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "none").env("GIT_LITERAL_PATHSPECS", "1");
            os::new_process_group(git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
        });
        let git = spawned.map_err(|cause| failed(&cause))?;
        let finished = exchange(git, input, MAX_OUTPUT_BYTES, limit).await.map_err(|cause| failed(&cause))?;
        let Finished { status, stdout, stderr } = finished.ok_or_else(|| failed(&format!("it took over {limit:?}")))?;
        if stdout.len() as u64 >= MAX_OUTPUT_BYTES {
            return Err(ToolError::Other(format!("That is over {} MiB. Name a path.", MAX_OUTPUT_BYTES >> 20)));
        } else if !status.success() {
            let said = format!("{stdout}{stderr}");
            return Err(ToolError::Other(format!("git {} has failed: {:.700}", arguments[0], said.trim())));
        }
        Ok(stdout)
    }
}
