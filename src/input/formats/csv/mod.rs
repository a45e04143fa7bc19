//! CSV and TSV. `detect` chooses one layout for a file, and `parser` rejects any row that
//! contradicts it.

pub mod detect;
mod fast_path;
mod index;
pub mod parser;
pub mod reader;
mod row_start;
