//! Decides when a slot's state is saved to the disk cache, and when it is restored from there.

use std::cmp::Reverse;

use llama_cpp_2::token::LlamaToken;

use super::kv_cache::{Cache, common_start};
use super::prompt_cache::{DiskCache, Entry};
use super::vision::tokens::is_image;

/// Fewest tokens that are worth restoring. Fewer are prefilled about as fast as they are restored.
const WORTH_RESTORING: usize = 64;
const WORTH_SAVING: usize = 256;
/// The window grows to load an entry only if that saves at least its tokens divided by this number.
const WORTH_GROWING_SHARE: usize = 8;

/// Saves the slot if at least a quarter of its tokens are not on disk yet. A conversation then costs only a few times
/// its size in writes. A new image is always worth saving, since encoding it takes far longer than reading text.
///
/// The first `examples` tokens will recur with other questions, so they are saved even if they are fewer than
/// [`WORTH_SAVING`].
pub fn save(disk_cache: &DiskCache, cache: &Cache, slot: usize, examples: usize) {
    save_if_new(disk_cache, cache, slot, examples, cache.tokens(slot).len() / 4);
}

/// Saves what the slot has gained since it was last saved, because its context is about to be replaced. Returns
/// false if that could not be stored.
pub fn save_rest(disk_cache: &DiskCache, cache: &Cache, slot: usize) -> bool {
    save_if_new(disk_cache, cache, slot, 0, 0)
}

fn save_if_new(disk_cache: &DiskCache, cache: &Cache, slot: usize, examples: usize, least_new: usize) -> bool {
    let tokens = cache.tokens(slot);
    let examples = examples.min(tokens.len());
    let has_image_from = |start: usize| tokens[start..].iter().any(|&token| is_image(token));
    if tokens.len() < WORTH_SAVING && examples < WORTH_RESTORING && !has_image_from(0) {
        return true;
    }
    let entries: Vec<_> = entries(disk_cache, cache).collect();
    let known = entries.iter().map(|(_, saved)| usable(cache, saved, tokens)).max().unwrap_or(0);
    let has_much_text = tokens.len() - known >= WORTH_SAVING.max(least_new);
    if !has_much_text && known + WORTH_RESTORING / 2 > examples && !has_image_from(known) {
        return true;
    }
    let is_saved = disk_cache.add(cache.state_bytes(slot), |file| cache.save(slot, file));
    if is_saved && cache.saves_every_start() {
        entries.iter().filter(|(_, saved)| tokens.starts_with(saved)).for_each(|(entry, _)| entry.remove());
    }
    is_saved
}

/// Replaces the prefix of `tokens` that the slot holds with a longer one from the disk cache, if there is one. The
/// `idle` slots are cleared as needed to make room.
pub fn restore(disk_cache: &DiskCache, cache: &mut Cache, slot: usize, tokens: &[LlamaToken], idle: &[usize]) {
    let (wanted, least) = (&tokens[..tokens.len() - 1], cache.tokens(slot).len() + WORTH_RESTORING);
    if wanted.len() < least {
        return;
    }
    let offers = entries(disk_cache, cache).map(|(entry, saved)| (usable(cache, &saved, wanted), saved.len(), entry));
    let mut offers: Vec<_> = offers.filter(|&(length, ..)| length >= least).collect();
    offers.sort_by_key(|&(length, whole, _)| (Reverse(length), whole));
    let Some((length, whole, entry)) = offers.into_iter().find(|(.., entry)| entry.is_sound()) else { return };
    let mut idle = idle.iter();
    while !cache.restore(slot, &entry.path, whole) {
        let Some(&other) = idle.find(|&&other| !cache.tokens(other).is_empty()) else {
            // The entry failed to load with the whole KV cache free, so it would fail again.
            if (0..cache.slot_count()).all(|slot| cache.tokens(slot).is_empty()) {
                entry.remove();
            }
            return;
        };
        cache.clear(other);
    }
    cache.truncate(slot, length);
}

/// Returns the size of the smallest entry that is too long for the window, and is worth a larger one to `tokens`. Such
/// an entry is an earlier conversation with the same preamble.
pub fn worth_growing_for(disk_cache: &DiskCache, cache: &Cache, tokens: &[LlamaToken], most: usize) -> Option<usize> {
    let offers = disk_cache.entries().map(|(_, saved)| (saved.len(), usable(cache, &saved, tokens)));
    let (fitting, longer): (Vec<_>, Vec<_>) = offers.partition(|&(whole, _)| whole <= cache.window());
    let in_slots = (0..cache.slot_count()).map(|slot| cache.overlap(slot, tokens));
    let known = fitting.into_iter().map(|(_, usable)| usable).chain(in_slots).max().unwrap_or(0);
    let is_worth = |whole: usize, usable: usize| usable >= known + WORTH_SAVING.max(whole / WORTH_GROWING_SHARE);
    longer.into_iter().filter(|&(whole, usable)| whole <= most && is_worth(whole, usable)).map(|it| it.0).min()
}

/// Returns the disk cache entries that fit in this context window, each with its tokens.
fn entries(disk_cache: &DiskCache, cache: &Cache) -> impl Iterator<Item = (Entry, Vec<LlamaToken>)> + use<> {
    let window = cache.window();
    disk_cache.entries().filter(move |(_, saved)| saved.len() <= window)
}

/// Returns how many of `tokens` can be reused from a state that was saved for the `saved` tokens.
fn usable(cache: &Cache, saved: &[LlamaToken], tokens: &[LlamaToken]) -> usize {
    let length = common_start(saved, tokens);
    if cache.saves_every_start() || length == saved.len() { length } else { 0 }
}
