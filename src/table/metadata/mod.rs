//! The metadata rows beside the manifest: batch records, file records, and immutable lists.

pub mod batch_name;
pub mod blob;
pub mod catalog;
pub mod files;
pub mod key_list;
pub mod word_lists;
