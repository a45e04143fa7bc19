//! Shuffle keys that route each key range to the reducer with the same index.

pub const MAX_KEY_RANGES: usize = 1000;

/// The multiplier of Java's string hash. A key's last letters add to the hash as digits in this base.
const HASH_BASE: usize = 31;
const ZERO_DIGIT: u8 = b'A';

/// Returns `range_index`, a dot, and three letters chosen so that Hadoop's partitioner assigns the
/// key to reducer `range_index`.
pub fn build_shuffle_key(range_index: usize, range_count: usize) -> String {
    let format_key = |suffix: usize| {
        let digits =
            [suffix / (HASH_BASE * HASH_BASE), suffix / HASH_BASE % HASH_BASE, suffix % HASH_BASE];
        let letters = digits.map(|digit| char::from(ZERO_DIGIT + digit as u8));
        format!("{range_index}.{}", String::from_iter(letters))
    };
    let base_reducer = compute_reducer_index(&format_key(0), range_count);
    format_key((range_index + range_count - base_reducer) % range_count)
}

/// Reproduces Hadoop's `HashPartitioner` for a `Text` key.
fn compute_reducer_index(key: &str, reducer_count: usize) -> usize {
    let mut hash = 1u32;
    for byte in key.bytes() {
        hash = hash.wrapping_mul(HASH_BASE as u32).wrapping_add(byte.into());
    }
    (hash & i32::MAX as u32) as usize % reducer_count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_range_maps_to_its_reducer_for_every_range_count() {
        for range_count in 1..=MAX_KEY_RANGES {
            for range_index in 0..range_count {
                let key = build_shuffle_key(range_index, range_count);
                let reducer_index = compute_reducer_index(&key, range_count);
                assert_eq!(reducer_index, range_index, "{key} of {range_count}");
                assert!(key.bytes().all(|byte| byte.is_ascii_graphic()));
            }
        }
    }
}
