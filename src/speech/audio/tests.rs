//! The compressed formats are tested in `tests/clients/test_speech.py`, on files that ffmpeg makes.

use super::*;
use crate::testing::{tone, wav};
use claw_testing::fuzz::{fuzz, mutated};

/// Returns all the samples, and whether the recording is damaged.
fn decode(bytes: Vec<u8>) -> Result<(Vec<f32>, bool), SpeechError> {
    let (mut samples, mut buffer) = (Samples::open(Audio::Bytes(bytes))?, Vec::new());
    samples.fill(&mut buffer, usize::MAX)?;
    Ok((buffer, samples.is_damaged()))
}

#[test]
fn any_rate_and_number_of_channels_give_the_same_sound() {
    let expected = tone(200.0, 0.25, SAMPLE_RATE as u32);
    for (rate, channels) in [(8000, 1), (16_000, 2), (22_052, 1), (44_100, 2), (48_000, 6), (192_000, 1)] {
        let (samples, is_damaged) = decode(wav(&tone(200.0, 0.25, rate), rate, channels)).unwrap();
        assert_eq!((samples.len(), is_damaged), (expected.len(), false), "{rate}");
        let errors = (200..3800).map(|index| (samples[index] - expected[index]).abs());
        assert!(errors.fold(0.0, f32::max) < 0.1, "{rate}");
    }
}

#[test]
fn sound_that_is_too_high_for_the_new_rate_is_removed() {
    let (samples, _) = decode(wav(&tone(10_000.0, 0.25, 48_000), 48_000, 1)).unwrap();
    assert!(samples[200..3800].iter().all(|sample| sample.abs() < 0.001));
}

#[test]
fn only_what_is_asked_for_is_decoded() {
    let mut samples = Samples::open(Audio::Bytes(wav(&tone(200.0, 10.0, 8000), 8000, 1))).unwrap();
    let mut buffer = Vec::new();
    samples.fill(&mut buffer, SAMPLE_RATE).unwrap();
    assert!((SAMPLE_RATE..2 * SAMPLE_RATE).contains(&buffer.len()));
    assert_eq!(samples.declared_seconds(), Some(10.0));
}

#[test]
fn a_truncated_recording_gives_what_it_has_and_is_reported() {
    let mut bytes = wav(&tone(200.0, 5.0, 16_000), 16_000, 1);
    bytes.truncate(bytes.len() / 5);
    let (samples, is_damaged) = decode(bytes).unwrap();
    assert!((14_000..=16_000).contains(&samples.len()));
    assert!(is_damaged);
}

#[test]
fn other_files_and_absurd_rates_are_refused() {
    assert!(matches!(decode(Vec::new()), Err(SpeechError::NotAudio)));
    assert!(matches!(decode(b"Dear diary, ".repeat(100)), Err(SpeechError::NotAudio)));
    assert!(matches!(decode(wav(&[0.0; 100], 1, 1)), Err(SpeechError::SampleRate(1))));
}

#[test]
fn fuzzed_recordings_are_decoded_or_refused() {
    let (sample, mut decoded) = (wav(&tone(200.0, 0.005, 16_000), 16_000, 1), 0);
    fuzz(300, |random| decoded += usize::from(decode(mutated(&sample, random)).is_ok()));
    assert!((30..300).contains(&decoded), "{decoded}");
}
