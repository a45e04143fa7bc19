//! The longest match in ICU's dictionary of Chinese and Japanese, as ICU finds it.
//!
//! ICU spends most of its time on the first character of each word, among some ten thousand. Here
//! that step is precomputed for each character.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use icu_collections::char16trie::{Char16Trie, Char16TrieCursor};
use icu_provider::prelude::*;
use icu_segmenter::provider::{Baked, DictionaryBreakData, SegmenterDictionaryAutoV2};

const HIRAGANA: RangeInclusive<char> = '\u{3041}'..='\u{3096}';
const HAN: RangeInclusive<char> = '\u{4e00}'..='\u{9fff}';

/// For each character from the first hiragana on, the trie's cursor after that character.
static CURSORS_AFTER_FIRST: LazyLock<Vec<Char16TrieCursor>> = LazyLock::new(|| {
    let dictionary = load_dictionary().expect("the dictionary is compiled in");
    let step_from_root = |character| {
        let mut cursor = dictionary.cursor();
        cursor.step(character);
        cursor
    };
    (*HIRAGANA.start()..=*HAN.end()).map(step_from_root).collect()
});

fn load_dictionary() -> Option<&'static Char16Trie<'static>> {
    let name = DataMarkerAttributes::from_str_or_panic("cjdict");
    let id = DataIdentifierBorrowed::for_marker_attributes(name);
    let request = DataRequest { id, ..Default::default() };
    let response: DataResponse<SegmenterDictionaryAutoV2> = Baked.load(request).ok()?;
    match response.payload.get_static()? {
        DictionaryBreakData::Char16Trie(trie) => Some(trie),
        DictionaryBreakData::ZeroTrie { .. } => None,
    }
}

pub fn is_ideograph(character: char) -> bool {
    HAN.contains(&character) || HIRAGANA.contains(&character)
}

/// The length in bytes of the first word of `ideographs`. If no word matches, it is the length of
/// the path that was traversed in the trie.
pub fn find_first_word_length(ideographs: &str) -> usize {
    let mut characters = ideographs.chars();
    let Some(first) = characters.next() else { return 0 };
    let mut cursor = CURSORS_AFTER_FIRST[first as usize - *HIRAGANA.start() as usize].clone();
    let mut longest = None;
    loop {
        let traversed_bytes = ideographs.len() - characters.as_str().len();
        if cursor.value().is_some() {
            longest = Some(traversed_bytes);
        }
        match characters.next() {
            Some(character) if !cursor.is_empty() => cursor.step(character),
            _ => return longest.unwrap_or(traversed_bytes),
        }
    }
}
