//! Adapts a `FormatReader` to a `ChunkStream`, and applies the policy for files that can be skipped.

use std::path::Path;
use std::sync::Arc;

use super::chunk::Chunk;
use super::context::ReadContext;
use super::options::InputFormat;
use super::partition::find_partition;
use super::reader::{ChunkStream, FormatReader};
use super::record_batch::append_group;
use crate::error::{InputProblem, Result};
use crate::words::Per;

/// The chunks of one file, archive member or split.
pub struct FileStream<'a> {
    path: Arc<Path>,
    partition_group: Option<Arc<str>>,
    /// `None` if the file is skipped.
    reader: Option<Box<dyn FormatReader + 'a>>,
    context: &'a ReadContext<'a>,
}

impl<'a> FileStream<'a> {
    /// Wraps the result of opening `path`. The stream is empty if the file is not text, or if it
    /// lacks the selected column or field and `ignore_errors` is set.
    pub fn open(
        path: Arc<Path>,
        opened: Result<Box<dyn FormatReader + 'a>, InputProblem>,
        context: &'a ReadContext,
    ) -> Result<Box<dyn ChunkStream + 'a>> {
        let mut partition_group = None;
        let opened = opened.and_then(|reader| {
            partition_group = get_partition_group(&path, context)?;
            Ok(reader)
        });
        let reader = match opened {
            Ok(reader) => Some(reader),
            Err(problem) if problem.is_not_text() => {
                context.record_non_text_file(&path, problem);
                None
            }
            Err(problem) => {
                context.skip_file_or_fail(&path, problem)?;
                None
            }
        };
        Ok(Box::new(Self { path, partition_group, reader, context }))
    }
}

/// Returns `None` if there are no groups, or if the reader gives each record's group.
fn get_partition_group(
    path: &Path,
    context: &ReadContext,
) -> Result<Option<Arc<str>>, InputProblem> {
    let Some(name) = context.group_by else { return Ok(None) };
    match find_partition(path, name) {
        Some(partition) => {
            let mut group = String::new();
            append_group(&mut group, partition.value.as_deref(), context.decoding.lossy)
                .map_err(InputProblem::BadPartition)?;
            Ok(Some(group.into()))
        }
        None if *context.format == InputFormat::Text => {
            Err(InputProblem::NoSuchGroup { name: name.into(), names: Vec::new() })
        }
        None if context.unit == Some(Per::File) => {
            Err(InputProblem::GroupWithinFile { name: name.into() })
        }
        None => Ok(None),
    }
}

impl ChunkStream for FileStream<'_> {
    fn fill_chunk(&mut self, chunk: &mut Chunk) -> Result<bool> {
        let Some(reader) = &mut self.reader else { return Ok(false) };
        if self.context.is_failing() {
            return Ok(false);
        }
        chunk.path = self.path.clone();
        chunk.partition_group = self.partition_group.clone();
        let has_more = match reader.fill_chunk(chunk) {
            Ok(true) => true,
            Ok(false) => {
                self.context.record_completed_file();
                false
            }
            Err(problem) => {
                self.context.skip_file_or_fail(&self.path, problem)?;
                false
            }
        };
        if self.context.unit == Some(Per::File) {
            chunk.continues = has_more;
        }
        Ok(has_more)
    }
}
