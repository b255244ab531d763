//! Converts a stream of samples to Whisper's rate.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Async, FixedAsync, Resampler as _, SincInterpolationParameters, SincInterpolationType, WindowFunction};

use super::SAMPLE_RATES;
use crate::{SAMPLE_RATE, SpeechError};

/// Input samples that are converted at a time.
const CHUNK: usize = 2048;
/// The length of the low-pass filter, in samples at the lower of the two rates.
const FILTER_LENGTH: usize = 96;

pub struct Resampler {
    /// The rate of the input.
    pub rate: u32,
    /// `None` if the input has Whisper's rate already.
    sinc: Option<Async<f32>>,
    pending: Vec<f32>,
    taken: u64,
    /// Output so far. It starts below zero, since the filter's first samples are only its delay.
    given: i64,
}

impl Resampler {
    pub fn new(rate: u32) -> Result<Self, SpeechError> {
        if !SAMPLE_RATES.contains(&rate) {
            return Err(SpeechError::SampleRate(rate));
        }
        let length = FILTER_LENGTH * (rate as usize).div_ceil(SAMPLE_RATE);
        let filter = SincInterpolationParameters::new(length, WindowFunction::Blackman)
            .interpolation(SincInterpolationType::Linear);
        let ratio = SAMPLE_RATE as f64 / f64::from(rate);
        let sinc = (rate as usize != SAMPLE_RATE)
            .then(|| Async::new_sinc(ratio, 1.0, &filter, CHUNK, 1, FixedAsync::Input))
            .transpose()
            .map_err(|_| SpeechError::SampleRate(rate))?;
        let delay = sinc.as_ref().map_or(0, |sinc| sinc.output_delay());
        Ok(Self { rate, sinc, pending: Vec::new(), taken: 0, given: -(delay as i64) })
    }

    /// Takes `samples`, and appends to `output` what is ready.
    pub fn push(&mut self, samples: &[f32], output: &mut Vec<f32>) {
        let Some(sinc) = &mut self.sinc else { return output.extend(samples) };
        self.pending.extend(samples);
        self.taken += samples.len() as u64;
        for chunk in self.pending.chunks_exact(CHUNK) {
            let chunk = InterleavedSlice::new(chunk, 1, CHUNK).expect("a chunk has this length");
            let converted = sinc.process(&chunk, None).expect("the resampler takes chunks of this length").take_data();
            output.extend(converted.iter().skip(usize::try_from(-self.given).unwrap_or(0)));
            self.given += converted.len() as i64;
        }
        self.pending.drain(..self.pending.len() / CHUNK * CHUNK);
    }

    /// Appends to `output` what the filter still holds.
    pub fn finish(mut self, output: &mut Vec<f32>) {
        let owed = (self.taken * SAMPLE_RATE as u64 / u64::from(self.rate)) as i64 - self.given.max(0);
        let length = output.len() + owed.max(0) as usize;
        while output.len() < length {
            self.push(&[0.0; CHUNK], output);
        }
        output.truncate(length);
    }
}
