//! The shared decoder for text files, which also encodes them again in their original form.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::error::ContentError;

/// Number of bytes that the encoding detector sees on each side of the first byte that is not valid UTF-8.
const SAMPLE_BYTES: usize = 16 << 10;

/// The encoding, byte order mark and line endings of a file, so that it can be saved the same way again.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Form {
    pub encoding: &'static Encoding,
    pub has_mark: bool,
    /// True if lines end with a lone CR.
    pub has_cr_lines: bool,
}

impl Default for Form {
    fn default() -> Self {
        Self { encoding: UTF_8, has_mark: false, has_cr_lines: false }
    }
}

/// Guesses the encoding of bytes that have no byte order mark.
pub fn encoding_of(bytes: &[u8]) -> &'static Encoding {
    let valid = Encoding::utf8_valid_up_to(bytes);
    let sample = &bytes[valid.saturating_sub(SAMPLE_BYTES)..bytes.len().min(valid + SAMPLE_BYTES)];
    // Tolerate a few invalid sequences, since a log that was truncated inside a character is still UTF-8.
    let sound = sample.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|sign| !sign.is_ascii()).count();
    if valid == bytes.len() || sound > 2 * sample.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count() {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, false);
    detector.guess(None, Utf8Detection::Deny)
}

/// Decodes a file and returns its text and original form. If its lines end with lone CRs, they become `\n`.
pub fn decode(bytes: &[u8]) -> Result<(String, Form), ContentError> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or_else(|| (encoding_of(bytes), 0));
    let text = encoding.decode_without_bom_handling(&bytes[mark..]).0;
    if is_binary(text.as_bytes()) {
        return Err(ContentError::Binary);
    }
    let has_cr_lines = has_cr_lines(text.as_bytes());
    let text = if has_cr_lines { text.replace('\r', "\n") } else { text.into_owned() };
    Ok((text, Form { encoding, has_mark: mark > 0, has_cr_lines }))
}

pub fn decode_text(bytes: &[u8]) -> Result<String, ContentError> {
    Ok(decode(bytes)?.0)
}

/// True if there is a NUL byte near the start. git and grep use the same heuristic.
pub fn is_binary(decoded: &[u8]) -> bool {
    decoded[..decoded.len().min(8000)].contains(&0)
}

pub fn has_cr_lines(decoded: &[u8]) -> bool {
    !decoded.contains(&b'\n') && decoded.contains(&b'\r')
}

impl Form {
    /// Encodes `text` in this form. Returns `None` if the encoding cannot represent one of its characters.
    pub fn encode(&self, text: &str) -> Option<Vec<u8>> {
        let mut text = if self.has_cr_lines { text.replace('\n', "\r") } else { text.to_owned() };
        if self.has_mark {
            text.insert(0, '\u{feff}');
        }
        // encoding_rs reads UTF-16 but does not write it.
        if self.encoding == UTF_16LE || self.encoding == UTF_16BE {
            let order = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Some(text.encode_utf16().flat_map(order).collect());
        }
        let (bytes, _, is_lossy) = self.encoding.encode(&text);
        (!is_lossy).then(|| bytes.into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_in_a_legacy_encoding_is_read_and_saved_again_as_it_was() {
        for (encoding, text) in [
            (encoding_rs::WINDOWS_1252, "Stadt;Größe\r\nKöln;5 €\r\n"),
            (encoding_rs::WINDOWS_1251, "Список покупок: молоко, хлеб и яблоки\n"),
            (encoding_rs::SHIFT_JIS, "東京の天気は晴れです。明日は雨が降ります。\n"),
        ] {
            let bytes = encoding.encode(text).0;
            let (read, form) = decode(&bytes).unwrap();
            assert_eq!(read, text);
            assert_eq!(form.encode(&read).unwrap(), *bytes);
            assert_eq!(form.encode("🙂"), None);
        }
    }

    #[test]
    fn lone_carriage_returns_are_line_ends_and_come_back() {
        let (text, form) = decode(b"a\rb\r").unwrap();
        assert_eq!((text.as_str(), form.encode("a\nc\n").unwrap()), ("a\nb\n", b"a\rc\r".to_vec()));
    }

    #[test]
    fn one_broken_character_does_not_make_utf8_another_encoding() {
        let bytes = ["Größe, Köln ".as_bytes(), b"\xc3 end"].concat();
        assert_eq!(decode_text(&bytes).unwrap(), "Größe, Köln � end");
    }
}
