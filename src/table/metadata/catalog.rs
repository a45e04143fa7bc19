//! The batches' records. Each has a row, so that looking up one name costs one read.

use std::collections::BTreeMap;

use regex::Regex;

use crate::error::{Error, Refusal, Result};
use crate::input::glob;
use crate::store::KeySet;
use crate::table::client::Client;
use crate::table::manifest::{Batch, BatchState, Manifest};
use crate::table::schema::{RECORD_COLUMN, make_metadata_key, make_metadata_range};

/// Folded batches have their own prefix, so that the others can be listed without reading them.
fn make_record_path(name: &str, is_folded: bool) -> String {
    format!("{}/{name}", if is_folded { "folded" } else { "batch" })
}

pub fn make_record_key(name: &str, is_folded: bool) -> Vec<u8> {
    make_metadata_key(&make_record_path(name, is_folded))
}

/// The keys of the folded or the unfolded records whose names start with `prefix`.
pub fn select_records(prefix: &str, is_folded: bool) -> KeySet {
    KeySet::Range(make_metadata_range(&make_record_path(prefix, is_folded)))
}

/// The batches as of one manifest.
#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    pub client: &'a Client,
    pub manifest: &'a Manifest,
}

impl Catalog<'_> {
    pub async fn find_batch(&self, name: &str) -> Result<Option<Batch>> {
        let keys = KeySet::Listed(vec![make_record_key(name, false), make_record_key(name, true)]);
        Ok(self.read_records(keys, |batch| batch.name == name).await?.pop())
    }

    /// The folded or the unfolded batches whose names start with `prefix`, sorted by number.
    pub async fn list_batches(&self, prefix: &str, is_folded: bool) -> Result<Vec<Batch>> {
        let is_selected =
            |batch: &Batch| batch.folded == is_folded && batch.name.starts_with(prefix);
        self.read_records(select_records(prefix, is_folded), is_selected).await
    }

    pub async fn match_batches(
        &self,
        pattern: &NamePattern,
        is_folded: bool,
    ) -> Result<Vec<Batch>> {
        let mut batches = self.list_batches(&pattern.prefix, is_folded).await?;
        batches.retain(|batch| pattern.is_match(&batch.name));
        Ok(batches)
    }

    /// Fails if `pattern` matches a folded batch.
    pub async fn check_none_folded(&self, pattern: &NamePattern) -> Result<()> {
        match self.match_batches(pattern, true).await?.pop() {
            Some(batch) => Err(Refusal::Folded { name: batch.name }.into()),
            None => Ok(()),
        }
    }

    /// The names to show in a message: the unfolded ones, or if there is none, the folded ones.
    pub async fn list_names(&self) -> Result<Vec<String>> {
        let batches = self.list_batches("", self.manifest.unfolded_count() == 0).await?;
        Ok(batches.into_iter().map(|batch| batch.name).collect())
    }

    pub async fn make_no_such_batch_error(&self, name: &str) -> Error {
        match self.list_names().await {
            Ok(batches) => Refusal::NoSuchBatch { name: name.into(), batches }.into(),
            Err(error) => error,
        }
    }

    /// The records at `keys`, overridden by the manifest.
    async fn read_records(
        &self,
        keys: KeySet,
        is_selected: impl Fn(&Batch) -> bool,
    ) -> Result<Vec<Batch>> {
        if !self.manifest.has_batches() {
            return Ok(Vec::new());
        }
        let fenced = self.manifest.get_fenced_timestamps();
        let rows = self.client.scan_column(keys, RECORD_COLUMN).collect().await?;

        // A folded record replaces an unfolded one, and a pending record replaces both.
        let mut by_name = BTreeMap::new();
        let cells = rows.iter().flat_map(|row| &row.cells);
        for cell in cells.filter(|cell| !fenced.contains(&cell.timestamp)) {
            let batch: Batch =
                serde_json::from_slice(&cell.value).map_err(|_| Refusal::UnknownFormat)?;
            by_name.insert(batch.name.clone(), batch);
        }
        for batch in self.manifest.pending_records() {
            by_name.insert(batch.name.clone(), batch.clone());
        }

        let is_current = |batch: &Batch| match self.manifest.get_batch_state(batch) {
            BatchState::Absent | BatchState::Removing => false,
            // The unfolded record is deleted only at the end of the fold.
            BatchState::Folding => batch.folded,
            _ => true,
        };
        let mut batches: Vec<_> =
            by_name.into_values().filter(is_current).filter(is_selected).collect();
        batches.sort_by_key(|batch| batch.number);
        Ok(batches)
    }
}

/// A batch's name, or a glob for several.
pub struct NamePattern {
    /// The prefix of every match.
    prefix: String,
    glob: Regex,
}

impl NamePattern {
    pub fn new(text: &str) -> Result<Self> {
        let prefix = text.split(['*', '?', '[', '{', '\\']).next().unwrap_or(text);
        Ok(Self { prefix: prefix.into(), glob: glob::compile("input", &replace_slashes(text))? })
    }

    pub fn is_match(&self, name: &str) -> bool {
        self.glob.is_match(&replace_slashes(name))
    }
}

/// A name is not a path, so each slash becomes a character that no name has and that `*` matches.
fn replace_slashes(text: &str) -> String {
    text.replace('/', "\u{2215}")
}
