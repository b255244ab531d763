//! Compares git index files by what they stage, since git also rewrites the index just to refresh its cached
//! timestamps.

use std::io::Read;

/// Byte ranges within an index entry, which has timestamps and ids, the mode, more ids, the size, a SHA-1 hash and
/// flags, in that order.
const MODE: std::ops::Range<usize> = 24..28;
const HASH_AND_FLAGS: std::ops::Range<usize> = 40..62;
const EXTENDED_FLAG: u8 = 0x40;
const HEADER_BYTES: usize = 12;

/// True if two index files stage the same content. False if either cannot be parsed.
pub fn stage_the_same(one: impl Read, other: impl Read) -> bool {
    staged(one).is_some_and(|one| Some(one) == staged(other))
}

/// Hashes the modes, contents and paths in an index. Returns `None` unless it is a valid index of version 2 or 3.
fn staged(mut file: impl Read) -> Option<blake3::Hash> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    let (header, mut rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
    if !matches!(&header[..8], b"DIRC\0\0\0\x02" | b"DIRC\0\0\0\x03") {
        return None;
    }
    let mut hasher = blake3::Hasher::new();
    for _ in 0..u32::from_be_bytes(*header.last_chunk()?) {
        let is_extended = rest.get(HASH_AND_FLAGS.end - 2)? & EXTENDED_FLAG != 0;
        let path = HASH_AND_FLAGS.end + if is_extended { 2 } else { 0 };
        let end = path + rest.get(path..)?.iter().position(|&byte| byte == 0)?;
        hasher.update(&rest[MODE]).update(&rest[HASH_AND_FLAGS.start..=end]);
        rest = rest.get((end + 1).next_multiple_of(8)..)?;
    }
    Some(hasher.finalize())
}
