//! The line that says what is going on, for how long, and about how long is left.

use std::time::{Duration, Instant};

use crate::text::{Line, style};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const SPINNER_FRAME_MILLIS: u128 = 100;
/// A shorter measurement says too little about the speed.
const SHORTEST_MEASUREMENT: Duration = Duration::from_millis(300);

pub struct Status {
    pub activity: String,
    pub since: Instant,
    /// When the activity is expected to end.
    pub due: Option<Instant>,
}

impl Status {
    /// In a narrow window the hint is left out first, and then the end of the activity.
    pub fn line(&self, now: Instant, hint: &str, width: usize) -> Line {
        let elapsed = now - self.since;
        let frame = SPINNER[(elapsed.as_millis() / SPINNER_FRAME_MILLIS) as usize % SPINNER.len()];
        let left = self.due.map(|due| due.saturating_duration_since(now)).filter(|left| left.as_secs() > 0);
        let left = left.map(|left| format!(" · about {} left", duration(left))).unwrap_or_default();
        let times = Line::new(&format!(" · {}{left}", duration(elapsed)), style::DIM);
        let activity = Line::new(frame, style::CYAN).with(&format!(" {}", self.activity), style::PLAIN);
        let line = activity.clipped(width.saturating_sub(times.width())).then(&times);
        let with_hint = line.clone().with(hint, style::DIM);
        if with_hint.width() <= width { with_hint } else { line }
    }
}

/// Estimates when a piece of work will end, from its own speed or else from that of the piece before.
#[derive(Default)]
pub struct Pace {
    first: Option<Report>,
    last_done: usize,
    seconds_per_unit: Option<f64>,
}

#[derive(Clone, Copy)]
struct Report {
    at: Instant,
    done: usize,
    total: usize,
}

impl Pace {
    pub fn due(&mut self, now: Instant, done: usize, total: usize) -> Option<Instant> {
        let same_work = self.first.filter(|first| first.total == total && done > self.last_done);
        let first = same_work.unwrap_or(Report { at: now, done, total });
        if now - first.at >= SHORTEST_MEASUREMENT {
            self.seconds_per_unit = Some((now - first.at).as_secs_f64() / (done - first.done) as f64);
        }
        self.first = Some(first);
        self.last_done = done;
        now.checked_add(Duration::try_from_secs_f64(self.seconds_per_unit? * total.saturating_sub(done) as f64).ok()?)
    }
}

/// Formats a time to the second, as in `8s` or `2m 05s`.
fn duration(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds => format!("{}m {:02}s", seconds / 60, seconds % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_the_speed_which_carries_over_to_the_next_work() {
        let (start, mut pace) = (Instant::now(), Pace::default());
        let at = |seconds| start + Duration::from_secs(seconds);
        assert_eq!(pace.due(at(0), 0, 96), None);
        assert_eq!(pace.due(at(4), 32, 96), Some(at(12)));
        assert_eq!(pace.due(at(100), 0, 96), Some(at(112)));
    }

    #[test]
    fn a_narrow_line_keeps_its_times() {
        let since = Instant::now();
        let status =
            Status { activity: "reading the prompt".into(), since, due: Some(since + Duration::from_secs(73)) };
        let line = |width| status.line(since + Duration::from_secs(65), " · Esc stops", width).text();
        assert_eq!(line(80), "⠋ reading the prompt · 1m 05s · about 8s left · Esc stops");
        assert_eq!(line(36), "⠋ reading … · 1m 05s · about 8s left");
    }
}
