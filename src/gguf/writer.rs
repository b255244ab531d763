//! Writes a GGUF file one tensor at a time, so that a model never has to be in memory whole.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use super::Value;

const VERSION: u32 = 3;
const ALIGNMENT: u64 = 32;

/// The element types that claw writes itself, with ggml's numbers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Element {
    F32 = 0,
    F16 = 1,
    /// Blocks of an `f16` scale and 32 signed bytes.
    Q8_0 = 8,
    Bf16 = 30,
}

/// What the header says about a tensor whose data comes later.
#[derive(Debug, Clone)]
pub struct Layout {
    pub name: String,
    /// Dimensions, with the length of a row first.
    pub shape: Vec<usize>,
    pub element: Element,
}

impl Layout {
    pub fn bytes(&self) -> u64 {
        let elements: u64 = self.shape.iter().map(|&length| length as u64).product();
        match self.element {
            Element::F32 => 4 * elements,
            Element::F16 | Element::Bf16 => 2 * elements,
            Element::Q8_0 => elements / 32 * 34,
        }
    }
}

pub struct Writer {
    out: BufWriter<File>,
    /// The sizes of the tensors that are still to come.
    awaited: std::vec::IntoIter<u64>,
}

impl Writer {
    /// Creates the file and writes the header. Numbers get the 32-bit types that llama.cpp expects: a single integer is
    /// unsigned, and integers in a list are signed.
    pub fn create(path: &Path, metadata: &[(String, Value)], tensors: &[Layout]) -> io::Result<Self> {
        let awaited = tensors.iter().map(Layout::bytes).collect::<Vec<_>>().into_iter();
        let mut writer = Self { out: BufWriter::with_capacity(1 << 20, File::create(path)?), awaited };
        writer.out.write_all(b"GGUF")?;
        writer.u32(VERSION)?;
        writer.u64(tensors.len() as u64)?;
        writer.u64(metadata.len() as u64)?;
        for (key, value) in metadata {
            writer.text(key)?;
            writer.u32(kind(value))?;
            writer.value(value)?;
        }
        let mut offset = 0;
        for tensor in tensors {
            writer.text(&tensor.name)?;
            writer.u32(tensor.shape.len() as u32)?;
            tensor.shape.iter().try_for_each(|&length| writer.u64(length as u64))?;
            writer.u32(tensor.element as u32)?;
            writer.u64(offset)?;
            offset += tensor.bytes().next_multiple_of(ALIGNMENT);
        }
        writer.align()?;
        Ok(writer)
    }

    /// Writes the data of the next tensor in the header's order.
    pub fn tensor(&mut self, data: &[u8]) -> io::Result<()> {
        if self.awaited.next() != Some(data.len() as u64) {
            return Err(io::Error::other("a tensor does not have the size that the header gives it"));
        }
        self.out.write_all(data)?;
        self.align()
    }

    pub fn finish(mut self) -> io::Result<()> {
        match self.awaited.len() {
            0 => self.out.flush(),
            missing => Err(io::Error::other(format!("{missing} tensors were never written"))),
        }
    }

    fn value(&mut self, value: &Value) -> io::Result<()> {
        match value {
            Value::Bool(flag) => self.out.write_all(&[u8::from(*flag)]),
            Value::Int(number) => self.u32(u32::try_from(*number).map_err(io::Error::other)?),
            Value::Float(number) => self.out.write_all(&(*number as f32).to_le_bytes()),
            Value::Text(text) => self.text(text),
            Value::Bytes(bytes) => {
                self.u32(0)?;
                self.u64(bytes.len() as u64)?;
                self.out.write_all(bytes)
            }
            Value::List(items) => {
                self.u32(match items.first() {
                    None | Some(Value::Text(_)) => 8,
                    Some(Value::Int(_)) => 5,
                    Some(item) => kind(item),
                })?;
                self.u64(items.len() as u64)?;
                items.iter().try_for_each(|item| self.value(item))
            }
        }
    }

    fn text(&mut self, text: &str) -> io::Result<()> {
        self.u64(text.len() as u64)?;
        self.out.write_all(text.as_bytes())
    }

    fn u32(&mut self, number: u32) -> io::Result<()> {
        self.out.write_all(&number.to_le_bytes())
    }

    fn u64(&mut self, number: u64) -> io::Result<()> {
        self.out.write_all(&number.to_le_bytes())
    }

    fn align(&mut self) -> io::Result<()> {
        let position = self.out.stream_position()?;
        self.out.write_all(&[0; ALIGNMENT as usize][..(position.next_multiple_of(ALIGNMENT) - position) as usize])
    }
}

fn kind(value: &Value) -> u32 {
    match value {
        Value::Int(_) => 4,
        Value::Float(_) => 6,
        Value::Bool(_) => 7,
        Value::Text(_) => 8,
        Value::List(_) | Value::Bytes(_) => 9,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Header;

    fn layout(name: &str, shape: &[usize], element: Element) -> Layout {
        Layout { name: name.into(), shape: shape.to_vec(), element }
    }

    #[test]
    fn what_is_written_reads_back() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let metadata = [
            ("text", Value::Text("größe".into())),
            ("count", Value::Int(4_000_000_000)),
            ("flag", Value::Bool(true)),
            ("kinds", Value::List(vec![Value::Int(1), Value::Int(3)])),
            ("scores", Value::List(vec![Value::Float(-0.5)])),
            ("none", Value::List(vec![])),
        ]
        .map(|(key, value)| (key.to_owned(), value));
        let tensors = [layout("a", &[3], Element::F32), layout("b", &[5, 2], Element::Bf16)];
        let mut writer = Writer::create(file.path(), &metadata, &tensors).unwrap();
        writer.tensor(&[1; 12]).unwrap();
        writer.tensor(&[2; 20]).unwrap();
        writer.finish().unwrap();

        let header = Header::read(file.path()).unwrap();
        assert_eq!(header.metadata, metadata.into());
        let second = &header.tensors[1];
        assert_eq!((second.shape.as_slice(), second.kind, second.offset), ([5, 2].as_slice(), 30, 32));
        let start = (header.data_offset + second.offset) as usize;
        assert_eq!(std::fs::read(file.path()).unwrap()[start..start + 20], [2; 20]);
    }

    #[test]
    fn data_that_disagrees_with_the_header_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let create = || Writer::create(file.path(), &[], &[layout("a", &[3], Element::F16)]).unwrap();
        assert!(create().tensor(&[0; 12]).is_err());
        assert!(create().finish().is_err());
    }
}
