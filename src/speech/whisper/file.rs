//! Reads a Whisper model's GGUF file. Tensors have the names that transformers gives them, without `model.`.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::{ARCHITECTURE, FORMAT_VERSION};
use crate::SpeechError;
use claw_gguf::{Element, GgufError, Header, Layout};

/// The size of an attention head, in every Whisper model.
pub const HEAD_SIZE: usize = 64;

#[derive(Debug, Clone, Copy, Default)]
pub struct Shape {
    pub mel_bands: usize,
    pub width: usize,
    pub encoder_layers: usize,
    pub decoder_layers: usize,
    pub vocabulary: usize,
}

pub struct ModelFile {
    pub header: Header,
    pub shape: Shape,
    path: PathBuf,
    file: File,
}

impl ModelFile {
    pub fn open(path: &Path) -> Result<Self, SpeechError> {
        let header = Header::read(path)?;
        let file = File::open(path).map_err(|cause| GgufError::Read { path: path.to_owned(), cause })?;
        let mut model = Self { header, shape: Shape::default(), path: path.to_owned(), file };
        if model.header.architecture() != ARCHITECTURE {
            return Err(model.fault(format!("its architecture is {:?}", model.header.architecture())));
        }
        model.setting("format_version", 1..=FORMAT_VERSION as usize)?;
        model.shape = Shape {
            mel_bands: model.setting("mel_band_count", 80..=128)?,
            width: model.setting("attention.head_count", 1..=64)? * HEAD_SIZE,
            encoder_layers: model.setting("encoder.block_count", 1..=64)?,
            decoder_layers: model.setting("decoder.block_count", 1..=64)?,
            vocabulary: model.setting("vocab_size", 1..=1 << 20)?,
        };
        Ok(model)
    }

    pub fn fault(&self, fault: String) -> SpeechError {
        SpeechError::Model { path: self.path.clone(), fault }
    }

    /// Reads a tensor of `f32`. Its dimensions start with the length of a row.
    pub fn floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, SpeechError> {
        Ok(self.bytes(name, shape, Element::F32)?.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }

    pub fn bytes(&self, name: &str, shape: &[usize], element: Element) -> Result<Vec<u8>, SpeechError> {
        let tensor = self.header.tensors.iter().find(|tensor| tensor.name == name);
        let tensor = tensor.ok_or_else(|| self.fault(format!("it has no tensor {name}")))?;
        if tensor.kind != element as u32 || !tensor.shape.iter().copied().eq(shape.iter().map(|&it| it as u64)) {
            return Err(self.fault(format!("{name} is not {shape:?} of {element:?}")));
        }
        let length = Layout { name: tensor.name.clone(), shape: shape.to_vec(), element }.bytes();
        let start = self.header.data_offset.saturating_add(tensor.offset);
        if start.saturating_add(length) > self.header.file_bytes {
            return Err(GgufError::Truncated(self.path.clone()).into());
        }
        let mut bytes = vec![0; length as usize];
        let read = (&self.file).seek(SeekFrom::Start(start)).and_then(|_| (&self.file).read_exact(&mut bytes));
        read.map_err(|cause| GgufError::Read { path: self.path.clone(), cause })?;
        Ok(bytes)
    }

    fn setting(&self, key: &str, range: RangeInclusive<usize>) -> Result<usize, SpeechError> {
        let value = self.header.setting(key).and_then(|value| usize::try_from(value.as_count()?).ok());
        value.filter(|value| range.contains(value)).ok_or_else(|| self.fault(format!("its {key} is not in {range:?}")))
    }
}
