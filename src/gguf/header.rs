//! Reads a GGUF file's metadata and its table of tensors.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use super::Value;

/// Size limit for a header. The largest in use, those with 262,144 tokens, take 16 MB.
const MAX_HEADER_BYTES: u64 = 256 << 20;
const MAX_ITEMS: u64 = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum GgufError {
    #[error("cannot read {path}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("{0} is not a GGUF file; `claw pull` fetches one, and converts a safetensors folder")]
    NotGguf(PathBuf),
    #[error("{0} is cut short; download or copy it again")]
    Truncated(PathBuf),
    #[error("{path} is damaged: {fault}; download or copy it again")]
    Damaged { path: PathBuf, fault: String },
}

/// Everything in a GGUF file that comes before the weights.
#[derive(Debug, Clone, Default)]
pub struct Header {
    pub metadata: HashMap<String, Value>,
    pub tensors: Vec<Tensor>,
    /// Where the weights start in the file.
    pub data_offset: u64,
    pub file_bytes: u64,
}

#[derive(Debug, Clone)]
pub struct Tensor {
    pub name: String,
    /// Dimensions, with the length of a row first.
    pub shape: Vec<u64>,
    /// ggml's number for the element type.
    pub kind: u32,
    /// Offset of the tensor's data from [`Header::data_offset`].
    pub offset: u64,
}

impl Header {
    pub fn read(path: &Path) -> Result<Self, GgufError> {
        let path = path.to_owned();
        let read = || {
            // The file type is checked before opening, because opening a named pipe would wait forever.
            let facts = std::fs::metadata(&path)?;
            if !facts.is_file() {
                return Ok(None);
            }
            Reader(BufReader::with_capacity(1 << 16, File::open(&path)?).take(MAX_HEADER_BYTES)).header(facts.len())
        };
        match read() {
            Ok(Some(header)) => Ok(header),
            Ok(None) => Err(GgufError::NotGguf(path)),
            Err(cause) => Err(match cause.kind() {
                io::ErrorKind::UnexpectedEof => GgufError::Truncated(path),
                io::ErrorKind::InvalidData => GgufError::Damaged { path, fault: cause.to_string() },
                _ => GgufError::Read { path, cause },
            }),
        }
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_text()
    }

    pub fn count(&self, key: &str) -> Option<u64> {
        self.metadata.get(key)?.as_count()
    }

    /// Returns the items of a list, or an empty slice if the key is missing or holds no list.
    pub fn list(&self, key: &str) -> &[Value] {
        match self.metadata.get(key) {
            Some(Value::List(items)) => items,
            _ => &[],
        }
    }

    pub fn architecture(&self) -> &str {
        self.text("general.architecture").unwrap_or("unknown")
    }

    /// Returns a value whose key is prefixed with the architecture's name, such as `block_count`.
    pub fn setting(&self, key: &str) -> Option<&Value> {
        self.metadata.get(&format!("{}.{key}", self.architecture()))
    }

    /// True if this is an embedding model, which produces vectors instead of text.
    pub fn embeds(&self) -> bool {
        let pools = self.setting("pooling_type").and_then(Value::as_count) > Some(0);
        pools || self.setting("attention.causal") == Some(&Value::Bool(false))
    }

    /// Returns the number of weights in this file.
    pub fn parameters(&self) -> u64 {
        self.tensors.iter().map(Tensor::elements).fold(0, u64::saturating_add)
    }

    /// Returns the parameter count in short form, such as `3.1B`.
    pub fn size_label(&self) -> String {
        let count = self.parameters() as f64;
        if count >= 1e9 { format!("{:.1}B", count / 1e9) } else { format!("{:.0}M", count / 1e6) }
    }
}

impl Tensor {
    pub fn elements(&self) -> u64 {
        self.shape.iter().fold(1, |product, &length| product.saturating_mul(length))
    }
}

struct Reader(io::Take<BufReader<File>>);

impl Reader {
    fn header(mut self, file_bytes: u64) -> io::Result<Option<Header>> {
        if file_bytes < 4 || &self.bytes()? != b"GGUF" {
            return Ok(None);
        }
        let version = self.u32()?;
        if !(2..=3).contains(&version) {
            return Err(damaged(format!("it has GGUF version {version}, and claw reads 2 and 3")));
        }
        let (tensors, entries) = (self.length()?, self.length()?);
        let metadata = (0..entries).map(|_| self.entry()).collect::<io::Result<_>>()?;
        let tensors = (0..tensors).map(|_| self.tensor()).collect::<io::Result<_>>()?;
        let mut header = Header { metadata, tensors, data_offset: 0, file_bytes };
        let alignment = header.count("general.alignment").unwrap_or(32);
        if !alignment.is_power_of_two() {
            return Err(damaged(format!("its alignment is {alignment}")));
        }
        header.data_offset = self.0.get_mut().stream_position()?.next_multiple_of(alignment);
        Ok(Some(header))
    }

    fn entry(&mut self) -> io::Result<(String, Value)> {
        let (key, kind) = (self.text()?, self.u32()?);
        if kind != 9 {
            return Ok((key, self.scalar(kind)?));
        }
        let (kind, length) = (self.u32()?, self.length()?);
        Ok((key, Value::List((0..length).map(|_| self.scalar(kind)).collect::<io::Result<_>>()?)))
    }

    fn scalar(&mut self, kind: u32) -> io::Result<Value> {
        Ok(match kind {
            0 => Value::Int(u8::from_le_bytes(self.bytes()?).into()),
            1 => Value::Int(i8::from_le_bytes(self.bytes()?).into()),
            2 => Value::Int(u16::from_le_bytes(self.bytes()?).into()),
            3 => Value::Int(i16::from_le_bytes(self.bytes()?).into()),
            4 => Value::Int(self.u32()?.into()),
            5 => Value::Int(i32::from_le_bytes(self.bytes()?).into()),
            6 => Value::Float(f32::from_le_bytes(self.bytes()?).into()),
            7 => Value::Bool(self.bytes()? != [0]),
            8 => Value::Text(self.text()?),
            10 | 11 => Value::Int(i64::from_le_bytes(self.bytes()?)),
            12 => Value::Float(f64::from_le_bytes(self.bytes()?)),
            _ => return Err(damaged(format!("a value has the unknown type {kind}"))),
        })
    }

    fn tensor(&mut self) -> io::Result<Tensor> {
        let (name, rank) = (self.text()?, self.u32()?);
        if rank > 4 {
            return Err(damaged(format!("a tensor has {rank} dimensions")));
        }
        let shape = (0..rank).map(|_| self.u64()).collect::<io::Result<_>>()?;
        Ok(Tensor { name, shape, kind: self.u32()?, offset: self.u64()? })
    }

    fn text(&mut self) -> io::Result<String> {
        let length = self.u64()?;
        if length > self.0.limit() {
            return Err(damaged(format!("a text claims {length} bytes")));
        }
        let mut bytes = vec![0; length as usize];
        self.0.read_exact(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn length(&mut self) -> io::Result<u64> {
        match self.u64()? {
            length @ 0..=MAX_ITEMS => Ok(length),
            length => Err(damaged(format!("a list claims {length} items"))),
        }
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

fn damaged(fault: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, fault)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Element, Layout, Writer};
    use claw_testing::fuzz::{fuzz, mutated};

    #[test]
    fn fuzzed_headers_are_read_or_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let metadata = [
            ("general.architecture", Value::Text("x".into())),
            ("general.alignment", Value::Int(32)),
            ("x.pooling_type", Value::Bool(true)),
            ("tokens", Value::List(vec![Value::Text("é".into()); 3])),
            ("scores", Value::List(vec![Value::Float(0.5); 3])),
        ];
        let tensor = Layout { name: "a".into(), shape: vec![2, 2], element: Element::F16 };
        let mut writer = Writer::create(file.path(), &metadata.map(|(key, it)| (key.into(), it)), &[tensor]).unwrap();
        writer.tensor(&[0; 8]).unwrap();
        writer.finish().unwrap();
        let (sample, mut read) = (std::fs::read(file.path()).unwrap(), 0);
        fuzz(2000, |random| {
            std::fs::write(file.path(), mutated(&sample, random)).unwrap();
            match Header::read(file.path()) {
                Ok(header) => read += usize::from(!header.size_label().is_empty() && !header.embeds()),
                Err(error) => assert!(!matches!(error, GgufError::Read { .. }), "{error}"),
            }
        });
        assert!(read > 100, "{read}");
    }
}
