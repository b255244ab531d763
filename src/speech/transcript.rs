//! A transcript, and the formats that it is written in.

use std::io;

use flate2::Compression;
use flate2::read::ZlibEncoder;
use serde_json::{Value, json};

use crate::Language;

#[derive(Debug, Clone, Default)]
pub struct Transcript {
    /// The language that is spoken, or `None` if none was given and no speech was heard.
    pub language: Option<Language>,
    /// The length of the recording, in seconds.
    pub duration: f64,
    pub segments: Vec<Segment>,
    /// True if a part of the recording could not be decoded, so that words may be missing.
    pub is_damaged: bool,
}

/// A phrase or a sentence.
#[derive(Debug, Clone, Default)]
pub struct Segment {
    /// Seconds from the start of the recording.
    pub start: f64,
    pub end: f64,
    /// One line of text. It starts with a space in the languages that put spaces between words.
    pub text: String,
    pub tokens: Vec<u32>,
    /// Where the segment's window starts, in frames of 10 ms.
    pub seek: usize,
    /// The temperature that the segment's window was decoded at.
    pub temperature: f32,
    /// The mean log probability of the tokens of the segment's window.
    pub average_logprob: f32,
    /// The model's estimate that the segment's window holds no speech.
    pub no_speech_probability: f32,
}

/// A format that can be written one segment at a time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    /// One line for each segment.
    Text,
    Srt,
    Vtt,
}

impl Transcript {
    /// Returns all that was said, on one line. It is empty if no speech was heard.
    pub fn text(&self) -> String {
        self.segments.iter().map(|segment| segment.text.as_str()).collect::<String>().trim().to_owned()
    }

    pub fn write(&self, format: Format) -> String {
        if self.segments.is_empty() {
            return format.header().to_owned();
        }
        self.segments.iter().enumerate().map(|(index, segment)| format.segment(index, segment)).collect()
    }

    /// Returns the transcript in the form of OpenAI's `verbose_json`.
    pub fn json(&self) -> Value {
        let rounded = |number: f32| (f64::from(number) * 1e4).round() / 1e4;
        let segments = self.segments.iter().enumerate().map(|(id, segment)| {
            json!({
                "id": id,
            "seek": segment.seek,
                "start": segment.start,
                "end": segment.end,
                "text": segment.text,
                "tokens": segment.tokens,
                "temperature": rounded(segment.temperature),
                "avg_logprob": rounded(segment.average_logprob),
            "compression_ratio": rounded(compression_ratio(&segment.text)),
                "no_speech_prob": rounded(segment.no_speech_probability),
            })
        });
        json!({
            "language": self.language.map_or("unknown", |language| language.name).to_lowercase(),
            "duration": self.duration,
            "text": self.text(),
            "segments": segments.collect::<Vec<_>>(),
        })
    }
}

impl Format {
    fn header(self) -> &'static str {
        if self == Self::Vtt { "WEBVTT\n\n" } else { "" }
    }

    /// Writes the segment that has `index` others before it. The first comes with the format's header.
    pub fn segment(self, index: usize, segment: &Segment) -> String {
        let text = segment.text.trim();
        let span = |separator| format!("{} --> {}", clock(segment.start, separator), clock(segment.end, separator));
        let header = if index == 0 { self.header() } else { "" };
        header.to_owned()
            + &match self {
                Self::Text => format!("{text}\n"),
                // SRT has no escapes, and players take an arrow for the start of a new cue.
                Self::Srt => format!("{}\n{}\n{}\n\n", index + 1, span(','), text.replace("-->", "→")),
                Self::Vtt => {
                    format!(
                        "{}\n{}\n\n",
                        span('.'),
                        text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
                    )
                }
            }
    }
}

/// Returns how many times smaller zlib makes `text`. Clients take a high ratio for a sign of repetition.
fn compression_ratio(text: &str) -> f32 {
    let compressed = io::copy(&mut ZlibEncoder::new(text.as_bytes(), Compression::default()), &mut io::sink());
    compressed.map_or(1.0, |bytes| text.len() as f32 / bytes as f32)
}

fn clock(seconds: f64, separator: char) -> String {
    let milliseconds = (seconds * 1000.0).round() as u64;
    let (seconds, minutes) = (milliseconds / 1000, milliseconds / 60_000);
    format!("{:02}:{:02}:{:02}{separator}{:03}", minutes / 60, minutes % 60, seconds % 60, milliseconds % 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn transcript(texts: [&str; 2]) -> Transcript {
        let segment = |start, end, text: &str| Segment { start, end, text: text.to_owned(), ..Segment::default() };
        Transcript {
            segments: vec![segment(0.0, 1.5, texts[0]), segment(59.9996, 3723.04, texts[1])],
            ..Default::default()
        }
    }

    #[test]
    fn subtitles_have_their_formats_times_and_escapes() {
        let transcript = transcript([" Hello.", " a --> <b> & c"]);
        let srt = "1\n00:00:00,000 --> 00:00:01,500\nHello.\n\n2\n00:01:00,000 --> 01:02:03,040\na → <b> & c\n\n";
        assert_eq!(transcript.write(Format::Srt), srt);
        let cues = "00:00:00.000 --> 00:00:01.500\nHello.\n\n00:01:00.000 --> 01:02:03.040\na --&gt; &lt;b&gt; &amp; c";
        assert_eq!(transcript.write(Format::Vtt), format!("WEBVTT\n\n{cues}\n\n"));
    }

    #[test]
    fn text_has_spaces_only_where_the_language_does() {
        assert_eq!(transcript([" One.", " Two."]).text(), "One. Two.");
        assert_eq!(transcript(["你好。", "再见。"]).text(), "你好。再见。");
    }
}
