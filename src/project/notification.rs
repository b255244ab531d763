//! Sends desktop notifications through `notify-send`, or `osascript` on macOS. If that program is missing, none are
//! sent.

use std::process::{Command, Stdio};

const MAX_CHARACTERS: usize = 200;

#[derive(Clone, Copy, Default)]
pub struct Notifier {
    pub is_on: bool,
    pub has_sound: bool,
}

impl Notifier {
    pub fn notify(self, text: &str) {
        if !self.is_on {
            return;
        }
        let mut command = self.command(&format!("{:.MAX_CHARACTERS$}", text.replace(char::is_control, " ")));
        if let Ok(mut child) = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
            std::thread::spawn(move || child.wait());
        }
    }

    fn command(self, text: &str) -> Command {
        if cfg!(target_os = "macos") {
            let sound = if self.has_sound { r#" sound name "Glass""# } else { "" };
            let show = format!(r#"display notification (item 1 of argv) with title "claw"{sound}"#);
            let mut command = Command::new("osascript");
            command.args(["-e", "on run argv", "-e", &show, "-e", "end run", "--", text]);
            return command;
        }
        let sound = if self.has_sound { "string:sound-name:complete" } else { "boolean:suppress-sound:true" };
        // The body is parsed for backslash escapes and then as markup, so it is escaped for both.
        let body = text.replace('\\', r"\\").replace('&', "&amp;").replace('<', "&lt;");
        let mut command = Command::new("notify-send");
        command.args(["--app-name", "claw", "--hint", sound, "--", "claw", &body]);
        command
    }
}
