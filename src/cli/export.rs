//! `claw export`: packs models into one file, for a machine without a network.

use std::io::IsTerminal;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;

use anstream::eprintln;
use anyhow::ensure;
use bytesize::ByteSize;

use super::meter::Meter;
use super::output::size;
use claw_engine::own_binary::{self, Program};
use claw_engine::store::{ExportOptions, Store};
use claw_home::Home;

/// A part size of exactly 4 GiB is taken to mean FAT32's maximum file size, which is one byte less.
const FAT32_LIMIT: u64 = 4 << 30;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Names from `claw list`
    #[arg(required = true)]
    models: Vec<String>,
    /// The tar file to write, or - for stdout
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Also include this claw binary, as bin/claw
    #[arg(long)]
    with_binary: bool,
    /// Split into parts of this size, named FILE.001, FILE.002 and so on; 4G suits a FAT32 drive
    #[arg(long, value_name = "SIZE", value_parser = part_bytes)]
    split: Option<NonZeroU64>,
}

pub fn run(args: &Args, home: &Home) -> anyhow::Result<ExitCode> {
    let is_shown = args.output.as_os_str() == "-" && std::io::stdout().is_terminal();
    ensure!(!is_shown, "cannot write a bundle to the terminal; name a file with -o, or pipe it to a command");
    let program = if args.with_binary { Program::current()?.files()? } else { Vec::new() };
    let options = ExportOptions { part_bytes: args.split, program };
    let exported = claw_engine::store::export(&Store::new(home), &args.models, &args.output, &options, &Meter::new())?;
    match &exported.files[..] {
        [] => {}
        [file] => eprintln!("wrote {} ({})", file.display(), size(exported.bytes)),
        [first, .., last] => eprintln!("wrote {} to {} ({})", first.display(), last.display(), size(exported.bytes)),
    }
    if args.with_binary && !own_binary::IS_PORTABLE {
        eprintln!(
            "warning: this claw runs only on a system and a CPU like this one's; on Linux, a release build runs on any \
             (scripts/release makes one)"
        );
    }
    Ok(ExitCode::SUCCESS)
}

fn part_bytes(text: &str) -> Result<NonZeroU64, &'static str> {
    let bytes = text.parse::<ByteSize>().ok().map(|size| size.0 - u64::from(size.0 == FAT32_LIMIT));
    bytes.filter(|&bytes| bytes >= 1000).and_then(NonZeroU64::new).ok_or("give a size such as 700M or 4G")
}
