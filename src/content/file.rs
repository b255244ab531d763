//! What all readers share about a file: the size limit, and the extension that selects the reader.

/// Size of the largest file that is read whole.
pub const MAX_FILE_BYTES: u64 = 256 << 20;

/// Returns a path's extension in lower case, without the dot.
pub fn extension(path: &str) -> String {
    std::path::Path::new(path).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
