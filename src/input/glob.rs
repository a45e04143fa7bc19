//! Hadoop's glob syntax. The glob crates lack its braces or its `[^a]`, or match bytes instead of
//! characters.

use regex::Regex;

use crate::error::{Error, Result};

const MAX_ALTERNATIVES: usize = 100_000;

pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '[', '{', '\\'])
}

/// Returns a regex that matches a path whose trailing components match `glob`. An error names
/// `option`.
pub fn compile(option: &'static str, glob: &str) -> Result<Regex> {
    let mut pattern = String::from("(?s)(?:^|/)");
    let mut in_class = false;
    let mut brace_depth = 0;
    let mut characters = glob.chars().peekable();
    let escape_literal = |character: char| regex::escape(character.encode_utf8(&mut [0; 4]));
    while let Some(character) = characters.next() {
        pattern += &match character {
            '\\' => escape_literal(characters.next().unwrap_or('\\')),
            ']' if in_class => {
                in_class = false;
                "]".into()
            }
            '-' if in_class => "-".into(),
            _ if in_class => escape_literal(character),
            '[' => {
                in_class = true;
                characters.next_if(|next| matches!(next, '!' | '^')).map_or("[", |_| "[^").into()
            }
            '*' if characters.next_if_eq(&'*').is_some() => {
                characters.next_if_eq(&'/').map_or(".*", |_| "(?:.*/)?").into()
            }
            '*' => "[^/]*".into(),
            '?' => "[^/]".into(),
            '{' => {
                brace_depth += 1;
                "(?:".into()
            }
            ',' if brace_depth > 0 => "|".into(),
            '}' if brace_depth > 0 => {
                brace_depth -= 1;
                ")".into()
            }
            _ => escape_literal(character),
        };
    }
    Regex::new(&(pattern + "$")).map_err(|_| {
        Error::setting(
            option,
            format!("{glob:?} is neither a path nor a valid glob; check its brackets"),
        )
    })
}

/// Expands the brace groups that contain a `/`, so that each result can be matched one path
/// component at a time.
pub fn expand_braces(glob: &str) -> Result<Vec<String>> {
    let mut pending = vec![glob.to_owned()];
    let mut expanded = Vec::new();
    while let Some(glob) = pending.pop() {
        match find_group_with_slash(&glob).as_deref() {
            Some(delimiters @ [open, .., close]) => {
                let before = &glob[..*open];
                let after = &glob[close + 1..];
                let alternatives = delimiters.windows(2).map(|pair| &glob[pair[0] + 1..pair[1]]);
                pending
                    .extend(alternatives.map(|alternative| [before, alternative, after].concat()));
            }
            _ => expanded.push(glob),
        }
        if expanded.len() > MAX_ALTERNATIVES {
            let message = format!("is a glob with over {MAX_ALTERNATIVES} alternatives; use `*`");
            return Err(Error::setting("input", message));
        }
    }
    Ok(expanded)
}

/// Returns the offsets of the braces and commas of the first top-level group that contains a `/`.
fn find_group_with_slash(glob: &str) -> Option<Vec<usize>> {
    let mut delimiters = Vec::new();
    let mut depth = 0;
    let mut characters = glob.char_indices();
    while let Some((offset, character)) = characters.next() {
        match (character, depth) {
            ('\\', _) => drop(characters.next()),
            ('{', 0) => {
                delimiters = vec![offset];
                depth = 1;
            }
            ('{', _) => depth += 1,
            (',', 1) => delimiters.push(offset),
            ('}', 1) if glob[delimiters[0]..offset].contains('/') => {
                return Some([delimiters, vec![offset]].concat());
            }
            ('}', 1..) => depth -= 1,
            _ => {}
        }
    }
    None
}
