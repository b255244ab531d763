//! The macOS sandbox, which uses Seatbelt through `sandbox-exec`.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

use tokio::process::Command;

use super::{Access, Confinement, Rules};

const PROGRAM: &str = "/usr/bin/sandbox-exec";
/// The start of every profile. If several rules match, the last one wins.
const START: &str = r#"(version 1) (deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/dtracehelper"))
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"#;
const NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip)) (allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
"#;
const TERMINAL: &str = r#"(allow file-read* file-write-data (literal "/dev/tty")) (allow file-ioctl (regex "^/dev/tty"))
"#;

pub fn confinement() -> Confinement {
    match Path::new(PROGRAM).exists() {
        true => Confinement::Whole("Seatbelt"),
        false => Confinement::None(format!("this system has no {PROGRAM}")),
    }
}

/// Returns the `sandbox-exec` command line that enforces `rules`. Paths are passed as parameters, so that none is ever
/// parsed as a rule. They are sorted, so the rule for the nearest ancestor wins.
pub fn wrapper(rules: &Rules) -> Vec<OsString> {
    let mut profile = START.to_owned() + if rules.network { NETWORK } else { "" };
    profile += if rules.has_terminal { TERMINAL } else { "" };
    let mut words = vec![OsString::from(PROGRAM)];
    for (number, (path, access)) in rules.paths.iter().enumerate() {
        let actions: &[&str] = match access {
            Access::Closed => &["deny file-read-data file-read-xattr file-write*"],
            Access::ReadOnly => &["allow file-read-data file-read-xattr", "deny file-write*"],
            Access::Open => &["allow file-read-data file-read-xattr file-write*"],
        };
        profile.extend(actions.iter().map(|action| format!("({action} (subpath (param \"P{number}\")))\n")));
        // Neither the workspace nor a git folder can be removed or renamed.
        profile += &format!("(deny file-write-unlink (literal (param \"P{number}\")))\n");
        words.push([OsString::from(format!("-DP{number}=")), path.into()].into_iter().collect());
    }
    words.extend(["-p".into(), profile.into()]);
    words
}

/// Does nothing, since the [`wrapper`] confines the command.
pub fn confine(_: &mut std::process::Command, _: &Rules, _: &Confinement) -> io::Result<()> {
    Ok(())
}

pub fn offline_command(program: &OsStr) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(["-p", "(version 1) (allow default) (deny network*)"]).arg(program);
    command
}

pub fn start_offline<T>(spawn: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    spawn()
}
