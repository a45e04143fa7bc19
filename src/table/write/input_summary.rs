//! One pass over the counts, for what must be known before a table is read.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::counts::{Count, Counts, CountsBuilder, Totals};
use crate::error::Result;
use crate::key_range::truncate_to_boundary;
use crate::table::schema::{MAX_KEY_BYTES, prepend_row_key};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InputSummary {
    pub totals: Totals,
    pub max_count: u64,
    /// As much of the word with `max_count` as a message shows.
    pub most_frequent_word: String,
    /// A sum of one hash a word, so that it does not depend on how the work was partitioned.
    digest: u128,
}

impl InputSummary {
    /// Also returns `counts` with a copy of each long word after its row key, which sorts them in
    /// the order of the table's rows.
    pub fn compute(counts: &Counts, with_digest: bool) -> Result<(Self, Counts)> {
        let long_words = CountsBuilder::sharing_budget(counts);
        let parts = counts.map_ranges(|range| {
            let mut summary = Self::default();
            let mut long_word_writer = long_words.create_part_writer();
            counts.for_each_in(range, |word, count| {
                summary.record_word(&word, count.occurrences);
                if with_digest {
                    summary.digest = summary.digest.wrapping_add(hash_entry(&word, count));
                }
                if word.len() > MAX_KEY_BYTES {
                    long_word_writer.push(&prepend_row_key(&word), count)?;
                }
                Ok(())
            })?;
            long_word_writer.finish()?;
            Ok(summary)
        })?;
        let mut summary = Self::default();
        for part in parts {
            summary.merge(part);
        }
        let mut in_key_order = counts.clone();
        in_key_order.include(long_words.finish(counts.provenance().clone())?);
        Ok((summary, in_key_order))
    }

    pub fn format_digest(&self) -> String {
        format!("{:032x}", self.digest)
    }

    pub fn merge(&mut self, other: Self) {
        self.totals = [self.totals, other.totals].into_iter().sum();
        self.digest = self.digest.wrapping_add(other.digest);
        if other.max_count > self.max_count {
            self.max_count = other.max_count;
            self.most_frequent_word = other.most_frequent_word;
        }
    }

    fn record_word(&mut self, word: &[u8], occurrences: u64) {
        self.totals.add(occurrences);
        if occurrences > self.max_count {
            self.max_count = occurrences;
            self.most_frequent_word = String::from_utf8_lossy(truncate_to_boundary(word)).into();
        }
    }
}

fn hash_entry(word: &[u8], count: Count) -> u128 {
    let mut hasher = Sha256::new().chain_update(count.occurrences.to_be_bytes());
    if count.documents > 0 {
        hasher.update(count.documents.to_be_bytes());
    }
    let hash: [u8; 32] = hasher.chain_update(word).finalize().into();
    u128::from_be_bytes(std::array::from_fn(|index| hash[index]))
}
