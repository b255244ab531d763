//! Reads a container's audio track with symphonia, and mixes each packet down to one channel.

use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use symphonia::core::codecs::audio::well_known::CODEC_ID_OPUS;
use symphonia::core::codecs::audio::{AudioDecoder, AudioDecoderOptions};
use symphonia::core::codecs::registry::CodecRegistry;
use symphonia::core::errors::Error;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::{FormatOptions, FormatReader, TrackType};
use symphonia::core::io::{MediaSource, MediaSourceStream};
use symphonia::core::meta::MetadataOptions;
use symphonia_adapter_libopus::OpusDecoder;

use crate::SpeechError;

/// Opus always decodes at this rate. A header may give the rate of the microphone instead.
const OPUS_RATE: u32 = 48_000;
/// Damaged packets in a row after which the rest of the recording is given up.
const MAX_FAULTS: usize = 500;

static CODECS: LazyLock<CodecRegistry> = LazyLock::new(|| {
    let mut codecs = CodecRegistry::new();
    symphonia::default::register_enabled_codecs(&mut codecs);
    codecs.register_audio_decoder::<OpusDecoder>();
    codecs
});

pub struct Packets {
    reader: Box<dyn FormatReader>,
    track: u32,
    decoder: Box<dyn AudioDecoder>,
    has_decoded: bool,
    pub declared_seconds: Option<f64>,
    /// Why the first damaged packet could not be decoded.
    pub fault: Option<String>,
}

impl Packets {
    pub fn open(source: Box<dyn MediaSource>) -> Result<Self, SpeechError> {
        let stream = MediaSourceStream::new(source, Default::default());
        let probe = symphonia::default::get_probe();
        let reader =
            guarded(|| probe.probe(&Hint::new(), stream, FormatOptions::default(), MetadataOptions::default()));
        let reader = reader.map_err(|error| match error {
            Error::Unsupported(reason) if reason.contains("probe") => SpeechError::NotAudio,
            error => refusal(error),
        })?;
        let (track, decoder) = guarded(|| decoder_for(reader.as_ref())).map_err(refusal)?;
        let media = reader.media_info();
        let declared = media.time_base.zip(media.duration).and_then(|(base, duration)| base.calc_duration(duration));
        let declared_seconds = declared.map(|time| time.as_secs_f64()).filter(|&seconds| seconds > 0.0);
        Ok(Self { reader, track, decoder, has_decoded: false, declared_seconds, fault: None })
    }

    /// Returns the sample rate and the samples of the next packet. Damaged packets are skipped, and are an error only
    /// if the recording has no others.
    pub fn next(&mut self) -> Result<Option<(u32, Vec<f32>)>, SpeechError> {
        for _ in 0..MAX_FAULTS {
            match guarded(|| self.decode()) {
                Ok(Some(packet)) => {
                    self.has_decoded = true;
                    return Ok(Some(packet));
                }
                Ok(None) => break,
                // A recorder that writes as it goes, as a browser does, does not mark the end.
                Err(Error::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => break,
                Err(error @ Error::Unsupported(_)) if !self.has_decoded => return Err(refusal(error)),
                Err(error) => drop(self.fault.get_or_insert_with(|| error.to_string())),
            }
        }
        match (&self.fault, self.declared_seconds) {
            _ if self.has_decoded => Ok(None),
            (Some(fault), _) => Err(SpeechError::Damaged(fault.clone())),
            (None, Some(_)) => Err(cut_short()),
            (None, None) => Ok(None),
        }
    }

    fn decode(&mut self) -> Result<Option<(u32, Vec<f32>)>, Error> {
        let packet = loop {
            match self.reader.next_packet() {
                Ok(Some(packet)) if packet.track_id == self.track => break packet,
                Ok(Some(_)) => {}
                Ok(None) => return Ok(None),
                // Another Ogg stream follows.
                Err(Error::ResetRequired) => (self.track, self.decoder) = decoder_for(self.reader.as_ref())?,
                Err(error) => return Err(error),
            }
        };
        let decoded = self.decoder.decode(&packet).map_err(|error| match error {
            Error::IoError(_) => Error::DecodeError("a packet is cut short"),
            error => error,
        })?;
        let (channels, mut interleaved) = (decoded.num_planes().max(1), Vec::<f32>::new());
        decoded.copy_to_vec_interleaved(&mut interleaved);
        let mixed = interleaved.chunks_exact(channels).map(|frame| frame.iter().sum::<f32>() / channels as f32);
        Ok(Some((decoded.spec().rate(), mixed.map(within_range).collect())))
    }
}

/// Returns the id of the audio track, and a decoder for it.
fn decoder_for(reader: &dyn FormatReader) -> Result<(u32, Box<dyn AudioDecoder>), Error> {
    let track = reader.default_track(TrackType::Audio).ok_or(Error::Unsupported("the file has no audio track"))?;
    let parameters = track.codec_params.as_ref().and_then(|parameters| parameters.audio());
    let mut parameters = parameters.ok_or(Error::Unsupported("its codec is unknown"))?.clone();
    if parameters.codec == CODEC_ID_OPUS {
        parameters.sample_rate = Some(OPUS_RATE);
    }
    Ok((track.id, CODECS.make_audio_decoder(&parameters, &AudioDecoderOptions::default())?))
}

/// Turns a panic, which some damaged files cause in symphonia, into an error.
fn guarded<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(Error::DecodeError("the decoder broke down")))
}

fn refusal(error: Error) -> SpeechError {
    match error {
        Error::Unsupported(reason) => SpeechError::Codec(reason.to_owned()),
        Error::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => cut_short(),
        error => SpeechError::Damaged(error.to_string()),
    }
}

fn cut_short() -> SpeechError {
    SpeechError::Damaged("it is cut short".to_owned())
}

/// Floating-point samples may hold anything. Loud ones are real, since such a recorder never clips.
fn within_range(sample: f32) -> f32 {
    if sample.is_nan() { 0.0 } else { sample.clamp(-64.0, 64.0) }
}
