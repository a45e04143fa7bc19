//! Tests of the built program against real servers. `scripts/test` provides them, and with `--all`
//! also runs the suites that are marked as ignored here.

mod support;

#[macro_use]
mod conformance;

mod bigtable;
mod changes;
mod cli;
mod clients;
mod cluster;
mod compression;
mod credentials;
mod faults;
mod formats;
mod hbase;
mod inputs;
mod install;
mod lease;
mod lists;
mod memory;
mod output;
mod parquet;
mod parquet_counts;
mod preflight;
mod recipes;
mod remote;
mod schedules;
mod stats;
mod words;
