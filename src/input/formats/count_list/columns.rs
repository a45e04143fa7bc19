//! Chooses the columns of a count list by their names.

use crate::error::{InputProblem, quote};
use crate::input::formats::column_names::{find_columns, get_column_index};
use crate::input::options::FormatOptions;

/// The name of the groups in our own output.
pub const GROUP_COLUMN: &str = "group";

const WORD_NAMES: &[&str] = &["word", "ngram", "token", "term", "key", "phrase", "lemma"];

/// Names such as `n`, `len` and `total` are absent, as they often mean something else.
const COUNT_NAMES: &[&str] = &["count", "counts", "cnt", "freq", "frequency", "occurrences"];

/// Indexes of columns.
pub struct ListColumns {
    pub word: usize,
    pub count: usize,
    pub documents: Option<usize>,
    pub group: Option<usize>,
}

impl ListColumns {
    /// The word, the count, and the documents if there are any.
    pub fn list_value_columns(&self) -> impl Iterator<Item = usize> {
        [self.word, self.count].into_iter().chain(self.documents)
    }
}

pub fn has_count_column(names: &[String]) -> bool {
    !find_known(names, COUNT_NAMES).is_empty()
}

/// Takes each column from `options`, or else requires exactly one plausible name in `names`.
pub fn select_columns(
    names: &[String],
    options: &FormatOptions,
    group_name: Option<&str>,
) -> Result<ListColumns, InputProblem> {
    let select_column =
        |name: &Option<String>, candidates: &[usize], reason| match (name, candidates) {
            (Some(name), _) => get_column_index(names, name),
            (None, &[index]) => Ok(index),
            (None, _) => {
                let line = quote(names.join(", ").as_bytes());
                Err(InputProblem::UnclearCounts { line, reason })
            }
        };
    let find_group = |name: &str| {
        let index = find_columns(names, name).first().copied();
        index.ok_or_else(|| InputProblem::NoSuchGroup { name: name.into(), names: names.into() })
    };
    let group = group_name.map(find_group).transpose()?;
    let count = select_column(
        &options.count_column,
        &find_known(names, COUNT_NAMES),
        "the header does not have exactly one count column",
    )?;
    let documents = find_known(names, &["documents"]).into_iter().find(|&it| it != count);
    let mut word_candidates: Vec<_> = (0..names.len())
        .filter(|&index| ![Some(count), documents, group].contains(&Some(index)))
        .collect();
    if word_candidates.len() > 1 {
        word_candidates = find_known(names, WORD_NAMES);
    }
    let word = select_column(
        &options.word_column,
        &word_candidates,
        "the header does not have exactly one word column",
    )?;
    Ok(ListColumns { word, count, documents, group })
}

/// Returns the indexes of the `names` that are among `known_names`, in any letter case.
fn find_known(names: &[String], known_names: &[&str]) -> Vec<usize> {
    let is_known = |name: &str| known_names.iter().any(|known| name.eq_ignore_ascii_case(known));
    (0..names.len()).filter(|&index| is_known(&names[index])).collect()
}
