//! Audio decoding, and speech to text with Whisper.
