//! Converts the errors and panics of the `parquet` crate.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use parquet::errors::ParquetError;

use crate::error::{Error, InputProblem};

const UNDECODABLE_PAGE: &str = "a page cannot be decoded";

thread_local! {
    /// The file whose page this thread is decoding.
    static CURRENT_PATH: RefCell<Option<Arc<Path>>> = const { RefCell::new(None) };
}

/// Runs `decode`, which panics on some corrupt pages. Its reader must not be used after an error.
pub fn catch_decoder_panic<T>(
    path: &Arc<Path>,
    decode: impl FnOnce() -> Result<T, ParquetError>,
) -> Result<T, InputProblem> {
    CURRENT_PATH.set(Some(path.clone()));
    let result = catch_unwind(AssertUnwindSafe(decode));
    CURRENT_PATH.set(None);
    result.map_err(|_| create_damage_error(UNDECODABLE_PAGE))?.map_err(convert_error)
}

/// For the panic hook of a program that cannot unwind: returns the error to report if a corrupt
/// page caused the panic.
pub fn get_error_for_panic() -> Option<Error> {
    CURRENT_PATH.take().map(|path| create_damage_error(UNDECODABLE_PAGE).at(&*path))
}

pub fn convert_error(error: ParquetError) -> InputProblem {
    match error {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(cause) => InputProblem::while_reading("Parquet", *cause),
            Err(cause) => create_damage_error(cause),
        },
        error => create_damage_error(error),
    }
}

pub fn create_damage_error(cause: impl fmt::Display) -> InputProblem {
    InputProblem::damaged("Parquet", cause)
}
