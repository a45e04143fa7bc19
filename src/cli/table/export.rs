//! `top` and `export`.

use std::fs::File;
use std::io::{BufWriter, Write};

use wordcount_bigtable::{
    BatchCount, BatchCounts, BatchParquetWriter, Error, Inputs, OutputFormat, Provenance, Result,
};

use super::batch_counts;
use super::session::TableSession;
use crate::cli::args::{ExportArgs, TopArgs};
use crate::cli::destination::Destination;
use crate::cli::exit::CommandOutcome;
use crate::cli::print;

/// More words than this are ranked within `--memory`, after an export.
const MAX_WORDS_IN_HEAP: usize = 50_000;

pub fn execute_top(args: &TopArgs) -> Result<CommandOutcome> {
    let mut session = TableSession::open(&args.table)?;
    let reader =
        session.make_reader(&args.batches).of_ngrams(args.keys.ngrams).with_word_lists(false);
    let (prefix, format) = (args.keys.prefix(), args.format.format);
    if args.n > MAX_WORDS_IN_HEAP {
        let resources = args.table.running.resources();
        let counts = session.wait_for(async |_| reader.read(prefix, &resources).await)?;
        print::print_top(&counts, args.n, format)?;
        return Ok(CommandOutcome::Success);
    }
    let entries = session.wait_for(async |_| reader.top(args.n, prefix).await)?;
    let has_documents = entries.iter().any(|entry| entry.has_documents);
    let counts: Vec<_> =
        entries.into_iter().map(|it| (it.word, it.count.unwrap_or_default())).collect();
    print::print_ranked(&counts, has_documents, format)?;
    Ok(CommandOutcome::Success)
}

pub fn execute_export(args: &ExportArgs) -> Result<CommandOutcome> {
    let mut session = TableSession::open(&args.table)?;
    let destination =
        Destination::new(&args.output, args.replace, &Inputs::default(), &session.status.progress)?;
    let reader = session
        .make_reader(&args.batches)
        .of_ngrams(args.keys.ngrams)
        .with_word_lists(destination.format == OutputFormat::Parquet);
    let prefix = args.keys.prefix();
    let resources = args.table.running.resources();
    if args.by_batch {
        let (provenance, words) =
            session.wait_for(async |_| reader.read_by_batch(prefix, &resources).await)?;
        let mut words = words.peekable();
        destination.write_with(words.peek().is_none(), |file| {
            write_by_batch(file, destination.format, provenance, words)
        })?;
    } else {
        let counts = session.wait_for(async |_| reader.read(prefix, &resources).await)?;
        destination.write_counts(&counts, args.sort.order(), None)?;
    }
    Ok(CommandOutcome::Success)
}

fn write_by_batch(
    file: &mut File,
    format: OutputFormat,
    provenance: Provenance,
    words: impl Iterator<Item = Result<BatchCounts>>,
) -> Result<()> {
    match format {
        OutputFormat::Lines(format) => {
            let mut output = BufWriter::new(file);
            for word_counts in words {
                batch_counts::write_lines(&mut output, &word_counts?, format)?;
            }
            output.flush().map_err(Error::Output)
        }
        OutputFormat::Parquet => {
            let mut writer = BatchParquetWriter::new(file, provenance)?;
            for word_counts in words {
                let BatchCounts { total, counts, .. } = word_counts?;
                for BatchCount { batch, count, .. } in counts {
                    writer.push(&total.word, batch.as_deref(), count)?;
                }
            }
            writer.finish()
        }
    }
}
