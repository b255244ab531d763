//! Parses documents and workbooks in a child process.
//!
//! A small file can make a parser loop forever, overflow its stack or exhaust memory. Only a separate process can be
//! killed or crash without harm.

use std::io::{self, Read, Write};
use std::panic::UnwindSafe;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::documents;
use super::error::ContentError;
use super::kind::Kind;
use super::tables::{Sheet, read_workbook};
use super::text::Text;

pub const TIME_LIMIT: Duration = Duration::from_secs(120);
/// Name of the hidden subcommand that runs [`serve`].
pub const COMMAND: &str = "read-file";
const MEMORY_LIMIT: u64 = 2 << 30;
const MAX_REPLY_BYTES: u64 = 256 << 20;

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Sets the claw binary that is spawned to parse files. If none is set, as when claw is used as a library, files are
/// parsed in this process.
pub fn use_program(binary: PathBuf) {
    PROGRAM.get_or_init(|| binary);
}

/// Entry point of the child process. Reads a file's bytes from stdin and writes the parsed content to stdout as JSON.
/// With a `page`, it writes the picture of that page.
pub fn serve(name: &str, page: Option<usize>) -> io::Result<()> {
    claw_util::os::limit_process(MEMORY_LIMIT, TIME_LIMIT);
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    match (Kind::of(name), page) {
        (_, Some(page)) => reply(&documents::page_image(&bytes, page)),
        (Kind::Table(_), _) => reply(&read_workbook(name, &bytes)),
        _ => reply(&read_document(name, &bytes)),
    }
}

pub(super) fn document(name: &str, bytes: &[u8], time: Duration) -> Result<Text, ContentError> {
    isolated(name, None, bytes, time, || read_document(name, bytes))
}

pub(super) fn sheets(name: &str, bytes: &[u8], time: Duration) -> Result<Vec<Sheet>, ContentError> {
    isolated(name, None, bytes, time, || read_workbook(name, bytes))
}

/// Returns a 1-based page of a PDF file as a PNG file, or `None` if the page is blank.
pub fn page_image(pdf: &[u8], page: usize) -> Result<Option<Vec<u8>>, ContentError> {
    isolated("file.pdf", Some(page), pdf, TIME_LIMIT, || documents::page_image(pdf, page))
}

fn read_document(name: &str, bytes: &[u8]) -> Result<Text, ContentError> {
    match Kind::of(name) {
        Kind::Document(format) => format.read(bytes),
        _ => Text::plain(bytes),
    }
}

fn reply(outcome: &impl Serialize) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer(&mut out, outcome)?;
    out.flush()
}

fn isolated<T: DeserializeOwned>(
    name: &str,
    page: Option<usize>,
    bytes: &[u8],
    time: Duration,
    read: impl FnOnce() -> Result<T, ContentError> + UnwindSafe,
) -> Result<T, ContentError> {
    let broke_down = || ContentError::Damaged("its reader broke down".to_owned());
    let Some(program) = PROGRAM.get() else {
        return std::panic::catch_unwind(read).unwrap_or_else(|_| Err(broke_down()));
    };
    let mut command = Command::new(program);
    command.args([COMMAND, &format!("file.{}", super::extension(name))]).args(page.map(|it| it.to_string()));
    let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child =
        started.map_err(|error| ContentError::Other(format!("needs a reader that cannot start: {error}")))?;
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let (done, outcome) = mpsc::channel();
    let reply = std::thread::scope(|threads| {
        threads.spawn(move || input.write_all(bytes));
        threads.spawn(move || {
            let mut reply = Vec::new();
            drop(output.take(MAX_REPLY_BYTES).read_to_end(&mut reply));
            done.send(reply)
        });
        let reply = outcome.recv_timeout(time);
        drop(child.kill());
        drop(child.wait());
        reply
    });
    match reply {
        Ok(reply) if reply.len() as u64 == MAX_REPLY_BYTES => Err(ContentError::TooLarge(MAX_REPLY_BYTES)),
        Ok(reply) => serde_json::from_slice(&reply).unwrap_or_else(|_| Err(broke_down())),
        Err(_) => Err(ContentError::TimedOut(time.as_secs())),
    }
}
