//! What the values at one place in the records have looked like.

use foldhash::HashMap;

use super::evidence::{ANY_INFERRED, Evidence, Fits, SHORT_YEAR, telling_kind};
use super::json::{self, Key};
use super::notation::{Notation, Notations};
use super::records::Span;
use crate::format::schema::{DataType, Schema, fold_case};

/// Objects with more different keys than this are maps.
pub(super) const MAX_KEYS: usize = 10_000;

#[derive(Clone, Default)]
pub(super) struct Shape {
    pub plain: Evidence,
    /// Of an array's elements, or a map's values.
    pub items: Option<Box<Shape>>,
    pub object: Option<Box<Object>>,
}

/// Keys in the order that they first came, each in its first spelling.
#[derive(Clone, Default)]
pub(super) struct Object {
    pub members: Vec<(String, Shape)>,
    quoted_keys: Vec<String>,
    positions: HashMap<String, usize>,
}

pub(super) fn quoted_key(name: &str) -> String {
    serde_json::Value::from(name).to_string()
}

impl Object {
    pub fn get(&self, name: &str) -> Option<&Shape> {
        self.positions.get(&fold_case(name)).map(|at| &self.members[*at].1)
    }

    /// Adds the key if it is new. `None` if there are too many.
    pub fn position(&mut self, name: &str) -> Option<usize> {
        let known =
            self.positions.get(name).or_else(|| self.positions.get(&fold_case(name))).copied();
        known.or_else(|| {
            (self.members.len() <= MAX_KEYS).then(|| {
                self.positions.insert(fold_case(name), self.members.len());
                self.quoted_keys.push(quoted_key(name));
                self.members.push((name.to_owned(), Shape::default()));
                self.members.len() - 1
            })
        })
    }

    /// The members of the object at `open`, and its end.
    pub fn scan(
        &self,
        bytes: &[u8],
        open: usize,
        found: &mut Vec<(Key, Span)>,
    ) -> Result<usize, json::Expected> {
        found.clear();
        json::members(bytes, open, 0, &self.quoted_keys, &mut |key, value| {
            found.push((key, value));
            Some(found.len() - 1)
        })
    }

    pub fn see(
        &mut self,
        text: &str,
        found: &[(Key, Span)],
        known: Option<&Schema>,
        notations: &Notations,
    ) {
        for (key, value) in found {
            let position = match key {
                Key::Expected(position) => Some(*position),
                Key::Other(key) => {
                    self.position(&json::unquoted(&text[key.range()]).unwrap_or_default())
                }
            };
            let Some((name, shape)) = position.map(|at| &mut self.members[at]) else { continue };
            shape.see_json(
                text,
                *value,
                known.and_then(|known| known.field(name)).map(|field| &field.data_type),
                notations,
            );
        }
    }

    pub fn merge(&mut self, later: Self) {
        for (name, shape) in later.members {
            if let Some(position) = self.position(&name) {
                self.members[position].1.merge(shape);
            }
        }
    }
}

impl Shape {
    /// A column of text, of the type `known` if it has one.
    pub fn see_cells<'a>(
        &mut self,
        cells: impl Iterator<Item = &'a str>,
        known: Option<&DataType>,
        notations: &Notations,
    ) {
        let wanted = known.map_or(ANY_INFERRED | SHORT_YEAR, telling_kind);
        let is_settled =
            |seen: &Evidence| wanted == 0 || (known.is_none() && seen.is_plainly_text());
        self.plain.see(cells, wanted, notations, is_settled);
    }

    fn see_json(
        &mut self,
        text: &str,
        value: Span,
        known: Option<&DataType>,
        notations: &Notations,
    ) {
        let (json, bytes, open) = (&text[value.range()], text.as_bytes(), value.start as usize);
        let mut items = Vec::new();
        let item_type = match (bytes[open], known) {
            (b'n', _) => return,
            (b'{', None | Some(DataType::Struct(_))) => {
                let (object, mut found) = (self.object.get_or_insert_default(), Vec::new());
                let _ = object.scan(bytes, open, &mut found);
                return object.see(
                    text,
                    &found,
                    if let Some(DataType::Struct(fields)) = known { Some(fields) } else { None },
                    notations,
                );
            }
            (b'{', Some(DataType::Map { value, .. })) => {
                let _ = json::members(bytes, open, 0, &[], &mut |_, item| {
                    items.push(item);
                    None
                });
                Some(&**value)
            }
            (b'[', None | Some(DataType::Array { .. })) => {
                let _ = json::elements(bytes, open, 0, &mut |item| items.push(item));
                if let Some(DataType::Array { element, .. }) = known {
                    Some(&**element)
                } else {
                    None
                }
            }
            (b'"', None) if self.plain.is_plainly_text() => return,
            (b'"', _) => {
                let string = json::unquoted(json).unwrap_or_default();
                // A string is text, unless a pattern says that it is a date.
                let is_text = known.is_none()
                    && !(notations.has_pattern()
                        && Fits::of(&string, notations).0.in_notation(Notation::Pattern) != 0);
                return if is_text {
                    self.plain.see_word(json)
                } else {
                    self.see_cells([&*string].into_iter(), known, notations)
                };
            }
            _ => return self.see_cells([json].into_iter(), known, notations),
        };
        let shape = self.items.get_or_insert_default();
        items.into_iter().for_each(|item| shape.see_json(text, item, item_type, notations));
    }

    fn merge(&mut self, later: Self) {
        self.plain.merge(later.plain);
        later.items.into_iter().for_each(|items| self.items.get_or_insert_default().merge(*items));
        later
            .object
            .into_iter()
            .for_each(|object| self.object.get_or_insert_default().merge(*object));
    }
}
