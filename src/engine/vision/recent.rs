//! The embeddings of the images that were seen last.

use std::collections::VecDeque;
use std::sync::Arc;

/// It holds 25 images of Gemma 3 4B, or 6 of the largest size for Qwen3.5 4B.
pub const MAX_BYTES: usize = 64 << 20;

/// The embeddings of each chunk of one image.
pub type Embeddings = Arc<Vec<Vec<f32>>>;

/// Embeddings by the identity of their image, most recently used first.
#[derive(Default)]
pub struct Recent(VecDeque<(blake3::Hash, Embeddings)>);

impl Recent {
    pub fn get(&mut self, identity: blake3::Hash) -> Option<Embeddings> {
        let (_, embeddings) = self.0.remove(self.0.iter().position(|(its, _)| *its == identity)?)?;
        self.0.push_front((identity, Arc::clone(&embeddings)));
        Some(embeddings)
    }

    pub fn add(&mut self, identity: blake3::Hash, embeddings: Embeddings) {
        self.0.push_front((identity, embeddings));
        let mut bytes = 0;
        self.0.retain(|(_, embeddings)| {
            bytes += embeddings.iter().map(|chunk| size_of_val(&chunk[..])).sum::<usize>();
            bytes <= MAX_BYTES
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_image_makes_room() {
        let (mut recent, half) = (Recent::default(), Arc::new(vec![vec![0.0; MAX_BYTES / 8]]));
        let [first, second, third] = [b"1", b"2", b"3"].map(|name| blake3::hash(name));
        recent.add(first, Arc::clone(&half));
        recent.add(second, Arc::clone(&half));
        recent.get(first);
        recent.add(third, half);
        assert_eq!([first, second, third].map(|identity| recent.get(identity).is_some()), [true, false, true]);
    }
}
