//! The steps of a model import that need llama.cpp: quantising, and tokenising with only a vocabulary.

use std::ffi::CString;
use std::path::Path;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_sys_2 as sys;

use super::{backend, machine};
use claw_gguf::Header;

/// Limit on how much of a tensor llama.cpp holds at a time. By default it would take gigabytes for an embedding.
const BUFFER_BYTES: usize = 128 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ConvertError {
    #[error("llama.cpp cannot load the vocabulary; run again with -v for its reason")]
    Vocabulary,
    #[error("llama.cpp cannot quantise the weights; check the free disk space, or run again with -v for its reason")]
    Quantize,
}

/// A quantisation that llama.cpp can make without an importance matrix.
#[derive(Debug, Clone, Copy)]
pub struct Quant {
    pub name: &'static str,
    /// Typical number of bits per weight, averaged over a model.
    pub bits: f64,
    file_type: sys::llama_ftype,
}

impl Quant {
    pub const ALL: [Self; 18] = [
        Self::new("Q2_K", 3.2, sys::LLAMA_FTYPE_MOSTLY_Q2_K),
        Self::new("Q3_K_S", 3.7, sys::LLAMA_FTYPE_MOSTLY_Q3_K_S),
        Self::new("Q3_K_M", 4.1, sys::LLAMA_FTYPE_MOSTLY_Q3_K_M),
        Self::new("Q3_K_L", 4.4, sys::LLAMA_FTYPE_MOSTLY_Q3_K_L),
        Self::new("IQ4_XS", 4.5, sys::LLAMA_FTYPE_MOSTLY_IQ4_XS),
        Self::new("IQ4_NL", 4.7, sys::LLAMA_FTYPE_MOSTLY_IQ4_NL),
        Self::new("Q4_0", 4.7, sys::LLAMA_FTYPE_MOSTLY_Q4_0),
        Self::new("Q4_K_S", 4.7, sys::LLAMA_FTYPE_MOSTLY_Q4_K_S),
        Self::new("Q4_K_M", 5.0, sys::LLAMA_FTYPE_MOSTLY_Q4_K_M),
        Self::new("Q4_1", 5.2, sys::LLAMA_FTYPE_MOSTLY_Q4_1),
        Self::new("Q5_0", 5.6, sys::LLAMA_FTYPE_MOSTLY_Q5_0),
        Self::new("Q5_K_S", 5.6, sys::LLAMA_FTYPE_MOSTLY_Q5_K_S),
        Self::new("Q5_K_M", 5.8, sys::LLAMA_FTYPE_MOSTLY_Q5_K_M),
        Self::new("Q5_1", 6.1, sys::LLAMA_FTYPE_MOSTLY_Q5_1),
        Self::new("Q6_K", 6.6, sys::LLAMA_FTYPE_MOSTLY_Q6_K),
        Self::new("Q8_0", 8.5, sys::LLAMA_FTYPE_MOSTLY_Q8_0),
        Self::new("F16", 16.0, sys::LLAMA_FTYPE_MOSTLY_F16),
        Self::new("BF16", 16.0, sys::LLAMA_FTYPE_MOSTLY_BF16),
    ];

    const fn new(name: &'static str, bits: f64, file_type: sys::llama_ftype) -> Self {
        Self { name, bits, file_type }
    }

    /// Returns the quantisation that the header declares for most of the file's weights.
    pub fn of(header: &Header) -> Option<Self> {
        header.count("general.file_type").and_then(Self::numbered)
    }

    /// Looks up a quantisation by its `general.file_type` number.
    pub fn numbered(file_type: u64) -> Option<Self> {
        Self::ALL.into_iter().find(|quant| quant.file_type as u64 == file_type)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|quant| quant.name.eq_ignore_ascii_case(name))
    }
}

/// Writes the unquantised GGUF `from` to `to` as `quant`.
pub fn quantize(from: &Path, to: &Path, quant: Quant) -> Result<(), ConvertError> {
    backend();
    let c_path = |path: &Path| CString::new(path.as_os_str().as_encoded_bytes()).map_err(|_| ConvertError::Quantize);
    let (from, to) = (c_path(from)?, c_path(to)?);
    // SAFETY: llama-cpp-2 has no wrapper for this. The paths and parameters outlive the call, which catches its
    // own exceptions.
    let status = unsafe {
        let mut params = sys::llama_model_quantize_default_params();
        params.ftype = quant.file_type;
        params.nthread = machine::threads() as i32;
        params.max_buf_size = BUFFER_BYTES;
        sys::llama_model_quantize(from.as_ptr(), to.as_ptr(), &raw const params)
    };
    if status == 0 { Ok(()) } else { Err(ConvertError::Quantize) }
}

/// Tokenises each text with the vocabulary in `gguf`. Special tokens are recognised, but none are added.
pub fn tokenize(gguf: &Path, texts: &[String]) -> Result<Vec<Vec<u32>>, ConvertError> {
    let params = LlamaModelParams::default().with_vocab_only(true);
    let model = LlamaModel::load_from_file(backend(), gguf, &params).map_err(|_| ConvertError::Vocabulary)?;
    let tokens = |text: &String| model.vocab().tokenize(text.as_bytes(), false, true);
    Ok(texts.iter().map(|text| tokens(text).iter().map(|token| token.0 as u32).collect()).collect())
}
