//! Finds where a window may hold speech. Whisper invents words for silence and for noise, so it is not shown those.
//!
//! Speech rises and falls several times a second. A hum, a fan or a hiss does not, however loud it is.

use std::ops::Range;

use crate::spectrogram::{DECIBELS, Spectrogram};
use crate::vector;

/// Frames in a step. Levels are averaged over a step and a group of bands, which evens out the flicker of noise.
const STEP: usize = 8;
const GROUPS: usize = 8;
/// A step is active if a group is this much louder than at some step before it, and at some step after it.
const RISE_DECIBELS: f32 = 6.0;
/// Steps that are compared on each side.
const REACH: usize = 16;
/// Steps in the pause that a window is cut at. That is longer than the closure of a consonant within a word.
const PAUSE: usize = 4;

pub struct Activity {
    /// The mean level of each step, in decibels.
    loudness: Vec<f32>,
    is_active: Vec<bool>,
}

impl Activity {
    pub fn of(spectrogram: &Spectrogram) -> Self {
        let levels: Vec<_> = (0..spectrogram.frames / STEP).map(|step| levels(spectrogram, step)).collect();
        let least = |steps: &[[f32; GROUPS]], group: usize| steps.iter().map(|it| it[group]).reduce(f32::min);
        let stands_out = |step: usize, group: usize| {
            let before = least(&levels[step.saturating_sub(REACH)..step], group);
            let after = least(&levels[step + 1..levels.len().min(step + 1 + REACH)], group);
            let floor = before.into_iter().chain(after).reduce(f32::max);
            floor.is_some_and(|floor| levels[step][group] > floor + RISE_DECIBELS)
        };
        let peaks: Vec<_> = (0..levels.len()).map(|step| (0..GROUPS).any(|group| stands_out(step, group))).collect();
        // A click fills one step, and a syllable more.
        let has_neighbour = |step: usize| (step > 0 && peaks[step - 1]) || peaks.get(step + 1) == Some(&true);
        Self {
            loudness: levels.iter().map(|groups| groups.iter().sum::<f32>() / GROUPS as f32).collect(),
            is_active: (0..peaks.len()).map(|step| peaks[step] && has_neighbour(step)).collect(),
        }
    }

    /// Returns the first frame among `frames` that may be speech.
    pub fn first(&self, frames: Range<usize>) -> Option<usize> {
        self.active_steps(frames).next().map(|step| step * STEP)
    }

    /// Returns how many of `frames` may be speech.
    pub fn count(&self, frames: Range<usize>) -> usize {
        self.active_steps(frames).count() * STEP
    }

    /// Returns the middle of the quietest pause among `frames`, and of equal ones the last.
    pub fn pause(&self, frames: Range<usize>) -> usize {
        let pauses = self.loudness.windows(PAUSE).enumerate();
        let pauses = pauses.map(|(step, levels)| ((step + PAUSE / 2) * STEP, levels.iter().sum::<f32>()));
        let quietest = pauses.filter(|(middle, _)| frames.contains(middle)).rev().min_by(|a, b| a.1.total_cmp(&b.1));
        quietest.map_or(frames.end, |(middle, _)| middle)
    }

    fn active_steps(&self, frames: Range<usize>) -> impl Iterator<Item = usize> {
        let end = frames.end.div_ceil(STEP).min(self.is_active.len());
        (frames.start / STEP..end).filter(|&step| self.is_active[step])
    }
}

/// Returns the level of each group of bands during one step, in decibels.
fn levels(spectrogram: &Spectrogram, step: usize) -> [f32; GROUPS] {
    let (mut sums, width) = ([0.0; GROUPS], spectrogram.bands / GROUPS);
    for frame in spectrogram.frame_values(step * STEP..(step + 1) * STEP).chunks_exact(spectrogram.bands) {
        sums.iter_mut().zip(frame.chunks_exact(width)).for_each(|(sum, group)| *sum += vector::sum(group, |it| it));
    }
    sums.map(|sum| sum * DECIBELS / (STEP * width) as f32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SAMPLE_RATE;
    use crate::spectrogram::{MelFilters, WINDOW_FRAMES};
    use crate::testing::{noise, silence, syllables, tone};

    fn activity(samples: &[f32]) -> Activity {
        Activity::of(&MelFilters::new(80).apply(samples))
    }

    #[test]
    fn steady_sounds_are_not_speech() {
        let rumble = noise(30.0, 0.02).into_iter().scan(0.0, |sum, sample| {
            *sum = 0.995 * *sum + sample;
            Some(*sum)
        });
        for (name, samples) in [
            ("nothing", Vec::new()),
            ("silence", silence(30.0)),
            ("hiss", noise(30.0, 0.5)),
            ("rumble", rumble.collect()),
            ("hum", tone(50.0, 30.0, SAMPLE_RATE as u32)),
            ("a fan that is switched on and off", [silence(5.0), noise(10.0, 0.3), silence(5.0)].concat()),
        ] {
            assert_eq!(activity(&samples).first(0..WINDOW_FRAMES), None, "{name}");
        }
    }

    #[test]
    fn faint_syllables_are_found_in_noise() {
        let mut samples = noise(10.0, 0.002);
        vector::add_scaled(&mut samples[6 * SAMPLE_RATE..], &syllables(1.0), 0.004);
        assert!((590..620).contains(&activity(&samples).first(0..WINDOW_FRAMES).unwrap()));
    }

    #[test]
    fn a_pause_is_preferred_to_the_gaps_between_syllables() {
        let samples = [syllables(4.0), silence(0.5), syllables(4.0)].concat();
        assert!((400..450).contains(&activity(&samples).pause(100..800)));
    }
}
