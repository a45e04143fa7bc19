//! Extracts the strings at the selected paths of a JSON object, without building the rest of it.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::group::GroupField;
use super::path::KeyMatcher;
use crate::error::RecordProblem;
use crate::input::record_batch::RecordBatch;

/// In characters. A message of `serde_json` may quote a whole value.
const MAX_MESSAGE_LENGTH: usize = 200;

/// Marks the end of the input of `parse_all`, as `serde_json` has no cheap test for it.
pub const END_MARKER: &[u8] = b"\nnull";

type Parser<'a> = serde_json::Deserializer<serde_json::de::SliceRead<'a>>;

pub struct FieldExtractor<'a> {
    fields: Vec<SelectedField<'a>>,
    group: Option<GroupField<'a>>,
    lossy: bool,
}

struct SelectedField<'a> {
    path: &'a str,
    /// Another selected path continues below this one, so an object here is not an error.
    has_selected_child: bool,
    /// This path continues below another selected one, so a file need not have it.
    has_selected_parent: bool,
    /// Some record has had it, even if as null.
    is_found: bool,
    /// In some record it was reached through a list.
    is_inside_list: bool,
}

pub struct JsonFailure {
    pub problem: RecordProblem,
    /// The input ended within the record.
    pub is_eof: bool,
}

impl<'a> FieldExtractor<'a> {
    pub fn new(paths: &'a [String], group_path: Option<&'a str>, lossy: bool) -> Self {
        let canonical_paths: Vec<_> = paths.iter().map(|path| path.replace("[]", "")).collect();
        let is_below = |child: &str, parent: &str| {
            child.strip_prefix(parent).is_some_and(|suffix| suffix.starts_with('.'))
        };
        let mut fields = Vec::new();
        for (index, canonical) in canonical_paths.iter().enumerate() {
            if !canonical_paths[..index].contains(canonical) {
                fields.push(SelectedField {
                    path: &paths[index],
                    has_selected_child: canonical_paths.iter().any(|it| is_below(it, canonical)),
                    has_selected_parent: canonical_paths.iter().any(|it| is_below(canonical, it)),
                    is_found: false,
                    is_inside_list: false,
                });
            }
        }
        Self { fields, group: group_path.map(GroupField::new), lossy }
    }

    /// The first required path that no record has had so far.
    pub fn find_missing_path(&self) -> Option<&'a str> {
        let is_missing = |field: &&SelectedField| !field.is_found && !field.has_selected_parent;
        self.fields.iter().find(is_missing).map(|field| field.path)
    }

    /// The path of the group, if no record has had it so far.
    pub fn find_missing_group(&self) -> Option<&'a str> {
        self.group.as_ref().filter(|group| !group.is_found).map(|group| group.path)
    }

    pub fn has_found_any(&self) -> bool {
        self.fields.iter().any(|field| field.is_found)
    }

    pub fn has_entered_list(&self) -> bool {
        self.fields.iter().any(|field| field.is_inside_list)
    }

    /// Adds the object at the start of `bytes` to `records`, and returns its length. On failure,
    /// `records` is unchanged.
    pub fn parse_record(
        &mut self,
        bytes: &[u8],
        records: &mut RecordBatch,
    ) -> Result<usize, JsonFailure> {
        let field_count = self.fields.len();
        let mut length = 0;
        for field in &mut self.fields {
            let path = field.path;
            let mut parser = Parser::from_slice(bytes);
            let mut sink = ValueSink { records, field, lossy: self.lossy, problem: None };
            if let Err(error) = parser.deserialize_map(PathVisitor { path, sink: &mut sink }) {
                let problem = sink.problem.unwrap_or_else(|| convert_error(&error));
                records.discard_record();
                return Err(JsonFailure { problem, is_eof: error.is_eof() });
            }
            records.end_field(field_count);
            length = parser.into_iter::<IgnoredAny>().byte_offset();
        }
        if let Err(problem) = self.parse_group(&mut Parser::from_slice(bytes), records) {
            records.discard_record();
            return Err(JsonFailure { problem, is_eof: false });
        }
        records.end_record();
        Ok(length)
    }

    /// Sets the group of the current record from the next object of `parser`.
    #[inline]
    fn parse_group(
        &mut self,
        parser: &mut Parser,
        records: &mut RecordBatch,
    ) -> Result<(), RecordProblem> {
        let Some(group) = &mut self.group else { return Ok(()) };
        match group.parse_record(parser) {
            Ok(value) => records.push_group(value, self.lossy),
            Err(error) => Err(group.problem.take().unwrap_or_else(|| convert_error(&error))),
        }
    }

    /// Adds the objects of `bytes`, which end with `END_MARKER`. Returns false if there is anything
    /// else. This is faster than `parse_record`, as each field's parser reuses its buffer.
    pub fn parse_all(&mut self, bytes: &[u8], records: &mut RecordBatch) -> bool {
        let field_count = self.fields.len();
        let mut parsers: Vec<_> = (0..field_count).map(|_| Parser::from_slice(bytes)).collect();
        let mut group_parser = Parser::from_slice(bytes);
        loop {
            for (parser, field) in parsers.iter_mut().zip(&mut self.fields) {
                let path = field.path;
                let mut sink = ValueSink { records, field, lossy: self.lossy, problem: None };
                match parser.deserialize_option(RecordOrEnd(PathVisitor { path, sink: &mut sink }))
                {
                    Ok(Some(())) => records.end_field(field_count),
                    Ok(None) => return parser.end().is_ok(),
                    Err(_) => return false,
                }
            }
            if self.parse_group(&mut group_parser, records).is_err() {
                return false;
            }
            records.end_record();
        }
    }
}

fn convert_error(error: &serde_json::Error) -> RecordProblem {
    let position = format!(" at line {} column {}", error.line(), error.column());
    let message = error.to_string();
    let reason: String = message.trim_suffix(&position).chars().take(MAX_MESSAGE_LENGTH).collect();
    RecordProblem::Malformed(format!("not a record with text in that field ({reason})"))
}

/// Returns the path of each value in `record`, for an error message.
pub fn list_paths(record: &[u8]) -> Vec<String> {
    fn collect_paths(value: &Value, path: &str, paths: &mut Vec<String>) {
        match value {
            Value::Object(fields) => {
                let separator = if path.is_empty() { "" } else { "." };
                for (key, child) in fields {
                    collect_paths(child, &format!("{path}{separator}{key}"), paths);
                }
            }
            Value::Array(items) if !items.is_empty() => {
                collect_paths(&items[0], &format!("{path}[]"), paths);
            }
            _ => paths.push(path.into()),
        }
    }
    let mut paths = Vec::new();
    if let Ok(record) = serde_json::from_str(&String::from_utf8_lossy(record)) {
        collect_paths(&record, "", &mut paths);
    }
    paths
}

/// Receives the values of one field.
struct ValueSink<'a, 'p> {
    records: &'a mut RecordBatch,
    field: &'a mut SelectedField<'p>,
    lossy: bool,
    /// Kept here because an error of `serde_json` can hold only text.
    problem: Option<RecordProblem>,
}

/// Visits a record, or gives `None` at `END_MARKER`.
struct RecordOrEnd<'s, 'a, 'p>(PathVisitor<'s, 'a, 'p>);

impl<'de> Visitor<'de> for RecordOrEnd<'_, '_, '_> {
    type Value = Option<()>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_map(self.0).map(Some)
    }
}

/// Visits a value above the field. It enters lists, and a string or null lacks the field.
struct PathVisitor<'s, 'a, 'p> {
    path: &'p str,
    sink: &'s mut ValueSink<'a, 'p>,
}

impl<'de> DeserializeSeed<'de> for PathVisitor<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for PathVisitor<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let Self { path, sink } = self;
        let initial_length = sink.records.text().len();
        let mut matcher = KeyMatcher::new(path);
        while let Some(suffix) = object.next_key_seed(&mut matcher)? {
            let Some(suffix) = suffix else {
                object.next_value::<IgnoredAny>()?;
                continue;
            };
            sink.records.truncate_text(initial_length);
            if suffix.is_empty() {
                sink.field.is_found = true;
                object.next_value_seed(FieldVisitor { sink })?;
            } else {
                object.next_value_seed(PathVisitor { path: suffix, sink })?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let Self { path, sink } = self;
        sink.field.is_inside_list = true;
        while list.next_element_seed(PathVisitor { path, sink })?.is_some() {}
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }
}

/// Visits the field itself: a string, null, or a list of those.
struct FieldVisitor<'s, 'a, 'p> {
    sink: &'s mut ValueSink<'a, 'p>,
}

impl<'de> DeserializeSeed<'de> for FieldVisitor<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for FieldVisitor<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    /// Reads a string as bytes where possible, because an escape may not be valid Unicode.
    fn visit_some<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        if self.sink.field.has_selected_child {
            parser.deserialize_any(self)
        } else {
            parser.deserialize_bytes(self)
        }
    }

    fn visit_bytes<E: de::Error>(self, value: &[u8]) -> Result<(), E> {
        let pushed = self.sink.records.push_value(value, self.sink.lossy);
        // Nested paths are extracted one after the other, so adjacent values may not have been
        // adjacent in the record.
        if self.sink.field.has_selected_child || self.sink.field.has_selected_parent {
            self.sink.records.insert_field_boundary();
        }
        pushed.map_err(|problem| E::custom(self.sink.problem.insert(problem)))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.visit_bytes(value.as_bytes())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(FieldVisitor { sink: self.sink })?.is_some() {}
        Ok(())
    }

    /// Reached only with `has_selected_child`; the child's path extracts the object's text.
    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<(), A::Error> {
        IgnoredAny.visit_map(object).map(drop)
    }
}
