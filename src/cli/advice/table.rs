//! The next step after an error that follows from a table's content.

use wordcount_bigtable::{Mismatch, Mode, Operation, Refusal, Unfinished};

/// The text to append to the message of `refusal`.
pub fn get_refusal_advice(refusal: &Refusal) -> String {
    let advice = match refusal {
        Refusal::WouldLower { .. } => {
            "\nChoose one:\n  \
             --replace   make the table exactly this input's counts\n  \
             --update    set these words and leave the rest\n  \
             --add NAME  add this input to the totals"
        }
        Refusal::HasBatches { .. } => {
            ". Choose one:\n  \
             --add NAME    add this input to the totals\n  \
             --amend NAME  replace one batch's counts\n  \
             --replace     forget the batches and keep this input's counts alone"
        }
        Refusal::NotEmpty => "; choose another --table, or overwrite it with --replace",
        Refusal::Mismatch(mismatch) => get_mismatch_advice(mismatch),
        Refusal::PartialDocumentUpdate { .. } => {
            "; add new documents with --add NAME, or count the whole corpus with --replace"
        }
        Refusal::NoWords { operation: Operation::Write(Mode::Amend(_)) } => {
            "; check the input, or subtract the batch with `wordcount-bigtable remove`"
        }
        Refusal::NoWords { .. } => "; check the input",
        Refusal::NoSuchBatch { .. } => "; check the name, or add it with --add",
        Refusal::DifferentCounts { name } => {
            let amend = Operation::Write(Mode::Amend(name.clone()));
            return format!("; choose a new name, or replace its counts with {amend}");
        }
        Refusal::NameInUse { .. } => "; add them under a new name",
        Refusal::FileIngestedConcurrently { .. } => "; run the command again for the other files",
        Refusal::FileChanged { batch, .. } => {
            let amend = Operation::Write(Mode::Amend(batch.clone()));
            return format!(
                ", so nothing was added. Choose one:\n  \
                 leave it out with --exclude, and if its counts have changed, recount that batch with {amend}\n  \
                 rename it, to count all of it as a new file\n  \
                 start over with --replace, which forgets all files"
            );
        }
        Refusal::Folded { .. } => {
            "; name only unfolded batches, or read the other matches of --batch with --skip-folded"
        }
        Refusal::TooManyBatches { .. } => {
            "; fold the old ones, which keeps the totals, with `wordcount-bigtable fold --keep-last N`"
        }
        Refusal::TooManyGroups { .. } => {
            "; choose a --group-by with fewer values, or add the input in parts and fold the old \
             batches with `wordcount-bigtable fold --keep-last N`"
        }
        Refusal::WordListsUnknown { .. } => {
            "; name its file with --stop-words or --skip. The next write with these options stores it"
        }
        Refusal::Unreadable { .. } => {
            "; recount the table with --replace, or choose another --table"
        }
        _ => "",
    };
    advice.into()
}

fn get_mismatch_advice(mismatch: &Mismatch) -> &'static str {
    match mismatch {
        Mismatch::MinCount { .. } => "; run the load again without --min-count first",
        Mismatch::Documents { table_has_them: true } => {
            "; add --document-frequency, or start over with --replace"
        }
        Mismatch::Documents { .. } => "; drop --document-frequency, or start over with --replace",
        Mismatch::DocumentUnit { .. } => "; use the table's --per, or start over with --replace",
        _ => {
            "; use the table's word options, or start over with --replace. If the table has no \
             recorded options and was loaded with this input's, run that load again to record them"
        }
    }
}

/// The text to append to the message of `unfinished`.
pub fn get_unfinished_advice(unfinished: &Unfinished) -> String {
    let Unfinished::Transaction { operation, writer } = unfinished else {
        let is_stale = matches!(unfinished, Unfinished::StaleCell { .. });
        return if is_stale { "; run `wordcount-bigtable repair` on this table" } else { "" }
            .into();
    };
    let wait = writer
        .as_ref()
        .map_or_default(|it| format!("wait for {it} if it is still running; otherwise "));
    let alternative = match operation {
        Operation::Write(Mode::Add(_) | Mode::Amend(_)) => ", or subtract the batch with `remove`",
        Operation::Write(Mode::Update) => " with the same input, or start over with --replace",
        Operation::Write(_) | Operation::Restore => ", or start over with --replace",
        _ => "",
    };
    format!("; {wait}run that command again{alternative}")
}
