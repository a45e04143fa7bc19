//! Reads well-formed records whose selected paths are top-level keys with scalar values, which is
//! most JSON Lines. `FieldExtractor` defines the result, and reads everything else.

use super::scanner::Scanner;
use crate::input::record_batch::RecordBatch;

/// The keys of later members are not cached.
const MAX_CACHED_KEYS: usize = 64;

pub struct TopLevelKeys<'a> {
    fields: &'a [String],
    group: Option<&'a str>,
    /// The last key at each index of an object. Records nearly always repeat them.
    cached_keys: [CachedKey; MAX_CACHED_KEYS],
}

#[derive(Clone, Copy)]
enum KeyRole {
    Field { index: u32 },
    Group,
    Unselected,
}

/// A key with its quotes, its colon and the whitespace before that.
#[derive(Clone, Copy)]
struct CachedKey {
    /// Little-endian, and zero outside `mask`.
    bytes: u128,
    mask: u128,
    length: usize,
    role: KeyRole,
}

impl CachedKey {
    /// Matches no text.
    const EMPTY: Self = Self { bytes: 1, mask: 0, length: 0, role: KeyRole::Unselected };
}

impl<'a> TopLevelKeys<'a> {
    /// Returns `None` if a path may be nested, or if the group is also a field.
    pub fn new(fields: &'a [String], group: Option<&'a str>) -> Option<Self> {
        let mut paths = fields.iter().map(String::as_str).chain(group);
        let is_supported = paths.all(|path| !path.contains(['.', '[']))
            && fields.len() <= u64::BITS as usize
            && !fields.iter().any(|field| Some(&**field) == group);
        is_supported.then_some(Self { fields, group, cached_keys: [CachedKey::EMPTY; _] })
    }

    /// Adds the objects of `text`. Returns `None`, and leaves `records` partly filled, at anything
    /// that is malformed or unusual.
    pub fn parse_all(
        &mut self,
        text: &str,
        is_array: bool,
        records: &mut RecordBatch,
    ) -> Option<()> {
        let mut scanner = Scanner { text, offset: 0 };
        while let Some(byte) = scanner.next_token() {
            match byte {
                b'{' => self.parse_object(&mut scanner, records)?,
                b'[' | b',' | b']' if is_array => {}
                _ => return None,
            }
        }
        Some(())
    }

    #[inline(always)]
    fn parse_object(&mut self, scanner: &mut Scanner, records: &mut RecordBatch) -> Option<()> {
        let mut seen_fields = 0_u64;
        let mut seen_group = None;
        for member_index in 0.. {
            match self.scan_key(scanner, member_index)? {
                KeyRole::Field { index } if seen_fields & 1 << index == 0 => {
                    seen_fields |= 1 << index;
                    scanner.scan_field(records)?;
                    records.end_field(self.fields.len());
                }
                KeyRole::Group if seen_group.is_none() => seen_group = Some(scanner.scan_group()?),
                KeyRole::Unselected => scanner.skip_value()?,
                _ => return None,
            }
            match scanner.next_token()? {
                b',' => {}
                b'}' => break,
                _ => return None,
            }
        }
        if self.group.is_some() {
            records.push_valid_group(seen_group.flatten()).ok()?;
        }
        records.end_record();
        Some(())
    }

    /// Scans a key and its colon.
    #[inline(always)]
    fn scan_key(&mut self, scanner: &mut Scanner, member_index: usize) -> Option<KeyRole> {
        let start = scanner.offset;
        let next_bytes =
            scanner.text.as_bytes()[start..].first_chunk().map(|it| u128::from_le_bytes(*it));
        let cached = self.cached_keys.get_mut(member_index).zip(next_bytes);
        if let Some((cached, next_bytes)) = &cached
            && next_bytes & cached.mask == cached.bytes
        {
            scanner.offset += cached.length;
            return Some(cached.role);
        }
        scanner.expect_token(b'"')?;
        let key = scanner.scan_unescaped_string()?;
        scanner.expect_token(b':')?;
        let role = match self.fields.iter().position(|field| field == key) {
            Some(index) => KeyRole::Field { index: index as u32 },
            None if self.group == Some(key) => KeyRole::Group,
            None => KeyRole::Unselected,
        };
        let length = scanner.offset - start;
        if let Some((cached, next_bytes)) = cached
            && let Some(unused_length) = size_of::<u128>().checked_sub(length)
        {
            let mask = u128::MAX >> (8 * unused_length);
            *cached = CachedKey { bytes: next_bytes & mask, mask, length, role };
        }
        Some(role)
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::input::formats::json::fields::FieldExtractor;
    use crate::input::formats::json::records::JsonCursor;

    fn generate_string(rng: &mut Rng) -> String {
        let long = "long ".repeat(rng.usize(..30));
        let pieces =
            ["a", "é", " ", r"\n", r"\\", r#"\""#, r"\/", r"\u0416", r"\uD83D\ude00", &long];
        let content: String = (0..rng.usize(..5)).map(|_| rng.choice(pieces).unwrap()).collect();
        format!("\"{content}\"")
    }

    fn generate_record(rng: &mut Rng) -> String {
        let scalars = ["null", "true", "false", "0", "-12", r#""é""#];
        let others = ["-0", "1.5e-3", "0.25", "99999999999999999999", r#"{"text":[1]}"#, "[]"];
        let groups = if rng.u8(..20) == 0 { others } else { scalars };
        let group = rng.choice(groups).unwrap();
        let mut members = vec![
            format!("\"id\":{}", rng.choice([scalars, others].concat()).unwrap()),
            format!("\"text\": {}", generate_string(rng)),
            format!("\"the key of another string\" :{}", generate_string(rng)),
            format!("\"group\":{group}"),
        ];
        if rng.u8(..4) == 0 {
            rng.shuffle(&mut members);
            members.pop();
        }
        format!("{{{}}}\n", members.join(","))
    }

    #[test]
    fn whatever_is_accepted_gives_the_records_of_the_general_parser() {
        const SEED_COUNT: u64 = 3000;
        let fields = ["text".to_owned()];
        let mut accepted_count = 0;
        for seed in 0..SEED_COUNT {
            let mut rng = Rng::with_seed(seed);
            let mut text: String = (0..4).map(|_| generate_record(&mut rng)).collect();
            let start = text.floor_char_boundary(rng.usize(..text.len()));
            let end = text.floor_char_boundary(start + rng.usize(..2));
            let mutations =
                ["", "", "\"", "\\", ",", "}", "0", ".", "\t", r"\udc00", r#""text":"","#];
            text.replace_range(start..end, rng.choice(mutations).unwrap());

            let group = rng.bool().then_some("group");
            let mut actual = RecordBatch::default();
            let mut keys = TopLevelKeys::new(&fields, group).unwrap();
            if keys.parse_all(&text, false, &mut actual).is_none() {
                continue;
            }
            accepted_count += 1;
            let mut expected = RecordBatch::default();
            let mut extractor = FieldExtractor::new(&fields, group, false);
            let (mut cursor, mut bytes) = (JsonCursor::new(false), text.into_bytes());
            while let Some((_, result)) =
                cursor.parse_next(&mut bytes, &mut extractor, &mut expected)
            {
                assert!(result.is_ok(), "seed {seed}");
            }
            assert_eq!(actual, expected, "seed {seed}");
        }
        assert!(accepted_count > SEED_COUNT / 3, "only {accepted_count} were accepted");
    }
}
