//! Installs `claw serve` as a per-user service that starts at login.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, ensure};

use claw_home::{Home, write_atomically};

const LABEL: &str = "claw.serve";

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Manager {
    Systemd,
    Launchd,
    TaskScheduler,
}

impl Manager {
    pub const HERE: Self = cfg_select! {
        target_os = "macos" => Self::Launchd,
        windows => Self::TaskScheduler,
        _ => Self::Systemd,
    };

    /// Returns the service definition that makes this manager run `command` and restart it after a failure.
    pub fn definition(self, command: &[String], home: &Home) -> anyhow::Result<String> {
        let (program, arguments) = command.split_first().context("there is no command")?;
        ensure!(!command.concat().contains(char::is_control), "a service's command cannot hold control characters");
        let each = |words: &[String], form: fn(&str) -> String| words.iter().map(|it| form(it)).collect::<Vec<_>>();
        Ok(match self {
            Self::Systemd => {
                format!(include_str!("services/claw.service"), command = each(command, for_systemd).join(" "))
            }
            Self::Launchd => format!(
                include_str!("services/claw.plist"),
                label = LABEL,
                command = each(command, for_xml).join("</string>\n    <string>"),
                log = for_xml(&home.join("serve.log").to_string_lossy()),
            ),
            Self::TaskScheduler => format!(
                include_str!("services/claw.xml"),
                user = for_xml(&std::env::var("USERNAME").unwrap_or_default()),
                program = for_xml(program),
                arguments = for_xml(&each(arguments, for_windows).join(" ")),
            ),
        })
    }

    pub fn file(self, home: &Home) -> anyhow::Result<PathBuf> {
        let user = std::env::home_dir().context("there is no home folder to keep a service in; set HOME")?;
        let settings = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        Ok(match self {
            Self::Systemd => settings.unwrap_or(user.join(".config")).join("systemd/user/claw.service"),
            Self::Launchd => user.join(format!("Library/LaunchAgents/{LABEL}.plist")),
            Self::TaskScheduler => home.join("service.xml"),
        })
    }

    /// Installs and starts the service, replacing any existing one, and returns the path of its definition file. If the
    /// manager refuses, the file is restored to its previous state.
    pub fn install(self, command: &[String], home: &Home) -> anyhow::Result<PathBuf> {
        let (file, text) = (self.file(home)?, self.definition(command, home)?);
        let utf16 = || "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
        let before = std::fs::read(&file);
        std::fs::create_dir_all(home.join(""))?;
        write_atomically(&file, &if self == Self::TaskScheduler { utf16() } else { text.clone().into_bytes() })?;
        if let Err(error) = self.start(&file) {
            before.map_or_else(|_| drop(std::fs::remove_file(&file)), |old| drop(write_atomically(&file, &old)));
            return Err(error.context("the service is not installed; --print shows it, for setting it up by hand"));
        }
        Ok(file)
    }

    fn start(self, file: &Path) -> anyhow::Result<()> {
        let file = &*file.to_string_lossy();
        match self {
            Self::Systemd => [&["daemon-reload"][..], &["enable", "claw"], &["restart", "claw"]]
                .into_iter()
                .try_for_each(|words| self.run_command(words)),
            Self::Launchd => {
                self.stop();
                self.run_command(&["bootstrap", &domain(), file])
            }
            Self::TaskScheduler => {
                self.stop();
                self.run_command(&["/Create", "/F", "/TN", LABEL, "/XML", file])?;
                self.run_command(&["/Run", "/TN", LABEL])
            }
        }
    }

    /// Stops the service. Errors are ignored, because the command fails if the service is not running.
    fn stop(self) {
        drop(match self {
            Self::Systemd => self.run_command(&["stop", "claw"]),
            Self::Launchd => self.run_command(&["bootout", &format!("{}/{LABEL}", domain())]),
            Self::TaskScheduler => self.run_command(&["/End", "/TN", LABEL]),
        });
    }

    /// Stops and removes the service. Returns false if it was not installed.
    pub fn uninstall(self, home: &Home) -> anyhow::Result<bool> {
        let file = self.file(home)?;
        if !file.exists() {
            return Ok(false);
        }
        self.stop();
        match self {
            Self::Systemd => self.run_command(&["disable", "claw"])?,
            Self::Launchd => {}
            Self::TaskScheduler => self.run_command(&["/Delete", "/F", "/TN", LABEL])?,
        }
        std::fs::remove_file(&file).with_context(|| format!("cannot delete {}", file.display())).map(|()| true)
    }

    /// Returns the manager's status output for the service.
    pub fn report(self) -> anyhow::Result<String> {
        let output = match self {
            Self::Systemd => self.ask(&["status", "--no-pager", "claw"]),
            Self::Launchd => self.ask(&["list", LABEL]),
            Self::TaskScheduler => self.ask(&["/Query", "/FO", "LIST", "/TN", LABEL]),
        }?;
        Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    }

    fn run_command(self, words: &[&str]) -> anyhow::Result<()> {
        let Output { status, stderr, .. } = self.ask(words)?;
        let command = [self.program(), words].concat().join(" ");
        ensure!(status.success(), "`{command}` failed: {}", String::from_utf8_lossy(&stderr).trim());
        Ok(())
    }

    fn ask(self, words: &[&str]) -> anyhow::Result<Output> {
        let command = [self.program(), words].concat();
        Command::new(command[0]).args(&command[1..]).output().with_context(|| format!("cannot run {}", command[0]))
    }

    fn program(self) -> &'static [&'static str] {
        match self {
            Self::Systemd => &["systemctl", "--user"],
            Self::Launchd => &["launchctl"],
            Self::TaskScheduler => &["schtasks"],
        }
    }
}

/// launchd's name for the user's session.
fn domain() -> String {
    cfg_select! {
        unix => format!("gui/{}", rustix::process::getuid().as_raw()),
        _ => String::new(),
    }
}

/// Quotes an argument for a systemd unit. `%` and `$` are doubled, because systemd expands them even in quotes.
fn for_systemd(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%").replace('$', "$$"))
}

fn for_xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Quotes an argument for a Windows command line. Backslashes are doubled only before a quote.
fn for_windows(word: &str) -> String {
    let doubled = |piece: &str| format!("{piece}{}", &piece[piece.trim_end_matches('\\').len()..]);
    format!("\"{}\"", word.split('"').map(doubled).collect::<Vec<_>>().join("\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_with_special_characters_stays_one_argument_for_each_manager() {
        let command = ["/bin/claw", r#"a 5% "b" & $c\"#].map(String::from);
        for (manager, word) in [
            (Manager::Systemd, r#"ExecStart="/bin/claw" "a 5%% \"b\" & $$c\\""#),
            (Manager::Launchd, r#"<string>a 5% "b" &amp; $c\</string>"#),
            (Manager::TaskScheduler, r#"<Arguments>"a 5% \"b\" &amp; $c\\"</Arguments>"#),
        ] {
            let text = manager.definition(&command, &Home::at("/home")).unwrap();
            assert!(text.contains(word), "{text}");
            assert!(manager.definition(&["a\nb".into()], &Home::at("/home")).is_err());
        }
    }
}
