//! Why an output directory is left unchanged.

/// Why a result cannot be written to a directory.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OutputDirectoryProblem {
    /// The path is a file, or a directory that is not empty.
    #[error("already exists")]
    Exists,

    /// The directory contains more than a previous result.
    #[error("contains {name:?}, which is not part of a result")]
    HoldsOther {
        /// The name of one such entry.
        name: String,
    },

    /// The previous result is among the inputs.
    #[error("is also an input")]
    IsInput,

    /// A previous result would be replaced by an empty one.
    #[error("would be emptied, as the input has no words")]
    WouldBeEmptied,

    /// Another process is writing there.
    #[error("is being written by another process")]
    Busy,
}
