//! Counts words exactly and in parallel, and stores the counts in Bigtable, in HBase or as text.
//!
//! A [`Counter`] turns files or a reader into sorted [`Counts`]. Those can be
//! [written as lines](Counts::write), put in an [`OutputFolder`] or stored in a [`Table`].
//! Nothing here prints; a [`Progress`] lets another thread watch or cancel.
//!
//! ```
//! use wordcount_bigtable::{CountOptions, Counter, LineFormat};
//!
//! let counts = Counter::new(CountOptions::default())?.count_reader(&b"to be or not to be"[..])?;
//! let mut lines = Vec::new();
//! counts.write(&mut lines, LineFormat::Tsv)?;
//! assert_eq!(lines, b"be\t2\nnot\t1\nor\t1\nto\t2\n");
//! # Ok::<(), wordcount_bigtable::Error>(())
//! ```
//!
//! With `BIGTABLE_EMULATOR_HOST` set, or an instance in `~/.cbtrc`, this writes a table:
//!
#![cfg_attr(feature = "bigtable", doc = "```no_run")]
#![cfg_attr(not(feature = "bigtable"), doc = "```ignore")]
#![doc = include_str!("../docs/examples/table.rs")]
//! ```

// Code for stores, clusters and URLs is unused without their features. The full build finds dead code.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "cluster")]
mod cluster;
mod counter;
mod counts;
mod error;
mod escape;
mod file_metadata;
mod group;
mod input;
mod key_range;
#[cfg(feature = "_network")]
mod net;
#[cfg(feature = "_table")]
mod operation;
mod output;
mod parallel;
mod progress;
mod scratch;
#[cfg(feature = "_table")]
mod store;
#[cfg(feature = "_table")]
mod table;
mod words;

#[cfg(feature = "cluster")]
#[doc(hidden)]
pub use cluster::run_task;
#[cfg(feature = "cluster")]
pub use cluster::{ClusterJob, ClusterOptions, Engine};
pub use counter::{CountOptions, Counter};
pub use counts::{Count, Counts, Cursor, Provenance, Resources, Top, Totals};
pub use error::input::{Examples, InputProblem, RecordPosition, RecordProblem};
pub use error::source::{LakehouseFormat, SourceProblem};
#[cfg(feature = "_table")]
pub use error::{Conflict, Mismatch, Refusal, Unfinished};
pub use error::{Error, OutputDirectoryProblem, Result, ServerProblem};
#[doc(hidden)]
pub use escape::{escape_controls, escape_controls_in_json, escape_path};
#[cfg(feature = "parquet")]
#[doc(hidden)]
pub use input::get_error_for_panic;
pub use input::{
    FileVersion, FormatOptions, InputFormat, InputStats, Inputs, Quoting, read_stop_words,
    read_vocabulary,
};
#[doc(hidden)]
pub use input::{is_url, read_lines, stream_lines};
#[cfg(feature = "_table")]
pub use operation::{BatchSelection, Mode, Operation};
#[cfg(feature = "parquet")]
pub use output::BatchParquetWriter;
pub use output::{LineFormat, Order, OutputFolder, OutputFormat};
pub use progress::{Phase, Progress};
#[cfg(feature = "bigtable")]
pub use store::bigtable::BigtableOptions;
#[cfg(feature = "hbase")]
pub use store::hbase::HBaseOptions;
#[cfg(feature = "_table")]
pub use table::{
    Batch, BatchCount, BatchCounts, CorpusTotals, CountType, GroupReport, InDoubtWrite,
    MaintenanceOptions, MaintenanceReport, NewFiles, NotAdded, Reader, RestoreOptions, RowChanges,
    Server, Table, TableInfo, TableOptions, WordEntry, WriteOptions, WriteReport,
};
pub use words::{Per, Tokenizer, WordLists, WordOptions};
