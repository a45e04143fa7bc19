//! Segments tokens whose characters are already normalized and need only the simplest rules of
//! UAX #29. The result equals ICU's, and is computed several times as fast.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use bytemuck::Contiguous;
use icu_normalizer::ComposingNormalizerBorrowed;
use icu_properties::CodePointMapData;
use icu_properties::props::{Script, WordBreak};
use icu_segmenter::WordSegmenter;

use super::ideographs::{find_first_word_length, is_ideograph};
use super::normalization::{Mapping, Variants, normalize};

/// The class of each character of the Basic Multilingual Plane, or zero until its first use.
static CLASSES: [AtomicU8; 0x1_0000] = [const { AtomicU8::new(0) }; _];

#[derive(Clone, Copy, PartialEq, Eq, Contiguous)]
#[repr(u8)]
enum BreakClass {
    Letter = 1,
    Digit,
    Underscore,
    Katakana,
    Ideograph,
    /// Part of a word if it is between letters, as `:` is.
    MidLetter,
    /// Part of a word if it is between digits, as `,` is.
    MidDigit,
    MidLetterOrDigit,
    /// Never part of a word.
    Separator,
    Unsupported,
}

impl BreakClass {
    #[inline(always)]
    fn from_char(character: char) -> Self {
        let Some(cached) = CLASSES.get(character as usize) else { return Self::Unsupported };
        Self::from_integer(cached.load(Relaxed)).unwrap_or_else(|| {
            let class = Self::compute(character);
            cached.store(class as u8, Relaxed);
            class
        })
    }

    #[cold]
    fn compute(character: char) -> Self {
        let nfc = ComposingNormalizerBorrowed::new_nfc();
        let is_nfc = nfc.is_normalized(character.encode_utf8(&mut [0; 4]));
        // Jamo are the only letters that compose with the preceding one.
        let is_jamo = matches!(character, '\u{1100}'..='\u{11ff}');
        let is_supported_mapping = match Mapping::compute(character) {
            Mapping::Keep => true,
            // Nearly every Chinese token has full-width punctuation. It segments as its ASCII form
            // does, so `for_each_word` normalizes it only where it is inside a word.
            Mapping::Variant => character >= FIRST_WIDTH_VARIANT && !character.is_alphanumeric(),
            _ => false,
        };
        if !is_nfc || is_jamo || !is_supported_mapping {
            return Self::Unsupported;
        }
        let script = CodePointMapData::<Script>::new().get(character);
        match (CodePointMapData::<WordBreak>::new().get(character), character.is_alphanumeric()) {
            _ if is_ideograph(character) => Self::Ideograph,
            _ if character == '_' => Self::Underscore,
            (WordBreak::ALetter, true) if script != Script::Han && is_known_to_icu(character) => {
                Self::Letter
            }
            (WordBreak::Numeric, true) if is_known_to_icu(character) => Self::Digit,
            (WordBreak::Katakana, true) if is_known_to_icu(character) => Self::Katakana,
            (WordBreak::MidLetter, false) => Self::MidLetter,
            (WordBreak::MidNum, false) => Self::MidDigit,
            (WordBreak::MidNumLet | WordBreak::SingleQuote, false) => Self::MidLetterOrDigit,
            (WordBreak::Other | WordBreak::DoubleQuote, false) if script == Script::Common => {
                Self::Separator
            }
            _ => Self::Unsupported,
        }
    }

    /// Whether a word that ends with `self` continues with `next`.
    #[inline(always)]
    fn continues_with(self, next: Self) -> bool {
        use BreakClass::{Digit, Katakana, Letter, Underscore};
        match self {
            Letter | Digit => matches!(next, Letter | Digit | Underscore),
            Katakana => matches!(next, Katakana | Underscore),
            _ => matches!(next, Letter | Digit | Katakana | Underscore),
        }
    }

    /// Whether `self` is part of a word if it is between two characters of class `neighbor`.
    fn joins(self, neighbor: Self) -> bool {
        use BreakClass::{Digit, Letter, MidDigit, MidLetter, MidLetterOrDigit};
        matches!(
            (self, neighbor),
            (MidLetter | MidLetterOrDigit, Letter) | (MidDigit | MidLetterOrDigit, Digit)
        )
    }
}

const FIRST_WIDTH_VARIANT: char = '\u{ff01}';

/// Whether ICU's segmenter keeps two copies of `character` together. Its rules are older than its
/// properties, and split the letters that Unicode has added since.
fn is_known_to_icu(character: char) -> bool {
    let pair = String::from_iter([character; 2]);
    let segmenter = WordSegmenter::new_for_non_complex_scripts(Default::default());
    segmenter.segment_str(&pair).eq([0, pair.len()])
}

pub fn is_supported(token: &str) -> bool {
    token.is_ascii() && !token.bytes().any(|byte| byte <= b' ')
        || token.chars().all(|it| BreakClass::from_char(it) != BreakClass::Unsupported)
}

/// Calls `visitor` with the words of `token`, which must satisfy `is_supported`.
#[inline]
pub fn for_each_word<E>(
    token: &str,
    mut visitor: impl FnMut(&str) -> Result<(), E>,
) -> Result<(), E> {
    use BreakClass::{Digit, Ideograph, Katakana, Letter, Underscore};
    let mut characters = token.chars();
    loop {
        let rest = characters.as_str();
        let Some(first) = characters.next().map(BreakClass::from_char) else { return Ok(()) };
        let length = match first {
            Ideograph => {
                let length = rest.find(|character| !is_ideograph(character)).unwrap_or(rest.len());
                let mut ideographs = &rest[..length];
                while !ideographs.is_empty() {
                    let (word, after) = ideographs.split_at(find_first_word_length(ideographs));
                    visitor(word)?;
                    ideographs = after;
                }
                length
            }
            Letter | Digit | Underscore | Katakana => {
                let mut has_variant = false;
                let after = skip_word(first, characters.as_str(), &mut has_variant);
                let length = rest.len() - after.len();
                // Underscores around a word are emphasis.
                let word = rest[..length].trim_matches('_');
                if has_variant {
                    visit_normalized(word, &mut visitor)?;
                } else if !word.is_empty() {
                    visitor(word)?;
                }
                length
            }
            _ => continue,
        };
        characters = rest[length..].chars();
    }
}

#[cold]
#[inline(never)]
fn visit_normalized<T>(word: &str, visitor: &mut impl FnMut(&str) -> T) -> T {
    visitor(&normalize(word, Variants::Unify))
}

/// Returns what follows the word that continues into `text` from a character of class `last`.
/// Sets `has_variant` if the word contains full-width punctuation.
#[inline(always)]
fn skip_word<'a>(mut last: BreakClass, text: &'a str, has_variant: &mut bool) -> &'a str {
    let mut characters = text.chars();
    loop {
        let rest = characters.as_str();
        let Some(character) = characters.next() else { return rest };
        let next = BreakClass::from_char(character);
        if last.continues_with(next) {
            last = next;
        } else if next.joins(last) && characters.next().map(BreakClass::from_char) == Some(last) {
            *has_variant |= character >= FIRST_WIDTH_VARIANT;
        } else {
            return rest;
        }
    }
}
