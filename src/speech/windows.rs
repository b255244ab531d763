//! Takes a recording through the model, one window of at most 30 seconds at a time.
//!
//! A window starts shortly before the next sound that may be speech, and ends in a pause, so that no word is split.
//! If the model stops early or leaves a sentence open, the next window starts where its last whole segment ended.

use std::ops::{ControlFlow, Range};

use crate::activity::Activity;
use crate::audio::Samples;
use crate::spectrogram::{FRAMES_PER_SECOND, HOP, MelFilters, Spectrogram, WINDOW_FRAMES};
use crate::{Progress, SAMPLE_RATE, Segment, SpeechError, Transcript};

const SECOND: usize = FRAMES_PER_SECOND;
/// Frames that are kept before the first speech. The model's first timestamp has to be within a second.
const LEAD_IN: usize = SECOND / 2;
/// The part of a full window in which it is cut.
const CUT_RANGE: Range<usize> = 22 * SECOND..WINDOW_FRAMES;
/// The usual error in the model's timestamps.
const SLACK: usize = SECOND * 2 / 5;

/// What the model heard in one window.
#[derive(Default)]
pub struct Heard {
    /// Each segment's frames within the window, and the segment without its times.
    pub segments: Vec<(Range<usize>, Segment)>,
    /// True if the model began another segment after these, and did not finish it.
    pub is_open: bool,
}

pub fn transcribe(
    mut samples: Samples,
    filters: &MelFilters,
    mut listen: impl FnMut(&Spectrogram) -> Heard,
    mut report: impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<Transcript, SpeechError> {
    let (mut buffer, mut segments, mut position) = (Vec::new(), Vec::new(), 0);
    loop {
        // One more sample than fits shows whether this window is the last.
        samples.fill(&mut buffer, WINDOW_FRAMES * HOP + 1)?;
        if buffer.is_empty() {
            let duration = position as f64 / SAMPLE_RATE as f64;
            return Ok(Transcript { language: None, duration, segments, is_damaged: samples.is_damaged() });
        }
        let (heard, frames) = take_window(filters.apply(&buffer), buffer.len() <= WINDOW_FRAMES * HOP, &mut listen);
        let (known, length) = (segments.len(), buffer.len().min(frames * HOP));
        let seconds = |frame: usize| (position + length.min(frame * HOP)) as f64 / SAMPLE_RATE as f64;
        for (frames, segment) in heard {
            segments.push(Segment {
                start: seconds(frames.start),
                end: seconds(frames.end),
                seek: position / HOP,
                ..segment
            });
        }
        let total = samples.declared_seconds();
        if report(Progress { seconds: seconds(frames), total, segments: &segments[known..] }).is_break() {
            return Err(SpeechError::Cancelled);
        }
        buffer.drain(..length);
        position += length;
    }
}

/// Returns the segments at the start of a window, and the number of frames that are done, which is never zero.
fn take_window(
    mut spectrogram: Spectrogram,
    is_last: bool,
    listen: impl FnOnce(&Spectrogram) -> Heard,
) -> (Vec<(Range<usize>, Segment)>, usize) {
    let activity = Activity::of(&spectrogram);
    match activity.first(0..WINDOW_FRAMES) {
        None if is_last => return (Vec::new(), spectrogram.frames),
        // Speech that starts at the very end cannot be told from noise that does.
        None => return (Vec::new(), WINDOW_FRAMES - 2 * SECOND),
        Some(first) if first > 2 * LEAD_IN => return (Vec::new(), first - LEAD_IN),
        Some(_) => {}
    }
    if !is_last {
        spectrogram.truncate(activity.pause(CUT_RANGE));
    }
    let length = spectrogram.frames;
    let Heard { mut segments, is_open } = listen(&spectrogram);
    let has_sound = |frames: &Range<usize>| activity.first(frames.start..length.min(frames.end + SECOND)).is_some();
    segments.retain(|(frames, _)| has_sound(frames));

    let end = segments.last().map_or(0, |(frames, _)| frames.end);
    let left_over = activity.count(end + SLACK..length);
    let goes_on = end >= SECOND && left_over > if is_open { 0 } else { SECOND };
    (segments, if goes_on { activity.pause(end - SLACK..end + SLACK) } else { length })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Audio;
    use crate::testing::{noise, silence, syllables, wav};
    use claw_testing::fuzz::fuzz;

    fn run(samples: &[f32], listen: impl FnMut(&Spectrogram) -> Heard) -> Transcript {
        let samples = Samples::open(Audio::Bytes(wav(samples, SAMPLE_RATE as u32, 1))).unwrap();
        transcribe(samples, &MelFilters::new(80), listen, |_| ControlFlow::Continue(())).unwrap()
    }

    /// Stands in for the model, and makes a segment of each run of sound.
    fn runs_of_sound(spectrogram: &Spectrogram) -> Vec<(Range<usize>, Segment)> {
        let mut runs: Vec<(Range<usize>, Segment)> = Vec::new();
        for frame in (0..WINDOW_FRAMES).filter(|&frame| spectrogram.frame_values(frame..frame + 1)[6] > 0.3) {
            match runs.last_mut() {
                Some((run, _)) if frame < run.end + 25 => run.end = frame + 1,
                _ => runs.push((frame..frame + 1, Segment::default())),
            }
        }
        runs
    }

    #[test]
    fn every_phrase_is_heard_once_and_whole_even_if_the_model_stops_early() {
        fuzz(3, |random| {
            let (mut samples, mut phrases) = (Vec::new(), Vec::new());
            while samples.len() < 70 * SAMPLE_RATE {
                samples.extend(silence(random.choice([0.4, 0.5, 0.7, 3.0]).unwrap()));
                let (start, length) = (samples.len() as f64 / SAMPLE_RATE as f64, f64::from(random.u8(8..24)) / 4.0);
                samples.extend(syllables(length));
                phrases.push((start, start + length));
            }
            let transcript = run(&samples, |spectrogram| {
                let mut segments = runs_of_sound(spectrogram);
                segments.truncate(random.usize(2..10));
                Heard { segments, is_open: false }
            });
            assert_eq!(transcript.segments.len(), phrases.len());
            for (segment, (start, end)) in transcript.segments.iter().zip(phrases) {
                assert!((segment.start - start).abs() < 0.1 && (segment.end - end).abs() < 0.1, "{segment:?}");
            }
        });
    }

    #[test]
    fn the_model_is_not_shown_silence_or_noise() {
        let transcript = run(&[silence(35.0), noise(30.0, 0.2)].concat(), |_| panic!("the model was asked"));
        assert_eq!(transcript.duration, 65.0);
    }

    #[test]
    fn words_over_silence_are_dropped() {
        let segments = || vec![(0..200, Segment::default()), (500..700, Segment::default())];
        let transcript =
            run(&[syllables(2.0), silence(8.0)].concat(), |_| Heard { segments: segments(), is_open: false });
        assert_eq!(transcript.segments.iter().map(|segment| segment.end).collect::<Vec<_>>(), [2.0]);
    }

    #[test]
    fn a_report_can_cancel() {
        let samples = Samples::open(Audio::Bytes(wav(&silence(1.0), 8000, 1))).unwrap();
        let outcome = transcribe(samples, &MelFilters::new(80), |_| Heard::default(), |_| ControlFlow::Break(()));
        assert!(matches!(outcome, Err(SpeechError::Cancelled)));
    }
}
