//! Sounds for the tests.

use std::f64::consts::TAU;

use crate::SAMPLE_RATE;

pub fn silence(seconds: f64) -> Vec<f32> {
    vec![0.0; (seconds * SAMPLE_RATE as f64) as usize]
}

pub fn noise(seconds: f64, amplitude: f32) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(1);
    silence(seconds).iter().map(|_| amplitude * (2.0 * random.f32() - 1.0)).collect()
}

pub fn tone(hertz: f64, seconds: f64, rate: u32) -> Vec<f32> {
    let sample = |index: u32| 0.5 * (TAU * hertz * f64::from(index) / f64::from(rate)).sin() as f32;
    (0..(seconds * f64::from(rate)) as u32).map(sample).collect()
}

/// Returns a buzz that swells four times a second, as speech does.
pub fn syllables(seconds: f64) -> Vec<f32> {
    let swell = tone(2.0, seconds, SAMPLE_RATE as u32);
    swell.iter().enumerate().map(|(index, swell)| 4.0 * swell * swell * ((index % 128) as f32 / 64.0 - 1.0)).collect()
}

/// Returns a WAV file of 16-bit samples, with the same sound in each channel.
pub fn wav(samples: &[f32], rate: u32, channels: u16) -> Vec<u8> {
    let frame = |sample: &f32| ((sample * 32767.0) as i16).to_le_bytes().repeat(channels.into());
    let data: Vec<u8> = samples.iter().flat_map(frame).collect();
    let chunk = |name: &[u8], body: &[u8]| [name, &(body.len() as u32).to_le_bytes(), body].concat();
    let format = [
        &1_u16.to_le_bytes()[..],
        &channels.to_le_bytes(),
        &rate.to_le_bytes(),
        &(2 * rate * u32::from(channels)).to_le_bytes(),
        &(2 * channels).to_le_bytes(),
        &16_u16.to_le_bytes(),
    ];
    chunk(b"RIFF", &[b"WAVE".to_vec(), chunk(b"fmt ", &format.concat()), chunk(b"data", &data)].concat())
}
