//! `claw logs`: prints the server's log.

use std::process::ExitCode;
use std::time::Duration;

use anstream::eprintln;

use super::print_text;
use claw_home::Home;
use claw_home::log::Log;

const POLL: Duration = Duration::from_millis(300);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Number of lines to print
    #[arg(short = 'n', long, default_value_t = 50)]
    lines: usize,
    /// Keep printing new lines until Ctrl-C
    #[arg(short, long)]
    follow: bool,
}

pub async fn run(Args { lines, follow }: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let log = Log::of(home);
    if !log.file().exists() {
        eprintln!("There is no log yet. `claw serve` writes it.");
    }
    print_text(&log.last_lines(lines)?.into_iter().map(|line| line + "\n").collect::<String>())?;
    if follow {
        let mut added = log.follow()?;
        loop {
            tokio::time::sleep(POLL).await;
            print_text(&added()?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
