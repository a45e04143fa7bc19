//! Reads a tar or zip archive as if it were its extracted directory.

mod member;
mod selector;
mod tar;
mod zip;

use std::path::Path;
use std::sync::Arc;

use self::member::ArchiveReader;
use self::selector::MemberSelector;
pub use self::tar::{TarReader, is_tar};
pub use self::zip::ZipReader;
use crate::error::{InputProblem, Result};
use crate::input::chunk::Chunk;
use crate::input::context::ReadContext;
use crate::input::reader::ChunkStream;
use crate::input::storage::Reader;

const MAX_NESTING_DEPTH: usize = 4;

/// The state that the enclosing archives pass to a member.
#[derive(Clone, Copy, Default)]
pub struct Nesting {
    depth: usize,
    /// An enclosing archive matches an include glob, so all of its members are included.
    is_included: bool,
}

/// Opens the content of a member, which may be compressed or be another archive.
pub type MemberOpener<'a> =
    fn(Arc<Path>, Reader<'a>, Nesting, &'a ReadContext<'a>) -> Result<Box<dyn ChunkStream + 'a>>;

/// The chunks of all selected members of one archive.
pub struct ArchiveStream<'a> {
    path: Arc<Path>,
    reader: Box<dyn ArchiveReader<'a> + 'a>,
    selector: MemberSelector<'a>,
    current_member: Option<Box<dyn ChunkStream + 'a>>,
    nesting: Nesting,
    open_member: MemberOpener<'a>,
    context: &'a ReadContext<'a>,
}

impl<'a> ArchiveStream<'a> {
    pub fn open(
        path: Arc<Path>,
        reader: Box<dyn ArchiveReader<'a> + 'a>,
        outer_nesting: Nesting,
        open_member: MemberOpener<'a>,
        context: &'a ReadContext,
    ) -> Result<Box<dyn ChunkStream + 'a>> {
        if outer_nesting.depth == MAX_NESTING_DEPTH {
            let problem = InputProblem::Unsupported("archives are nested more than four deep");
            return Err(problem.at(&*path));
        }
        let is_included = outer_nesting.is_included || context.filter.includes_all_of(&path);
        Ok(Box::new(Self {
            selector: MemberSelector::new(path.clone(), is_included, context),
            path,
            reader,
            current_member: None,
            nesting: Nesting { depth: outer_nesting.depth + 1, is_included },
            open_member,
            context,
        }))
    }
}

impl ChunkStream for ArchiveStream<'_> {
    fn fill_chunk(&mut self, chunk: &mut Chunk) -> Result<bool> {
        if let Some(stream) = &mut self.current_member {
            if !stream.fill_chunk(chunk)? {
                self.current_member = None;
            }
            return Ok(true);
        }
        let next = self.reader.next_member().map_err(|problem| problem.at(&*self.path))?;
        let Some(member) = next else {
            return self.selector.finish().map(|()| false);
        };
        if self.selector.select_member(&member)? {
            let path: Arc<Path> = self.path.join(member.name).into();
            let content = self.reader.open_member().map_err(|problem| problem.at(&*path))?;
            let stream = (self.open_member)(path, content, self.nesting, self.context)?;
            self.current_member = Some(stream);
        }
        Ok(true)
    }
}
