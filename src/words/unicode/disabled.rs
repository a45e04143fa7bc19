//! Replaces this module in a build without the `unicode` feature.

use std::borrow::Cow;

use crate::error::{Error, Result};

#[derive(Clone)]
pub enum Segmenter {}

impl Segmenter {
    pub fn new() -> Result<Self> {
        Err(Error::setting("unicode", "needs a build with the `unicode` feature"))
    }

    pub fn for_each_word<E>(&self, _: &str, _: impl FnMut(&str) -> Result<(), E>) -> Result<(), E> {
        match *self {}
    }

    pub fn segment_keeping_variants(&self, _: &str) -> Option<Vec<String>> {
        match *self {}
    }

    pub fn normalize<'a>(&self, _: &'a str) -> Cow<'a, str> {
        match *self {}
    }

    pub fn find_boundaries(&self, _: &[u8]) -> std::iter::Empty<usize> {
        match *self {}
    }
}
