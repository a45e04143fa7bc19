//! `get`: the counts of given words, in total or batch by batch.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use wordcount_bigtable::{Error, Result, stream_lines};

use super::batch_counts;
use super::session::TableSession;
use crate::cli::args::GetArgs;
use crate::cli::exit::CommandOutcome;
use crate::cli::print;

pub fn execute_get(args: &GetArgs) -> Result<CommandOutcome> {
    let words: Box<dyn Iterator<Item = Result<String>> + Send> = match &args.words[..] {
        [only] if only == "-" => Box::new(stream_lines(Path::new("/dev/stdin"))?),
        _ => Box::new(args.words.clone().into_iter().map(Ok)),
    };
    let mut session = TableSession::open(&args.table)?;
    let reader = session.make_reader(&args.batches);
    let (resources, format) = (args.table.running.resources(), args.format.format);
    let mut output = BufWriter::new(print::open_stdout()?);
    let line_format = print::choose_line_format(format);
    let mut are_all_found = true;
    if args.by_batch {
        let uses_chart = format.is_none() && io::stdout().is_terminal();
        for counts in
            session.wait_for(async |_| reader.get_each_by_batch(words, &resources).await)?
        {
            let counts = counts?;
            are_all_found &= counts.total.count.is_some();
            if uses_chart {
                batch_counts::print_chart(&counts)?;
            } else {
                batch_counts::write_lines(&mut output, &counts, line_format)?;
            }
        }
    } else {
        let mut line = Vec::new();
        for entry in session.wait_for(async |_| reader.get_each(words, &resources).await)? {
            let entry = entry?;
            are_all_found &= entry.count.is_some();
            line.clear();
            let count = entry.count.unwrap_or_default();
            line_format.append(&mut line, entry.word.as_bytes(), count, entry.has_documents);
            output.write_all(&line).map_err(Error::Output)?;
        }
    }
    output.flush().map_err(Error::Output)?;
    Ok(if are_all_found { CommandOutcome::Success } else { CommandOutcome::Negative })
}
