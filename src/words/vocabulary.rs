//! The normalized entries of a list, which are the only keys that are counted.

use foldhash::HashSet;

use crate::error::{Error, Result, quote};

pub const MAX_NGRAM_SIZE: usize = 32;

pub struct Vocabulary {
    keys: HashSet<Box<[u8]>>,
    /// The numbers of words that entries have, in ascending order.
    pub sizes: Vec<usize>,
    /// Entries of which the word options leave no word.
    pub unused_count: u64,
}

impl Vocabulary {
    /// `append_words` appends each word of an entry to a key, followed by a space.
    pub fn new<'a>(
        entries: impl Iterator<Item = &'a str> + Clone,
        append_words: impl Fn(&str, &mut Vec<u8>),
    ) -> Result<Self> {
        let mut keys = HashSet::default();
        keys.reserve(entries.clone().count());
        let mut has_size = [false; MAX_NGRAM_SIZE + 1];
        let mut unused_count = 0;
        let mut key = Vec::new();
        for entry in entries {
            key.clear();
            append_words(entry, &mut key);
            let size = key.iter().filter(|&&byte| byte == b' ').count();
            if size > MAX_NGRAM_SIZE {
                let entry = quote(entry.as_bytes());
                let problem = format!(
                    "has an entry of {size} words, over the limit of {MAX_NGRAM_SIZE}: {entry}; \
                     shorten it, or list its n-grams"
                );
                return Err(Error::setting("vocabulary", problem));
            }
            if key.pop().is_none() {
                unused_count += 1;
                continue;
            }
            has_size[size] = true;
            keys.insert(key[..].into());
        }
        if keys.is_empty() {
            let problem = "has no entry with a word that the other word options keep";
            return Err(Error::setting("vocabulary", problem));
        }
        let sizes = (1..=MAX_NGRAM_SIZE).filter(|&size| has_size[size]).collect();
        Ok(Self { keys, sizes, unused_count })
    }

    #[inline]
    pub fn contains(&self, key: &[u8]) -> bool {
        self.keys.contains(key)
    }

    /// In no particular order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.keys.iter().map(|key| &**key)
    }
}
