//! Chosen moments and costs, which random sequences reach too seldom or cannot judge.

mod costs;
mod groups;
mod in_doubt;
mod leases;
mod reads;
mod sending;
mod spy_store;
mod writes;

use std::time::Duration;

use serde_json::json;

use super::commands::{
    MAINTENANCE, RESOURCES, collect_words, execute_command, export_words, make_counts, open_table,
};
use super::oracle::WordMap;
use crate::counts::Count;
use crate::error::Result;
use crate::operation::{BatchSelection, Mode, Operation};
use crate::store::memory::MemoryStore;
use crate::store::{CellMutation, Schema, Store, Timestamp};
use crate::table::lease::swap_manifest;
use crate::table::manifest::Manifest;
use crate::table::schema::{CONTROL_KEY, MANIFEST_COLUMN};
use crate::table::{WriteOptions, WriteReport};

const SECOND: Duration = Duration::from_secs(1);

/// A timestamp that no transaction reaches.
const FUTURE: Timestamp = 1 << 50;

async fn create_empty_table(has_tombstones: bool) -> MemoryStore {
    let memory = MemoryStore::new(has_tombstones);
    memory.create(Schema::NoTable, &[]).await.unwrap();
    memory
}

/// The words of `text`, each with that count and without documents.
fn make_words(count: u64, text: &str) -> WordMap {
    text.split_whitespace().map(|word| (word.into(), count.into())).collect()
}

fn with_one_document(words: WordMap) -> WordMap {
    words.into_iter().map(|(word, count)| (word, Count { documents: 1, ..count })).collect()
}

fn make_numbered_words(numbers: impl Iterator<Item = usize>) -> WordMap {
    numbers.map(|number| (format!("w{number:04}"), 1.into())).collect()
}

fn add_mode(name: &str) -> Mode {
    Mode::Add(name.into())
}

async fn write_words(
    store: &(impl Store + Clone + 'static),
    mode: Mode,
    words: &WordMap,
) -> Result<WriteReport> {
    let counts = make_counts(words)?;
    open_table(store.clone()).write(&counts, &WriteOptions { mode, ..Default::default() }).await
}

/// Sets or removes a cell, as another program or a delayed request would.
fn put_cell(
    memory: &MemoryStore,
    key: &str,
    column: &[u8],
    value: Option<&[u8]>,
    timestamp: Timestamp,
) {
    memory.apply(
        &CellMutation { key: key.as_bytes(), column, value, replaces: Some(timestamp) },
        timestamp,
    );
}

fn read_manifest(memory: &MemoryStore) -> Manifest {
    Manifest::decode(read_manifest_value(memory).as_deref()).unwrap()
}

fn read_manifest_value(memory: &MemoryStore) -> Option<Vec<u8>> {
    let row = memory.rows().into_iter().find(|row| row.key == CONTROL_KEY)?;
    Some(row.cell(MANIFEST_COLUMN)?.value.clone())
}

/// Edits the stored JSON, as the fields are private.
async fn edit_manifest(memory: &MemoryStore, edit: impl FnOnce(&mut serde_json::Value)) {
    let mut json = serde_json::to_value(read_manifest(memory)).unwrap();
    edit(&mut json);
    let edited: Manifest = serde_json::from_value(json).unwrap();
    let client = open_table(memory.clone()).client;
    let before = read_manifest_value(memory);
    swap_manifest(&client, before.as_deref(), edited.encode().as_deref()).await.unwrap();
}
