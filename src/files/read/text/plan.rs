//! Decides each column's type and notation from the evidence, or says why it cannot.

use std::sync::OnceLock;

use foldhash::HashMap;

use super::evidence::{
    ANY_INFERRED, Evidence, INFERRED, Kinds, SHORT_YEAR, is_typed, telling_kind,
};
use super::notation::{Notation, Notations};
use super::shape::{MAX_KEYS, Object, Shape, quoted_key};
use crate::error::{Error, Result};
use crate::format::schema::{DataType, Field, Schema, fold_case};

/// What holds for all the columns of a read.
#[derive(Clone, Default)]
pub(super) struct Reading {
    pub notations: Notations,
    /// The plans rest on only the first rows.
    pub is_guess: bool,
}

/// How to read a column, or the values at one place in it.
pub(super) struct Plan {
    pub field: Field,
    /// With the names that lead to it, for messages.
    pub path: String,
    pub notation: Notation,
    /// For a struct: more fields than it has would be welcome.
    pub is_inferred: bool,
    /// For a struct of a given schema: other fields are passed over.
    pub ignores_others: bool,
    /// It is inferred, and had no value.
    pub is_empty: bool,
    /// A struct's fields, an array's elements, or a map's keys and values.
    pub children: Vec<Plan>,
    pub quoted_keys: Vec<String>,
    /// Decided once, as a writer converts every batch to the layout of its first.
    pub has_many_repeats: OnceLock<bool>,
    positions: HashMap<String, usize>,
}

impl Plan {
    fn new(field: Field, path: &str, is_inferred: bool, children: Vec<Plan>) -> Self {
        let names = || children.iter().map(|child| child.field.name.as_str());
        let (quoted_keys, positions) =
            (names().map(quoted_key).collect(), names().map(fold_case).zip(0..).collect());
        Self {
            field,
            path: path.to_owned(),
            notation: Notation::Standard,
            is_inferred,
            ignores_others: false,
            is_empty: false,
            children,
            quoted_keys,
            has_many_repeats: OnceLock::new(),
            positions,
        }
    }

    pub fn ignore_others(&mut self) {
        self.ignores_others = true;
        self.children.iter_mut().for_each(Self::ignore_others);
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).or_else(|| self.positions.get(&fold_case(name))).copied()
    }
}

/// Two notations that can read one value differently.
struct Rivals {
    notations: [Notation; 2],
    question: &'static str,
}

const NUMBERS: Rivals = Rivals {
    notations: [Notation::Grouped, Notation::DecimalComma],
    question: "it is not clear whether the decimal mark is a point or a comma; say which with the option decimal ('.' or ',')",
};
const DATES: Rivals = Rivals {
    notations: [Notation::MonthFirst, Notation::DayFirst],
    question: "it is not clear whether the month or the day comes first; say which with the option dateFormat (M/d/y or d/M/y), or timestampFormat",
};

pub(super) struct Planner<'a> {
    pub notations: &'a Notations,
    /// That of all the CSV files, which hints at their decimal mark.
    pub separator: &'a str,
    /// The given schema has every column and field.
    pub is_declared: bool,
    /// The notations that some column can only be in.
    pub habits: Vec<Notation>,
    has_grouping_points: bool,
    /// Later rows could change a plan without looking wrong in it.
    pub is_shaky: bool,
    pub notices: Vec<String>,
}

impl<'a> Planner<'a> {
    pub fn new(notations: &'a Notations, separator: &'a str, is_declared: bool) -> Self {
        Self {
            notations,
            separator,
            is_declared,
            habits: Vec::new(),
            has_grouping_points: false,
            is_shaky: false,
            notices: Vec::new(),
        }
    }

    /// The plan of whole records, with the columns that they have.
    pub fn root(&mut self, records: &Object, known: Option<&Schema>) -> Result<Plan> {
        for (name, Shape { plain, .. }) in &records.members {
            self.has_grouping_points |= plain.has_grouping_points && plain.words == 0;
            let known = known.and_then(|known| known.field(name));
            let wanted = known.map_or(ANY_INFERRED, |field| telling_kind(&field.data_type));
            let fits = |notation: &Notation| plain.fits.in_notation(*notation) & wanted != 0;
            for [a, b] in [NUMBERS.notations, DATES.notations] {
                if fits(&a) != fits(&b) && (known.is_some() || plain.words == 0) {
                    self.habits.extend([a, b].into_iter().find(fits));
                }
            }
        }
        self.is_shaky |= self.separator == ";" && !self.habits.contains(&Notation::Grouped);
        let children = self.members(records, known, "", false)?;
        Ok(Plan::new(Field::new("", DataType::Void), "", !self.is_declared, children))
    }

    fn members(
        &mut self,
        object: &Object,
        known: Option<&Schema>,
        prefix: &str,
        has_all_known: bool,
    ) -> Result<Vec<Plan>> {
        if object.members.len() > MAX_KEYS {
            return Err(Error::invalid(format!(
                "the objects at '{prefix}' have over {MAX_KEYS} different keys; give a schema that has a MAP or a VARIANT there"
            )));
        }
        let unseen = Shape::default();
        let declared = known
            .filter(|_| has_all_known || self.is_declared)
            .map_or(&[][..], |known| &known.fields);
        let listed =
            declared.iter().filter(|field| has_all_known || object.get(&field.name).is_some());
        let mut all: Vec<_> =
            listed.map(|field| (&field.name, object.get(&field.name).unwrap_or(&unseen))).collect();
        if !self.is_declared {
            let is_new = |name: &str| {
                declared.is_empty() || known.is_none_or(|known| known.field(name).is_none())
            };
            all.extend(
                object
                    .members
                    .iter()
                    .filter(|(name, _)| is_new(name))
                    .map(|(name, shape)| (name, shape)),
            );
        }
        let plan = |(name, shape): (&String, &Shape)| {
            self.plan(
                name,
                &format!("{prefix}{name}"),
                shape,
                known.and_then(|known| known.field(name)),
            )
        };
        all.into_iter().map(plan).collect()
    }

    pub fn plan(
        &mut self,
        name: &str,
        path: &str,
        shape: &Shape,
        known: Option<&Field>,
    ) -> Result<Plan> {
        let (unseen, no_members) = (Shape::default(), Object::default());
        let (items, object) = (
            shape.items.as_deref().unwrap_or(&unseen),
            shape.object.as_deref().unwrap_or(&no_members),
        );
        let has_plain = shape.plain.values + shape.plain.words > 0;
        let field = |data_type| Field {
            nullable: known.is_none_or(|known| known.nullable),
            ..Field::new(name, data_type)
        };
        let part = |data_type: &DataType| Field::new("", data_type.clone());
        let known_type = known.map(|known| &known.data_type);
        let (data_type, children) = match (known_type, has_plain, &shape.items, &shape.object) {
            (Some(DataType::Struct(_)), ..) | (None, false, None, Some(_)) => {
                let fields = if let Some(DataType::Struct(fields)) = known_type {
                    Some(fields)
                } else {
                    None
                };
                let children = self.members(object, fields, &format!("{path}."), true)?;
                if children.is_empty() {
                    self.is_shaky = true;
                    return Ok(Plan::new(field(DataType::String), path, true, children));
                }
                let fields = Schema::new(children.iter().map(|child| child.field.relaxed()));
                return Ok(Plan::new(
                    field(DataType::Struct(fields)),
                    path,
                    !self.is_declared,
                    children,
                ));
            }
            (Some(DataType::Array { .. }), ..) | (None, false, Some(_), None) => {
                let element = if let Some(DataType::Array { element, .. }) = known_type {
                    Some(part(element))
                } else {
                    None
                };
                let element = self.plan("", &format!("{path}[]"), items, element.as_ref())?;
                (DataType::array(element.field.data_type.clone()), vec![element])
            }
            (Some(DataType::Map { key, value, .. }), ..) => {
                let key = self.plan("", &format!("{path}[key]"), &unseen, Some(&part(key)))?;
                let value = self.plan("", &format!("{path}[]"), items, Some(&part(value)))?;
                (
                    DataType::map(key.field.data_type.clone(), value.field.data_type.clone()),
                    vec![key, value],
                )
            }
            (Some(data_type), ..) => {
                let notation = self.notation(path, &shape.plain, telling_kind(data_type), false)?;
                let fallback =
                    if self.notations.has_pattern_for(data_type) && !path.ends_with("[key]") {
                        Notation::Pattern
                    } else {
                        Notation::Standard
                    };
                return Ok(Plan {
                    notation: notation.unwrap_or(fallback),
                    ..Plan::new(field(data_type.clone()), path, false, Vec::new())
                });
            }
            (None, _, None, None) => {
                let (data_type, notation) = self.infer(path, &shape.plain)?;
                return Ok(Plan {
                    notation,
                    is_empty: !has_plain,
                    ..Plan::new(field(data_type), path, true, Vec::new())
                });
            }
            (None, ..) => {
                self.notices.push(format!("column '{path}' mixes objects, arrays or plain values, so it holds their JSON as text"));
                (DataType::String, Vec::new())
            }
        };
        Ok(Plan::new(field(data_type), path, known.is_none(), children))
    }

    fn infer(&mut self, path: &str, seen: &Evidence) -> Result<(DataType, Notation)> {
        let text = (DataType::String, Notation::Standard);
        let is_unit = |c: char| "$€£¥% ".contains(c);
        if let Some(word) = seen.first_word.as_ref().filter(|word| {
            word.contains(|c| c != ' ' && is_unit(c)) && is_typed(word.trim_matches(is_unit))
        }) {
            self.notices.push(format!(
                "column '{path}' is text because of the unit in values such as '{word}'"
            ));
            return Ok(text);
        }
        if seen.is_plainly_text() || seen.values == 0 {
            return Ok(text);
        }
        if let Some(word) = &seen.first_word {
            let is_otherwise_typed = seen.is_convincing && seen.fits.any() & ANY_INFERRED != 0;
            let is_total = ["total", "totals", "grand total", "sum"]
                .contains(&word.trim_end_matches(':').to_lowercase().as_str());
            if is_otherwise_typed && seen.words == 1 && is_total {
                return Err(Error::invalid(format!(
                    "column '{path}' has '{word}' among its values, so that row looks like one of totals; remove it, or give a schema, with the mode DROPMALFORMED to leave it out"
                )));
            }
            if is_otherwise_typed && seen.words < seen.values {
                self.notices.push(format!("column '{path}' is text because of values such as '{word}'; the option nullValue or a schema gives it a type"));
            }
            return Ok(text);
        }
        if seen.fits.any() == SHORT_YEAR {
            return Err(Error::invalid(format!(
                "column '{path}' has dates with a year of two digits, such as '{}'; give their pattern with the option dateFormat, such as M/d/yy, or a schema that makes them text",
                seen.unusual.as_deref().unwrap_or_default()
            )));
        }
        let notation =
            if seen.is_convincing { self.notation(path, seen, ANY_INFERRED, true)? } else { None };
        self.is_shaky |= notation.is_none();
        let narrowest = |notation| {
            INFERRED
                .into_iter()
                .find(|(kind, _)| seen.fits.in_notation(notation) & kind != 0)
                .map(|(_, found)| (found, notation))
        };
        Ok(notation.and_then(narrowest).unwrap_or(text))
    }

    /// The one in which all the values are of a `wanted` kind, if there is one.
    fn notation(
        &mut self,
        path: &str,
        seen: &Evidence,
        wanted: Kinds,
        is_inferred: bool,
    ) -> Result<Option<Notation>> {
        let fits = |notation| {
            seen.values > 0
                && self.notations.allows(notation)
                && seen.fits.in_notation(notation) & wanted != 0
        };
        let unclear = |rivals: &Rivals| {
            let example =
                seen.two_way.as_ref().or(seen.unusual.as_ref()).map_or("", String::as_str);
            Error::invalid(format!(
                "column '{path}' has values such as '{example}', and {}",
                rivals.question
            ))
        };
        let habits =
            |rivals: &Rivals| rivals.notations.map(|notation| self.habits.contains(&notation));
        let [has_points, has_commas] = habits(&NUMBERS);
        let chosen = if fits(Notation::Pattern) {
            Some(Notation::Pattern)
        } else if fits(Notation::Standard) {
            // `1.234` may be a thousand times as much.
            match (seen.two_way.is_some() && fits(Notation::DecimalComma), has_points, has_commas) {
                (true, false, true) => Some(Notation::DecimalComma),
                (true, true, true) => return Err(unclear(&NUMBERS)),
                (true, false, false) if self.separator == ";" => return Err(unclear(&NUMBERS)),
                _ => Some(Notation::Standard),
            }
        } else if let Some(rivals) =
            [&NUMBERS, &DATES].into_iter().find(|rivals| rivals.notations.into_iter().any(fits))
        {
            let [first, second] = rivals.notations;
            match ([fits(first), fits(second)], habits(rivals)) {
                // Between commas, `1,2` is as likely a list.
                ([false, _], _)
                    if second == Notation::DecimalComma
                        && is_inferred
                        && self.separator == ","
                        && !(self.notations.has_decimal_comma || self.has_grouping_points) =>
                {
                    has_points.then_some(None).ok_or_else(|| unclear(rivals))?
                }
                ([false, _], _) | ([true, true], [false, true]) => Some(second),
                ([_, false], _) | (_, [true, false]) => Some(first),
                _ if seen.two_way.is_none() => Some(first),
                _ => return Err(unclear(rivals)),
            }
        } else if !is_inferred {
            // The odd values out are the bad records.
            use Notation::*;
            let allowed = [Pattern, Standard, Grouped, DecimalComma, MonthFirst, DayFirst]
                .into_iter()
                .filter(|one| self.notations.allows(*one));
            match allowed.min_by_key(|one| seen.misses[*one as usize]).filter(|_| seen.values > 0) {
                Some(DecimalComma) if seen.two_way.is_some() => return Err(unclear(&NUMBERS)),
                Some(MonthFirst | DayFirst) if seen.two_way.is_some() => {
                    return Err(unclear(&DATES));
                }
                commonest => commonest,
            }
        } else {
            None
        };
        let points_group =
            self.separator == ";" || self.notations.has_decimal_comma || self.has_grouping_points;
        if let (Some(Notation::DecimalComma), Some(example), false) =
            (chosen, &seen.lone_point, points_group)
        {
            return Err(Error::invalid(format!(
                "column '{path}' has values such as '{example}' beside decimal commas, and {}",
                NUMBERS.question
            )));
        }
        self.is_shaky |= seen.two_way.is_some() && fits(Notation::DecimalComma)
            || !matches!(chosen, None | Some(Notation::Standard | Notation::Pattern));
        Ok(chosen)
    }
}
