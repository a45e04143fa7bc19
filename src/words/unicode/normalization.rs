//! Gives characters that look the same one spelling, before text is segmented.

use std::borrow::Cow;
use std::sync::LazyLock;

use icu_normalizer::ComposingNormalizerBorrowed;
use icu_properties::props::{DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup};
use icu_properties::{CodePointMapData, CodePointSetData};

const TATWEEL: char = '\u{640}';

/// The mapping of each character of the Basic Multilingual Plane.
static MAPPINGS: LazyLock<Box<[Mapping]>> = LazyLock::new(|| {
    let compute = |code| char::from_u32(code).map_or(Mapping::Keep, Mapping::compute);
    (0..=0xFFFF).map(compute).collect()
});

/// What replaces a character.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mapping {
    Keep,
    Drop,
    Apostrophe,
    Space,
    /// A Latin ligature becomes its letters.
    Ligature,
    /// A presentation form, a width variant, a geresh or a gershayim becomes its usual spelling.
    Variant,
    /// A joiner changes the shapes of adjacent letters, and is invisible elsewhere.
    KeepBetweenLetters,
}

/// Whether [`Mapping::Variant`] applies. Stop list digests are computed without it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variants {
    Unify,
    Keep,
}

impl Mapping {
    pub fn compute(character: char) -> Self {
        match character {
            '\u{2018}' | '\u{2019}' | '\u{2bc}' | '\u{ff07}' => Self::Apostrophe,
            // The narrow no-break space, and the zero-width space between Thai or Khmer words.
            '\u{202f}' | '\u{200b}' => Self::Space,
            '\u{132}' | '\u{133}' | '\u{fb00}'..='\u{fb06}' => Self::Ligature,
            '\u{200c}' | '\u{200d}' => Self::KeepBetweenLetters,
            // Tatweel only stretches an Arabic word.
            TATWEEL => Self::Drop,
            _ if CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(character) => {
                Self::Drop
            }
            _ if is_variant(character) => Self::Variant,
            _ => Self::Keep,
        }
    }
}

pub fn is_variant(character: char) -> bool {
    match character {
        // These decompose to a phrase or to a space with a mark, which do not look the same.
        '\u{fdfa}' | '\u{fdfb}' | '\u{ffe3}' => false,
        // Hebrew geresh and gershayim.
        '\u{5f3}' | '\u{5f4}' => true,
        // Arabic Presentation Forms A and B, and Halfwidth and Fullwidth Forms.
        '\u{fb50}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}' | '\u{ff01}'..='\u{ffee}' => true,
        _ => false,
    }
}

/// Applies each character's [`Mapping`], and converts the result to NFC.
pub fn normalize(text: &str, variants: Variants) -> Cow<'_, str> {
    let mapped = apply_mappings(text, variants);
    match ComposingNormalizerBorrowed::new_nfc().normalize(&mapped) {
        Cow::Borrowed(_) => mapped,
        Cow::Owned(composed) => composed.into(),
    }
}

fn apply_mappings(text: &str, variants: Variants) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mappings = &**MAPPINGS;
    let get_mapping = |character: char| {
        mappings.get(character as usize).copied().unwrap_or_else(|| Mapping::compute(character))
    };
    if text.chars().all(|character| get_mapping(character) == Mapping::Keep) {
        return text.into();
    }
    let mut output = String::with_capacity(text.len());
    let mut visible = text.chars().filter(|&it| get_mapping(it) != Mapping::Drop).peekable();
    while let Some(character) = visible.next() {
        match get_mapping(character) {
            Mapping::Variant if variants == Variants::Unify => {
                append_variant(character, &mut output)
            }
            Mapping::Keep | Mapping::Variant => output.push(character),
            Mapping::Drop => {}
            Mapping::Apostrophe => output.push('\''),
            Mapping::Space => output.push(' '),
            Mapping::Ligature => output.extend(to_nfkc(character)),
            Mapping::KeepBetweenLetters => {
                let neighbors = [output.chars().next_back(), visible.peek().copied()];
                if neighbors.iter().all(|neighbor| neighbor.is_some_and(is_letter_or_mark)) {
                    output.push(character);
                }
            }
        }
    }
    output.into()
}

fn append_variant(character: char, output: &mut String) {
    match character {
        '\u{5f3}' => output.push('\''),
        '\u{5f4}' => output.push('"'),
        // Full-width ASCII is frequent in Chinese and Japanese, and has a constant offset.
        '\u{ff01}'..='\u{ff5e}' => output.push(char::from((character as u32 - 0xFEE0) as u8)),
        // NFKC would give conjoining jamo, but these look like the standalone ones.
        '\u{ffa1}'..='\u{ffdc}' => {
            let is_equivalent = |&jamo: &char| to_nfkc(jamo).eq(to_nfkc(character));
            output.push(('\u{3131}'..='\u{3163}').find(is_equivalent).unwrap_or(character));
        }
        // The forms of Arabic vowel marks decompose to a space or a tatweel, and then the mark.
        _ => output.extend(to_nfkc(character).filter(|&part| part != ' ' && part != TATWEEL)),
    }
}

fn to_nfkc(character: char) -> impl Iterator<Item = char> {
    const NFKC: &ComposingNormalizerBorrowed = &ComposingNormalizerBorrowed::new_nfkc();
    NFKC.normalize_iter(std::iter::once(character))
}

fn is_letter_or_mark(character: char) -> bool {
    let category = CodePointMapData::<GeneralCategory>::new().get(character);
    GeneralCategoryGroup::Letter.union(GeneralCategoryGroup::Mark).contains(category)
}
