//! `tokenize`: the keys that counting each line would give.

use std::io::{self, BufRead, Read, Write};

use wordcount_bigtable::{
    Error, InputProblem, Result, Tokenizer, WordLists, WordOptions, read_lines, read_stop_words,
    read_vocabulary,
};

use super::session::TableSession;
use crate::cli::args::TokenizeArgs;
use crate::cli::exit::CommandOutcome;
use crate::cli::print;

/// Twice the longest word, and far above any query.
const MAX_LINE_BYTES: usize = 16 << 20;

pub fn execute_tokenize(args: &TokenizeArgs) -> Result<CommandOutcome> {
    let tokenizer = make_tokenizer(args)?;
    let (mut input, mut output) = (io::stdin().lock(), print::open_stdout()?);
    let fail = |problem| Error::Input { path: "standard input".into(), problem };
    let (mut line, mut offset) = (Vec::new(), 0);
    loop {
        line.clear();
        let read = (&mut input).take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line);
        if read.map_err(|error| fail(error.into()))? == 0 {
            return Ok(CommandOutcome::Success);
        }
        if line.len() > MAX_LINE_BYTES {
            return Err(fail(InputProblem::BadList(format!(
                "the line at byte offset {offset} is longer than 16 MiB; split it"
            ))));
        }
        let text = str::from_utf8(&line).map_err(|error| {
            let offset = offset + error.valid_up_to();
            fail(InputProblem::BadList(format!(
                "invalid UTF-8 at byte offset {offset}; convert the text to UTF-8"
            )))
        })?;
        let text = if offset == 0 { text.trim_prefix('\u{feff}') } else { text };
        // `output` has no buffer, so a service gets each response at once.
        let response = print::format_json(&tokenizer.tokenize(text)?)? + "\n";
        output.write_all(response.as_bytes()).map_err(Error::Output)?;
        offset += line.len();
    }
}

fn make_tokenizer(args: &TokenizeArgs) -> Result<Tokenizer> {
    let skip = args.skip.as_deref().map(read_lines).transpose()?.unwrap_or_default();
    let stop_words =
        args.stop_words.as_deref().map(read_stop_words).transpose()?.unwrap_or_default();
    let vocabulary =
        args.vocabulary.as_deref().map(read_vocabulary).transpose()?.unwrap_or_default();
    let Some(name) = &args.table else {
        return Tokenizer::new(&WordOptions { skip, stop_words, vocabulary, ..args.words.clone() });
    };
    let mut session =
        TableSession::new(args.server.to_table_options(name, &args.running)?, args.running.quiet)?;
    session
        .wait_for(async |table| table.tokenizer(WordLists { skip, stop_words, vocabulary }).await)
}
