//! What git's index has staged. Git also rewrites the file only to renew the dates that it caches there.

use std::io::Read;

/// An entry begins with dates and ids, then has the mode, more ids and the size, then a SHA-1 hash and flags.
const MODE: std::ops::Range<usize> = 24..28;
const HASH_AND_FLAGS: std::ops::Range<usize> = 40..62;
const EXTENDED_FLAG: u8 = 0x40;
const HEADER_BYTES: usize = 12;

/// Whether two index files stage the same. One that cannot be read stages something else.
pub fn stage_the_same(one: impl Read, other: impl Read) -> bool {
    staged(one).is_some_and(|one| Some(one) == staged(other))
}

/// A hash of the modes, contents and paths, for versions 2 and 3 of the format.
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
