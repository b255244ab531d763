//! The actions that a blanket approval such as `--yes` does not cover, however well they are confined.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Risk {
    /// The action pushes commits, or rewrites git's history.
    History,
    /// The action sends input to a desktop application, which no sandbox confines and no journal can undo.
    Application,
}

impl Risk {
    /// Finds the git commands that push or rewrite. A script can hide one, and then the sandbox, which has no keys and
    /// by default no network, and the journal are what is left.
    pub fn of_command(command: &str) -> Option<Self> {
        let rewrites = regex!(
            r#"(?x)\bgit(?:\.exe)?(?:\s+(?:-[Cc]\s+(?:"[^"]*"|'[^']*'|[^\s"'])+|--[\w-]+(?:=\S+)?|-[pP]))*\s+(?:
                (?:push|send-pack|rebase|filter-branch|filter-repo|update-ref|replace|prune)(?:[^\w-]|$)
              | reflog\s+(?:expire|delete|drop)
              | commit\b(?:"[^"]*"|'[^']*'|[^;&|\n"'])*\s--amend
              | pull\b[^;&|\n]*\s(?:--rebase|-r)\b
              | reset\b[^;&|\n]*(?:\s--(?:hard|soft|keep)\s+[\w@]|[~^]|@\{|\s[0-9a-f]{7,}\b|\s(?:origin|upstream)/)
              | branch\b[^;&|\n]*\s(?:-[DfM]|--force)\b
              | (?:checkout\b[^;&|\n]*\s-B|switch\b[^;&|\n]*\s-C)\b
            )"#
        );
        rewrites.is_match(command).then_some(Self::History)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_push_or_a_rewrite_is_told_from_other_git_commands() {
        let risky = [
            "git push",
            "make && /usr/bin/git -C 'a b' -c x=y --no-pager push -f",
            "git commit -m 'a; b' --amend",
            "git reset --hard HEAD~1",
            "git reset 1a2b3c4",
            "git branch -D old",
            "git pull --rebase",
        ];
        let plain =
            ["git commit -m 'push --amend'", "git stash push", "git reset a.txt", "git log HEAD~3", "git branch -d a"];
        assert_eq!(risky.into_iter().find(|command| Risk::of_command(command).is_none()), None);
        assert_eq!(plain.into_iter().find(|command| Risk::of_command(command).is_some()), None);
    }
}
