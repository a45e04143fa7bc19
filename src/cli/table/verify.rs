//! `verify`: counts again, and lists the differences from a table.

use std::io::{self, BufWriter, Write};

use serde_json::json;
use wordcount_bigtable::{Count, Counter, Counts, Error, Result};

use super::session::TableSession;
use crate::cli::args::{Format, VerifyArgs};
use crate::cli::exit::{CommandOutcome, print_message};
use crate::cli::print;
use crate::cli::summary::format_quantity;

pub fn execute_verify(args: &VerifyArgs) -> Result<CommandOutcome> {
    refuse_groups(args.text.group_by.is_some())?;
    let mut session = TableSession::open(&args.table)?;
    // The input's counts and the table's are held at once.
    let half_resources = args.table.running.resources().halved();
    let counter = Counter::with(
        args.text.to_count_options(&args.table.running)?,
        &half_resources,
        &session.status.progress,
    )?;
    let inputs = args.text.list_inputs(&counter)?;
    session.status.print_note(&format!("Verifying {}", session.table));

    // The table comes first, as an error in reading it shows sooner.
    let reader = session.make_reader(&args.batches).with_word_lists(false);
    let stored = session.runtime.block_on(reader.read("", &half_resources))?;
    let counted = counter.count(&inputs)?;
    // A Parquet count list brings its own groups and word options.
    refuse_groups(counted.is_grouped())?;
    let options = &stored.provenance().word_options;
    if *options != counted.provenance().word_options {
        let note = format!("Note: the table is recorded with other word options, `{options}`");
        session.status.print_note(&note);
    }
    session.status.clear();

    match print_differences(&counted, &stored, args.format.format) {
        Ok(0) => {
            session.status.print_note("The table holds exactly the input's counts");
            return Ok(CommandOutcome::Success);
        }
        Ok(words) => print_message(&format!(
            "The table differs from the input in {}",
            format_quantity(words, "word")
        )),
        // `| head` must not turn differences into success.
        Err(Error::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
        Err(error) => return Err(error),
    }
    Ok(CommandOutcome::Negative)
}

fn refuse_groups(is_grouped: bool) -> Result<()> {
    let problem = "is not supported by verify; verify the sum of the groups instead, with \
                   --batch 'PREFIX*' if the table has other batches";
    if is_grouped { Err(Error::setting("group_by", problem)) } else { Ok(()) }
}

/// Returns their number.
fn print_differences(counted: &Counts, stored: &Counts, format: Option<Format>) -> Result<u64> {
    let with_documents = counted.has_documents() && stored.has_documents();
    let mut output = BufWriter::new(print::open_stdout()?);
    let mut difference_count = 0;
    counted.compare(stored, |word, input, table| {
        difference_count += 1;
        let word = String::from_utf8_lossy(word);
        let line = match format {
            Some(Format::Jsonl) => format_json_line(&word, [input, table], with_documents)?,
            _ => {
                let [input, table] =
                    [input, table].map(|count| format_count(count, with_documents));
                format!("{}\tinput {input}\ttable {table}", print::format_cell(&word))
            }
        };
        writeln!(output, "{line}").map_err(Error::Output)
    })?;
    output.flush().map_err(Error::Output)?;
    Ok(difference_count)
}

fn format_count(count: Option<Count>, with_documents: bool) -> String {
    match count {
        None => "absent".into(),
        Some(count) if with_documents => format!("{} in {}", count.occurrences, count.documents),
        Some(count) => count.occurrences.to_string(),
    }
}

fn format_json_line(word: &str, sides: [Option<Count>; 2], with_documents: bool) -> Result<String> {
    let mut line = json!({"word": word});
    for (name, count) in ["input", "table"].into_iter().zip(sides) {
        line[name] = count.map(|count| count.occurrences).into();
        if with_documents {
            line[format!("{name}_documents")] = count.map(|count| count.documents).into();
        }
    }
    print::format_json(&line)
}
