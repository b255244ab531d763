//! Decodes a recording into a stream of samples: one channel, at Whisper's rate.

mod packets;
mod resampler;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Cursor};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use symphonia::core::io::MediaSource;

use crate::{SAMPLE_RATE, SpeechError};
use packets::Packets;
use resampler::Resampler;

pub const MAX_HOURS: usize = 24;
pub const SAMPLE_RATES: RangeInclusive<u32> = 1000..=768_000;

/// A recording. Its format is found from its content, since phones and browsers often give a wrong name or none.
#[derive(Debug, Clone)]
pub enum Audio {
    File(PathBuf),
    Bytes(Vec<u8>),
}

/// A recording that is being decoded.
pub struct Samples {
    packets: Packets,
    resampler: Option<Resampler>,
    /// The number of samples that have been handed out.
    count: usize,
    has_ended: bool,
}

impl Samples {
    pub fn open(audio: Audio) -> Result<Self, SpeechError> {
        let source: Box<dyn MediaSource> = match audio {
            Audio::File(path) => Box::new(open_file(&path)?),
            Audio::Bytes(bytes) => Box::new(Cursor::new(bytes)),
        };
        Ok(Self { packets: Packets::open(source)?, resampler: None, count: 0, has_ended: false })
    }

    /// Appends to `buffer` until it has at least `length` samples, or the recording ends.
    pub fn fill(&mut self, buffer: &mut Vec<f32>, length: usize) -> Result<(), SpeechError> {
        let before = buffer.len();
        while buffer.len() < length && !self.has_ended {
            let Some((rate, samples)) = self.packets.next()? else {
                self.has_ended = true;
                self.flush(buffer);
                break;
            };
            // Recordings that were joined end to end may differ in their rates.
            if self.resampler.as_ref().is_none_or(|resampler| resampler.rate != rate) {
                self.flush(buffer);
                self.resampler = Some(Resampler::new(rate)?);
            }
            if let Some(resampler) = &mut self.resampler {
                resampler.push(&samples, buffer);
            }
        }
        self.count += buffer.len() - before;
        if self.count > MAX_HOURS * 3600 * SAMPLE_RATE { Err(SpeechError::TooLong) } else { Ok(()) }
    }

    /// Returns the length in seconds that the header gives.
    pub fn declared_seconds(&self) -> Option<f64> {
        self.packets.declared_seconds
    }

    /// True if a part of the recording could not be decoded, or is missing from its end.
    pub fn is_damaged(&self) -> bool {
        let decoded = self.count as f64 / SAMPLE_RATE as f64;
        // An MP3 without a header has only an estimate of its length.
        let is_short = self.declared_seconds().is_some_and(|declared| decoded + 1.0 < 0.9 * declared);
        self.packets.fault.is_some() || (self.has_ended && is_short)
    }

    fn flush(&mut self, buffer: &mut Vec<f32>) {
        if let Some(resampler) = self.resampler.take() {
            resampler.finish(buffer);
        }
    }
}

fn open_file(path: &Path) -> io::Result<File> {
    if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { File::open(path) }
}
