//! Extracts the value at the path of `ReadContext::group_by` from a JSON object.

use std::fmt;
use std::io::Write;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::path::KeyMatcher;
use crate::error::RecordProblem;

pub struct GroupField<'a> {
    pub path: &'a str,
    /// Some record has had it, even if as null.
    pub is_found: bool,
    /// Kept here because an error of `serde_json` can hold only text.
    pub problem: Option<RecordProblem>,
    has_value: bool,
    value: Vec<u8>,
}

impl<'a> GroupField<'a> {
    pub fn new(path: &'a str) -> Self {
        Self { path, is_found: false, problem: None, has_value: false, value: Vec::new() }
    }

    /// Parses the next object of `parser`. Returns its value as text, or `None` for null.
    pub fn parse_record<'de, D: Deserializer<'de>>(
        &mut self,
        parser: D,
    ) -> Result<Option<&[u8]>, D::Error> {
        self.has_value = false;
        parser.deserialize_map(GroupVisitor { path: self.path, field: self })?;
        Ok(self.has_value.then_some(&self.value))
    }
}

/// Visits the group's value if `path` is empty, and otherwise a value above it.
struct GroupVisitor<'f, 'a> {
    path: &'a str,
    field: &'f mut GroupField<'a>,
}

impl GroupVisitor<'_, '_> {
    /// A scalar above the end of the path lacks the field.
    fn set_value<E>(self, value: impl fmt::Display) -> Result<(), E> {
        self.field.has_value = self.path.is_empty();
        self.field.value.clear();
        write!(self.field.value, "{value}").expect("a Vec has no I/O");
        Ok(())
    }

    fn reject_type<E: de::Error>(self, type_name: &'static str) -> Result<(), E> {
        Err(E::custom(self.field.problem.insert(RecordProblem::GroupType(type_name))))
    }
}

impl<'de> DeserializeSeed<'de> for GroupVisitor<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for GroupVisitor<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        if self.path.is_empty() {
            return self.reject_type("an object");
        }
        let mut matcher = KeyMatcher::new(self.path);
        while let Some(suffix) = object.next_key_seed(&mut matcher)? {
            let Some(path) = suffix else {
                object.next_value::<IgnoredAny>()?;
                continue;
            };
            self.field.has_value = false;
            self.field.is_found |= path.is_empty();
            object.next_value_seed(GroupVisitor { path, field: self.field })?;
        }
        Ok(())
    }

    /// An empty list is null, as `NaN` has been replaced with one.
    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        match list.next_element::<IgnoredAny>()? {
            Some(_) => self.reject_type("a list"),
            None => Ok(()),
        }
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<(), E> {
        if self.path.is_empty() { self.reject_type("a floating-point number") } else { Ok(()) }
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        self.set_value(value)
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.set_value(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.set_value(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.set_value(value)
    }
}
