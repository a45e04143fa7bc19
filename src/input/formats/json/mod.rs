//! JSON records: one per line, indented, concatenated, or the items of one large array.
//!
//! `reader` only finds where records end, so that any thread can then parse them with `records`.

mod brackets;
mod fast_path;
mod fields;
mod group;
mod path;
pub mod reader;
mod record_array;
pub mod records;
mod scanner;
