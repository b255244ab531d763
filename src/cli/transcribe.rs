//! `claw transcribe`: writes down what is said in a recording.

use std::io::IsTerminal;
use std::num::NonZeroU8;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anstream::eprintln;
use anyhow::Context;
use indicatif::{FormattedDuration, ProgressBar, ProgressStyle};
use tokio::sync::mpsc;

use super::print;
use super::signals::unless_interrupted;
use claw_engine::Transcriber;
use claw_engine::store::Store;
use claw_home::Home;
use claw_speech::{Audio, Format, Language, Options, Progress, Transcript};

/// Interval between progress lines when stderr is not a terminal.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A recording: WAV, MP3, M4A, FLAC, Ogg or WebM
    file: PathBuf,
    /// A speech model [default: the largest one installed]
    #[arg(short, long)]
    model: Option<String>,
    /// The language that is spoken, such as de or German [default: detected]
    #[arg(short, long)]
    language: Option<Language>,
    /// Translate the speech into English
    #[arg(long)]
    translate: bool,
    /// Names and terms in the recording, spelled as you want them
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// What to print
    #[arg(short, long, value_enum, ignore_case = true, default_value_t)]
    format: Output,
    /// Threads to use [default: one for each core]
    #[arg(long)]
    threads: Option<NonZeroU8>,
}

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
enum Output {
    #[default]
    Text,
    Srt,
    Vtt,
    Json,
}

pub async fn run(args: Args, home: &Home) -> anyhow::Result<ExitCode> {
    let mut transcriber = match &args.model {
        Some(model) => Transcriber::new(Store::new(home).locate(model)?),
        None => Transcriber::installed(home)?,
    };
    transcriber.threads = args.threads.map_or(transcriber.threads, |threads| threads.get().into());
    let options =
        Options { language: args.language, translate: args.translate, prompt: args.prompt.unwrap_or_default() };
    let format = match args.format {
        Output::Text => Some(Format::Text),
        Output::Srt => Some(Format::Srt),
        Output::Vtt => Some(Format::Vtt),
        Output::Json => None,
    };
    let work = transcribe(&transcriber, Audio::File(args.file.clone()), options, format);
    let transcript =
        unless_interrupted(work).await?.with_context(|| format!("cannot transcribe {}", args.file.display()))?;
    match format {
        None => print(&format!("{:#}\n", transcript.json()))?,
        Some(format) if transcript.segments.is_empty() => print(&transcript.write(format))?,
        Some(_) => ExitCode::SUCCESS,
    };
    match transcript.language {
        _ if transcript.segments.is_empty() => eprintln!("No speech was heard."),
        Some(language) if args.language.is_none() => {
            eprintln!("Detected {}; --language overrides that.", language.name)
        }
        _ => {}
    }
    if transcript.is_damaged {
        eprintln!("warning: the recording is damaged or cut short, so words may be missing");
    }
    Ok(ExitCode::SUCCESS)
}

/// Shows the progress, and prints each segment in `format` as it comes, so that an interruption loses nothing.
async fn transcribe(
    transcriber: &Transcriber,
    audio: Audio,
    options: Options,
    format: Option<Format>,
) -> anyhow::Result<Transcript> {
    let (sender, mut reports) = mpsc::unbounded_channel();
    let report = move |it: Progress| drop(sender.send((it.seconds, it.total, it.segments.to_vec())));
    let show = async {
        let (mut meter, mut printed) = (TimeMeter::new(), 0);
        while let Some((seconds, total, segments)) = reports.recv().await {
            for segment in &segments {
                let text = format.map(|format| format.segment(printed, segment)).unwrap_or_default();
                meter.bar.suspend(|| print(&text))?;
                printed += 1;
            }
            meter.advance(seconds, total);
        }
        anyhow::Ok(())
    };
    let work = async { Ok(transcriber.transcribe(audio, options, report).await?) };
    Ok(tokio::try_join!(work, show)?.0)
}

/// Shows how much of a recording is done: as a bar on a terminal, and as occasional plain lines otherwise.
struct TimeMeter {
    bar: ProgressBar,
    last_line: Instant,
}

impl TimeMeter {
    fn new() -> Self {
        let bar = if std::io::stderr().is_terminal() { ProgressBar::no_length() } else { ProgressBar::hidden() };
        bar.set_style(ProgressStyle::with_template("transcribing {msg}").expect("the template is valid"));
        bar.tick();
        Self { bar, last_line: Instant::now() }
    }

    fn advance(&mut self, seconds: f64, total: Option<f64>) {
        let clock = |seconds: f64| FormattedDuration(Duration::from_secs(seconds as u64));
        match total {
            Some(total) => {
                let template = "transcribing {msg} {wide_bar} {eta} left";
                self.bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
                self.bar.set_length(total as u64);
                self.bar.set_message(format!("{} of {}", clock(seconds), clock(total.max(seconds))));
            }
            None => self.bar.set_message(clock(seconds).to_string()),
        }
        self.bar.set_position(seconds as u64);
        if self.bar.is_hidden() && self.last_line.elapsed() >= LINE_INTERVAL {
            self.last_line = Instant::now();
            eprintln!("transcribing {}", self.bar.message());
        }
    }
}

impl Drop for TimeMeter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
