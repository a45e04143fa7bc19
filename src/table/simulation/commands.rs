//! Executes commands and reads on a table whose store is given.

use std::io::{Cursor, Read, Seek};
use std::sync::Arc;

use super::oracle::{Command, WordMap, sum_words};
use crate::counts::{Counts, CountsBuilder, Provenance, Resources};
use crate::error::Result;
use crate::input::FileVersion;
use crate::net::retry::RetryPolicy;
use crate::operation::Mode;
use crate::progress::Progress;
use crate::store::Store;
use crate::table::client::Client;
use crate::table::write::Maintenance;
use crate::table::{
    MaintenanceOptions, RestoreOptions, Server, Table, TableOptions, WordEntry, WriteOptions,
};

pub const RESOURCES: Resources =
    Resources { threads: Some(1), memory: Some(64 << 20), temp_dir: None };
pub const MAINTENANCE: &MaintenanceOptions =
    &MaintenanceOptions { dry_run: false, resources: RESOURCES };

pub fn open_table(store: impl Store + 'static) -> Table {
    let options = TableOptions::on(Server::Bigtable(Default::default()), "words");
    let retry = RetryPolicy::new(options.timeout, &Progress::default());
    Table { client: Client::new(Arc::new(store), retry), options }
}

pub async fn execute_command(table: Table, command: Command) -> Result<()> {
    match command {
        Command::Write { mode, words, count_type } => {
            let options = WriteOptions { mode, count_type, ..WriteOptions::default() };
            table.write(&make_counts(&words)?, &options).await.map(drop)
        }
        Command::Remove(batches) => table.remove(&batches, MAINTENANCE).await.map(drop),
        Command::Fold(batches) => table.fold(&batches, MAINTENANCE).await.map(drop),
        Command::AddNewFiles { name, files } => {
            let versions = files.keys().map(|path| make_file_version(path)).collect();
            let (_, new_files) = table.writer().find_new_files(versions, MAINTENANCE).await?;
            let words = sum_words(new_files.files.iter().map(|file| &files[&file.path]));
            let options = WriteOptions {
                mode: Mode::Add(name),
                new_files: Some(new_files),
                ..WriteOptions::default()
            };
            table.write(&make_counts(&words)?, &options).await.map(drop)
        }
        Command::RollBack => table
            .writer()
            .run_maintenance(Maintenance::RollBackNewFiles, MAINTENANCE)
            .await
            .map(drop),
        Command::Restore(backup) => {
            let options = RestoreOptions { replace: true, dry_run: false, resources: RESOURCES };
            table.restore(Cursor::new(backup.bytes.clone()), "dump", &options).await.map(drop)
        }
    }
}

pub fn make_file_version(path: &str) -> FileVersion {
    FileVersion { path: path.into(), size: 1, version: "1".into() }
}

/// If `words` have documents, there are 3 of them.
pub fn make_counts(words: &WordMap) -> Result<Counts> {
    let has_documents = words.values().any(|count| count.documents > 0);
    let builder = CountsBuilder::new(&RESOURCES, has_documents)?;
    let mut part = builder.create_part_writer();
    words.iter().try_for_each(|(word, count)| part.push(word.as_bytes(), *count))?;
    part.finish()?;
    builder.finish(Provenance { documents: has_documents.then_some(3), ..Provenance::default() })
}

pub async fn get_words(table: &Table, vocabulary: &[String]) -> Result<WordMap> {
    table.reader().get(vocabulary).await.map(collect_words)
}

pub async fn export_words(table: &Table) -> Result<WordMap> {
    table.read("", &RESOURCES).await?.iter().collect()
}

pub async fn dump_table(table: &Table) -> Result<Vec<u8>> {
    let mut file = tempfile::tempfile().unwrap();
    table.dump(file.try_clone().unwrap(), &RESOURCES).await?;
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    Ok(bytes)
}

pub fn collect_words(entries: Vec<WordEntry>) -> WordMap {
    entries.into_iter().filter_map(|entry| Some((entry.word, entry.count?))).collect()
}
