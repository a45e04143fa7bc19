//! Formats a number with a noun in the singular or plural.

use indicatif::HumanCount;

pub fn format_quantity(number: u64, noun: &str) -> String {
    let noun = match noun {
        _ if number == 1 => noun.into(),
        _ if noun.ends_with("try") => format!("{}ies", noun.trim_suffix('y')),
        "batch" => "batches".into(),
        _ => format!("{noun}s"),
    };
    format!("{} {noun}", HumanCount(number))
}
