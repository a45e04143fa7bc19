//! Detects a file's container (codec, archive or Parquet) and opens its reader. Everything else
//! is text, for `formats::text_formats`.

use std::path::Path;
use std::sync::Arc;

use super::context::ReadContext;
use super::decode::PeekedReader;
use super::file_stream::FileStream;
use super::formats::archive::{self, ArchiveStream, Nesting, TarReader, ZipReader};
use super::formats::text_formats;
#[cfg(feature = "parquet")]
use super::formats::{count_list::parquet::open_count_list, parquet};
use super::options::InputFormat;
use super::random_access::RandomAccessFile;
use super::reader::{ChunkStream, FormatReader};
use super::signatures::{detect_unreadable_file, is_parquet, is_zip};
use super::splits::{Split, SplitFormat};
use super::storage::{Reader, Source};
use crate::error::{InputProblem, Result};
use crate::words::Per;

/// Returns the format of a file that can be read by ranges. An invalid file gives `None` or
/// `InvalidParquet`, and fails when it is read.
pub fn probe_format(
    source: &Arc<Source>,
    context: &ReadContext,
) -> Result<Option<SplitFormat>, InputProblem> {
    let start = PeekedReader::new(source.open(0..text_formats::get_probe_length(context))?)?;
    if is_parquet(&start) && *context.format == InputFormat::Counts {
        return Ok(Some(SplitFormat::ParquetCounts));
    }
    if is_parquet(&start) {
        let file = RandomAccessFile::from_source(source.clone(), context.get_meter());
        let is_divisible = context.unit != Some(Per::File);
        return match parquet::read_layout(&source.path, &file, context) {
            Ok(layout) => Ok(Some(SplitFormat::Parquet { layout, is_divisible })),
            Err(problem @ (InputProblem::Unreadable(_) | InputProblem::Changed)) => Err(problem),
            Err(_) => Ok(Some(SplitFormat::InvalidParquet)),
        };
    }
    if is_zip(&start) {
        return Ok(Some(SplitFormat::Zip));
    }
    if start.detect_codec(&source.path).is_some()
        || archive::is_tar(&start.head)
        || detect_unreadable_file(&source.path, &start).is_some()
    {
        return Ok(None);
    }
    Ok(text_formats::probe_layout(source, start, context)?.map(SplitFormat::Text))
}

/// Opens `split`, or `supplied` instead of its source. Up to `thread_count` threads decompress it.
pub fn open_split<'a>(
    split: &Split,
    supplied: Option<Reader<'a>>,
    thread_count: usize,
    context: &'a ReadContext,
) -> Result<Box<dyn ChunkStream + 'a>> {
    let path: Arc<Path> = split.source.path.as_path().into();
    let get_file = || RandomAccessFile::from_source(split.source.clone(), context.get_meter());
    let opened = match &split.format {
        Some(SplitFormat::Text(layout)) => {
            text_formats::open_range(&split.source, &split.range, layout, context)
        }
        Some(SplitFormat::Parquet { layout, .. }) => {
            parquet::open_row_groups(get_file(), layout.clone(), context)
        }
        Some(SplitFormat::InvalidParquet | SplitFormat::ParquetCounts) => {
            open_parquet(&path, get_file(), context)
        }
        Some(SplitFormat::Zip) => return open_zip(path, get_file(), Nesting::default(), context),
        None => {
            let stored = supplied.map_or_else(|| split.source.open(0..u64::MAX), Ok);
            let stored = stored.map_err(|error| InputProblem::from(error).at(&*path))?;
            let stored = context.get_meter().wrap_reader(stored);
            return open_stream(path, stored, Nesting::default(), thread_count, context);
        }
    };
    FileStream::open(path, opened, context)
}

fn open_member<'a>(
    path: Arc<Path>,
    stored: Reader<'a>,
    nesting: Nesting,
    context: &'a ReadContext<'a>,
) -> Result<Box<dyn ChunkStream + 'a>> {
    open_stream(path, stored, nesting, 1, context)
}

/// Opens a file or an archive member that is read sequentially from its start.
fn open_stream<'a>(
    path: Arc<Path>,
    stored: Reader<'a>,
    nesting: Nesting,
    thread_count: usize,
    context: &'a ReadContext,
) -> Result<Box<dyn ChunkStream + 'a>> {
    let add_path = |problem: InputProblem| problem.at(&*path);
    let stored = PeekedReader::new(stored).map_err(|error| add_path(error.into()))?;
    let content = stored.decompress(&path, thread_count).map_err(add_path)?;
    let copy_content = |content: PeekedReader| {
        RandomAccessFile::from_stream(content.into_reader(), context.scratch)
            .map_err(|error| add_path(error.into()))
    };
    let opened = if archive::is_tar(&content.head) {
        let reader = Box::new(TarReader::new(content.into_reader()));
        return ArchiveStream::open(path, reader, nesting, open_member, context);
    } else if is_zip(&content) {
        let file = copy_content(content)?;
        return open_zip(path, file, nesting, context);
    } else if let Some(problem) = detect_unreadable_file(&path, &content) {
        Err(InputProblem::Source(problem))
    } else if !is_parquet(&content) {
        text_formats::open_file(&path, content, context)
    } else if context.format.column_names().is_empty() && *context.format != InputFormat::Counts {
        Err(InputProblem::NeedsColumn)
    } else {
        open_parquet(&path, copy_content(content)?, context)
    };
    FileStream::open(path, opened, context)
}

fn open_zip<'a>(
    path: Arc<Path>,
    file: RandomAccessFile,
    nesting: Nesting,
    context: &'a ReadContext,
) -> Result<Box<dyn ChunkStream + 'a>> {
    match ZipReader::open(&path, &file) {
        Ok(reader) => ArchiveStream::open(path, Box::new(reader), nesting, open_member, context),
        Err(problem) => FileStream::open(path, Err(problem), context),
    }
}

fn open_parquet<'a>(
    path: &Path,
    file: RandomAccessFile,
    context: &'a ReadContext,
) -> Result<Box<dyn FormatReader + 'a>, InputProblem> {
    #[cfg(feature = "parquet")]
    if *context.format == InputFormat::Counts {
        return open_count_list(path, file, context);
    }
    let layout = parquet::read_layout(path, &file, context)?;
    parquet::open_row_groups(file, layout, context)
}

#[cfg(not(feature = "parquet"))]
mod parquet {
    use super::{FormatReader, InputFormat, InputProblem, Path, RandomAccessFile, ReadContext};
    use crate::input::parquet_layout::ParquetLayout;

    const UNSUPPORTED: InputProblem =
        InputProblem::Unsupported("Parquet needs a build with the `parquet` feature");

    pub fn read_layout(
        _: &Path,
        _: &RandomAccessFile,
        context: &ReadContext,
    ) -> Result<ParquetLayout, InputProblem> {
        let has_columns =
            !context.format.column_names().is_empty() || *context.format == InputFormat::Counts;
        Err(if has_columns { UNSUPPORTED } else { InputProblem::NeedsColumn })
    }

    pub fn open_row_groups(
        _: RandomAccessFile,
        _: ParquetLayout,
        _: &ReadContext,
    ) -> Result<Box<dyn FormatReader>, InputProblem> {
        Err(UNSUPPORTED)
    }
}
