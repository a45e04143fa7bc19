//! Matches a column name against the names that a file has.

use crate::error::InputProblem;

/// Fails unless exactly one of `names` matches `name`.
pub fn get_column_index(names: &[String], name: &str) -> Result<usize, InputProblem> {
    match find_columns(names, name)[..] {
        [] => Err(InputProblem::NoSuchColumn { name: name.into(), columns: names.into() }),
        [index] => Ok(index),
        [first, second, ..] => Err(InputProblem::DuplicateColumn {
            name: name.into(),
            numbers: [first + 1, second + 1],
        }),
    }
}

/// Returns the indexes of the `names` that equal `name`. If there are none, letter case is ignored.
pub fn find_columns(names: &[String], name: &str) -> Vec<usize> {
    let find_all = |is_match: &dyn Fn(&str) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&index| is_match(&names[index])).collect()
    };
    let exact_matches = find_all(&|candidate| candidate == name);
    if !exact_matches.is_empty() {
        return exact_matches;
    }
    let lowercase_name = name.to_lowercase();
    find_all(&|candidate| candidate.to_lowercase() == lowercase_name)
}
