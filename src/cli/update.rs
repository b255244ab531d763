//! `claw update`: replaces the claw binary. claw never updates itself unless the user runs this.

use std::process::ExitCode;

use super::meter::Meter;
use super::{escape_control_chars, print};
use crate::install::update::{Release, roll_back};
use claw_engine::own_binary::Program;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A release archive; its checksum is read from the same location with .sha256 appended
    #[arg(long, value_name = "URL_OR_FILE", required_unless_present = "rollback")]
    from: Option<String>,
    /// The archive's SHA-256 checksum, from a source that you trust
    #[arg(long, value_name = "SUM")]
    sha256: Option<String>,
    /// Only show which version the archive contains
    #[arg(long)]
    check: bool,
    /// Restore the version from before the last update
    #[arg(long, conflicts_with_all = ["from", "sha256", "check"])]
    rollback: bool,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (program, meter) = (Program::current()?, Meter::new());
    let Some(from) = &args.from else {
        return print(&format!(
            "claw {} is back in place of {VERSION}.\n",
            escape_control_chars(&roll_back(&program)?)
        ));
    };
    let folder = if args.check { std::env::temp_dir() } else { program.folder().to_owned() };
    let release = Release::fetch(from, args.sha256.as_deref(), &folder, &meter).await?;
    let (version, is_same) = (escape_control_chars(&release.version), release.is_same_as(&program, &meter)?);
    drop(meter);
    print(&if is_same {
        format!("claw {version} is already installed.\n")
    } else if args.check {
        format!("The archive holds claw {version}, which would replace this {VERSION}.\n")
    } else {
        release.install(&program)?;
        format!(
            "claw {version} has replaced {VERSION}; `claw update --rollback` goes back. Restart a running server.\n"
        )
    })
}
