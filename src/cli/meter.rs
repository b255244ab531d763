//! Shows the progress of downloads and copies.

use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anstream::eprintln;
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};

use claw_engine::store::Progress;

const BAR: &str = "{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes} {decimal_bytes_per_sec}, {eta} left";
/// Interval between progress lines when stderr is not a terminal.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

/// Shows progress as a bar on a terminal, and as occasional plain lines otherwise.
pub struct Meter {
    bar: ProgressBar,
    last_line: Mutex<Instant>,
}

impl Meter {
    pub fn new() -> Self {
        let bar = if std::io::stderr().is_terminal() { ProgressBar::no_length() } else { ProgressBar::hidden() };
        bar.set_style(ProgressStyle::with_template(BAR).expect("the template is valid"));
        Self { bar, last_line: Mutex::new(Instant::now()) }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

impl Progress for Meter {
    fn begin(&self, step: &str, done: u64, total: u64) {
        self.bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        self.bar.set_message(step.to_owned());
        self.bar.reset_eta();
        if self.bar.is_hidden() {
            eprintln!("{step} ({})", DecimalBytes(total));
        }
    }

    fn advance(&self, done: u64) {
        let bar = &self.bar;
        bar.set_position(done);
        if bar.is_hidden()
            && let Ok(mut last_line) = self.last_line.lock()
            && last_line.elapsed() >= LINE_INTERVAL
        {
            *last_line = Instant::now();
            let percent = 100.0 * done as f64 / bar.length().unwrap_or(0).max(1) as f64;
            let (rate, left) = (DecimalBytes(bar.per_sec() as u64), indicatif::HumanDuration(bar.eta()));
            eprintln!("{}: {percent:.0}%, {rate}/s, {left} left", bar.message());
        }
    }

    fn note(&self, text: &str) {
        // Suspending redraws the bar, which has nothing to show before the first step.
        match self.bar.length() {
            Some(_) => self.bar.suspend(|| eprintln!("{text}")),
            None => eprintln!("{text}"),
        }
    }
}
