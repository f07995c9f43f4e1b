//! Converts Arrow arrays to a Delta type without changing any value.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, ListArray, MapArray, StructArray, make_array,
    new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::{
    DataType as ArrowType, Decimal64Type, Decimal128Type, Float32Type, Float64Type, TimeUnit,
};
use arrow::util::display::array_value_to_string;

use super::arrow_types::{list_element, map_entries, map_entry_fields, struct_fields};
use super::evolution::{convertible, type_mismatch, unknown_column};
use super::nan::with_one_nan;
use super::nested::{visible_elements, visible_member};
use super::parquet_names::UNUSED_PREFIX;
use super::schema::{DataType, Schema};
use super::{text, variant};
use crate::error::{Error, Result};

/// Whether strings convert to and from other types, as they do in text files and SQL.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Strings {
    Keep,
    Convert,
    /// As `Convert`, and a variant is spelled as JSON. In SQL, Spark would keep that as a string.
    ConvertAndParseJson,
}

/// Why a column could not be converted.
pub(crate) struct Rejection {
    /// The first row at fault, unless the column's type is.
    pub row: Option<usize>,
    pub error: Error,
}

impl<E: Into<Error>> From<E> for Rejection {
    fn from(error: E) -> Self {
        Self { row: None, error: error.into() }
    }
}

impl Rejection {
    pub fn at(row: usize, message: String) -> Self {
        Self { row: Some(row), error: Error::invalid(message) }
    }

    /// The error, led by what `place` calls the row at fault.
    pub fn located(self, place: impl Fn(usize) -> String) -> Error {
        match self.row {
            Some(row) => self.error.context(place(row)),
            None => self.error,
        }
    }

    /// Turns the position of a list's element into the position of the list.
    fn in_list(self, offsets: &OffsetBuffer<i32>) -> Self {
        let list_of = |element| offsets.partition_point(|&start| start as usize <= element) - 1;
        Self { row: self.row.map(list_of), ..self }
    }
}

type Converted = Result<ArrayRef, Rejection>;

/// Converts `array`, the column called `name`, to the Arrow type of `to`. Struct fields match by
/// name, and NOT NULL is enforced inside the column.
pub(crate) fn convert(array: &ArrayRef, to: &DataType, name: &str, strings: Strings) -> Converted {
    let mismatch =
        || Ok::<_, Error>(type_mismatch(name, &DataType::from_arrow(array.data_type())?, to));
    match (array.data_type(), to) {
        (ArrowType::Null, _) => Ok(new_null_array(&to.to_arrow(), array.len())),
        (ArrowType::Dictionary(_, values), _) => convert(&cast(array, values)?, to, name, strings),
        (ArrowType::RunEndEncoded(_, values), _) => {
            convert(&cast(array, values.data_type())?, to, name, strings)
        }
        (_, DataType::Variant) => convert_variant(array, name, strings),
        (_, DataType::Void) if array.logical_null_count() == array.len() => {
            Ok(new_null_array(&ArrowType::Null, array.len()))
        }
        (_, DataType::Void) => Err(mismatch()?.into()),
        (ArrowType::Struct(_), DataType::Struct(schema)) => {
            convert_struct(array.as_struct(), schema, name, strings)
        }
        (
            ArrowType::List(item)
            | ArrowType::LargeList(item)
            | ArrowType::ListView(item)
            | ArrowType::LargeListView(item)
            | ArrowType::FixedSizeList(item, _),
            DataType::Array { element, contains_null },
        ) => {
            let list = cast(array, &ArrowType::List(item.clone()))?;
            let list = list.as_list::<i32>();
            let (offsets, values) = visible_elements(list.offsets(), list.nulls(), list.values())?;
            let values = convert_elements(&values, element, *contains_null, name, strings)
                .map_err(|rejection| rejection.in_list(&offsets))?;
            Ok(Arc::new(ListArray::try_new(
                list_element(element),
                offsets,
                values,
                list.nulls().cloned(),
            )?))
        }
        (ArrowType::Map(..), DataType::Map { key, value, value_contains_null }) => {
            let map = array.as_map();
            let entries: ArrayRef = Arc::new(map.entries().clone());
            let (offsets, entries) = visible_elements(map.offsets(), map.nulls(), &entries)?;
            let part = |index, to, nullable| {
                convert_elements(entries.as_struct().column(index), to, nullable, name, strings)
                    .map_err(|rejection| rejection.in_list(&offsets))
            };
            let parts = vec![part(0, key, false)?, part(1, value, *value_contains_null)?];
            let entries = StructArray::try_new(map_entry_fields(key, value), parts, None)?;
            Ok(Arc::new(MapArray::try_new(
                map_entries(key, value),
                offsets,
                entries,
                map.nulls().cloned(),
                false,
            )?))
        }
        (from, to) if from.is_nested() || to.is_nested() => Err(mismatch()?.into()),
        _ => convert_primitive(array, to, name, strings).map(|array| with_one_nan(&array)),
    }
}

/// Refuses a NULL in `array`, except where `parent`, the struct that holds it, is NULL itself.
pub(crate) fn check_not_null(
    array: &dyn Array,
    parent: Option<&NullBuffer>,
    name: &str,
) -> Result<(), Rejection> {
    let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) else {
        return Ok(());
    };
    match (0..array.len()).find(|&row| nulls.is_null(row) && parent.is_none_or(|p| p.is_valid(row)))
    {
        Some(row) => Err(Rejection::at(
            row,
            format!("column '{name}' is NOT NULL, but the data has a NULL in it"),
        )),
        None => Ok(()),
    }
}

/// Arrow does not keep a decimal within its declared digits, and Parquet would cut it silently.
pub(crate) fn check_precision(
    array: &dyn Array,
    to: &DataType,
    name: &str,
) -> Result<(), Rejection> {
    fn first_too_large<T: ArrowPrimitiveType<Native: Into<i128>>>(
        array: &dyn Array,
        limit: u128,
    ) -> Option<usize> {
        let values = array.as_primitive_opt::<T>()?.values();
        let too_large = |value: &T::Native| (*value).into().unsigned_abs() >= limit;
        let any = values.iter().fold(false, |any, value| any | too_large(value));
        (0..if any { values.len() } else { 0 })
            .find(|&row| array.is_valid(row) && too_large(&values[row]))
    }

    let DataType::Decimal { precision, .. } = to else { return Ok(()) };
    let limit = 10u128.pow((*precision).into());
    match first_too_large::<Decimal64Type>(array, limit)
        .or_else(|| first_too_large::<Decimal128Type>(array, limit))
    {
        Some(row) => Err(Rejection::at(
            row,
            format!("column '{name}' is {to}, but a value has more than {precision} digits"),
        )),
        None => Ok(()),
    }
}

fn convert_elements(
    values: &ArrayRef,
    to: &DataType,
    nullable: bool,
    name: &str,
    strings: Strings,
) -> Converted {
    let values = convert(values, to, name, strings)?;
    if !nullable {
        check_not_null(&values, None, &format!("{name}[]"))?;
    }
    Ok(values)
}

fn convert_variant(array: &ArrayRef, name: &str, strings: Strings) -> Converted {
    let reject =
        |row, error| Rejection::at(row, format!("column '{name}' is variant, but {error}"));
    match DataType::from_arrow(array.data_type())? {
        DataType::Variant if *array.data_type() == variant::arrow_type() => Ok(array.clone()),
        DataType::String if strings == Strings::ConvertAndParseJson => {
            let texts = cast(array, &ArrowType::Utf8View)?;
            variant::parse_json(texts.as_string_view().iter(), |row, error| {
                Err(reject(row, error.context(format_args!("'{}' is not JSON", brief(array, row)))))
            })
        }
        from if convertible(&from, &DataType::Variant) => {
            let assembled =
                variant::assemble(array).map_err(|e| e.context(format_args!("column '{name}'")))?;
            for row in 0..assembled.len() {
                variant::value_at(assembled.as_struct(), row)
                    .map_err(|error| reject(row, error))?;
            }
            Ok(assembled)
        }
        from => Err(type_mismatch(name, &from, &DataType::Variant).into()),
    }
}

fn convert_struct(array: &StructArray, to: &Schema, name: &str, strings: Strings) -> Converted {
    let mut columns: Vec<Option<ArrayRef>> = vec![None; to.fields.len()];
    let is_used =
        |(field, _): &(&arrow::datatypes::FieldRef, _)| !field.name().starts_with(UNUSED_PREFIX);
    for (field, child) in array.fields().iter().zip(array.columns()).filter(is_used) {
        // What lies under a NULL struct must not fail a conversion.
        let child = visible_member(array, child)?;
        let missing = || unknown_column(&format!("{name}.{}", field.name()), to);
        columns[to.position(field.name()).ok_or_else(missing)?] = Some(child);
    }
    let mut converted = Vec::new();
    for (field, column) in to.fields.iter().zip(columns) {
        let name = format!("{name}.{}", field.name);
        let column = column.unwrap_or_else(|| new_null_array(&ArrowType::Null, array.len()));
        let column = convert(&column, &field.data_type, &name, strings)?;
        if !field.nullable {
            check_not_null(&column, array.nulls(), &name)?;
        }
        converted.push(column);
    }
    let nulls = array.nulls().cloned();
    Ok(Arc::new(StructArray::try_new_with_length(
        struct_fields(to),
        converted,
        nulls,
        array.len(),
    )?))
}

fn convert_primitive(array: &ArrayRef, to: &DataType, name: &str, strings: Strings) -> Converted {
    let target = to.to_arrow();
    if *array.data_type() == target {
        return check_precision(array, to, name).map(|()| array.clone());
    }
    if *to == DataType::String && strings != Strings::Keep && array.data_type().is_primitive() {
        return Ok(cast(array, &target)?);
    }
    let from = DataType::from_arrow(array.data_type())
        .map_err(|e| e.context(format_args!("column '{name}'")))?;
    let (converted, changed_row) = match (&from, to) {
        (DataType::String, DataType::String) | (DataType::Binary, DataType::Binary) => {
            return Ok(cast(array, &target)?);
        }
        (DataType::Boolean, DataType::String) if strings != Strings::Keep => {
            return Ok(cast(array, &target)?);
        }
        (DataType::String, _) if strings != Strings::Keep => {
            let strings = cast(array, &ArrowType::Utf8)?;
            let parsed = text::parse(strings.as_string(), to);
            let row = text::lost_rows(&strings, &parsed).next();
            (parsed, row)
        }
        // In SQL a number with a point is a decimal, and means the nearest float just as text does.
        (DataType::Decimal { .. }, _) if strings != Strings::Keep && to.is_float() => {
            return convert_primitive(&cast(array, &ArrowType::Utf8)?, to, name, strings);
        }
        _ if convertible(&from, to) => cast_and_back(array, &target)?,
        _ => return Err(type_mismatch(name, &from, to).into()),
    };
    let Some(row) = changed_row else { return Ok(converted) };
    let value = brief(array, row);
    let message = match array.data_type() {
        _ if from == DataType::String => {
            format!("column '{name}' is {to}, but '{value}' is not a valid {to}")
        }
        ArrowType::Timestamp(TimeUnit::Nanosecond, _) if *to != DataType::Date => format!(
            "column '{name}' holds nanoseconds ({value}), but Delta stores microseconds; cast it \
             to a microsecond timestamp to drop them: CAST(`{name}` AS {})",
            to.to_string().to_uppercase()
        ),
        _ => format!(
            "column '{name}' is {to}, which cannot hold {value} exactly; round or cast it first"
        ),
    };
    Err(Rejection::at(row, message))
}

/// Casts, and finds the first row that does not come back the same.
fn cast_and_back(array: &ArrayRef, target: &ArrowType) -> Result<(ArrayRef, Option<usize>)> {
    // A zone only labels an instant, and wall-clock times are taken as UTC, so zones play no part.
    let original = relabel(array, without_zone(array.data_type()))?;
    let converted = cast(&original, &without_zone(target))?;
    let changed = distinct(&original, &cast(&converted, original.data_type())?)?;
    let row =
        changed.values().set_indices().find(|&row| !reads_the_same(&original, &converted, row));
    Ok((relabel(&converted, target.clone())?, row))
}

/// Floating-point conversions that change bits but not what a person would read: the double 0.1
/// as a float, or -0.0 as an integer.
fn reads_the_same(original: &dyn Array, converted: &dyn Array, row: usize) -> bool {
    let double = |array: &dyn Array| match array.data_type() {
        _ if array.is_null(row) => None,
        ArrowType::Float32 => {
            array.as_primitive::<Float32Type>().value(row).to_string().parse().ok()
        }
        ArrowType::Float64 => Some(array.as_primitive::<Float64Type>().value(row)),
        _ => None,
    };
    match (double(original), double(converted)) {
        (Some(a), Some(b)) => a == b || (a.is_nan() && b.is_nan()),
        (Some(a), None) => a == 0.0 && converted.is_valid(row),
        _ => false,
    }
}

fn without_zone(data_type: &ArrowType) -> ArrowType {
    match data_type {
        ArrowType::Timestamp(unit, _) => ArrowType::Timestamp(*unit, None),
        other => other.clone(),
    }
}

fn relabel(array: &ArrayRef, data_type: ArrowType) -> Result<ArrayRef> {
    if *array.data_type() == data_type {
        return Ok(array.clone());
    }
    Ok(make_array(array.to_data().into_builder().data_type(data_type).build()?))
}

/// A value as a message shows it.
pub(crate) fn brief(array: &dyn Array, row: usize) -> String {
    const SHOWN_CHARS: usize = 80;
    let text = array_value_to_string(array, row).unwrap_or_else(|_| "a value out of range".into());
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}

/// The first values of a row, as a message shows them.
#[cfg(feature = "engine")]
pub(crate) fn describe_row(batch: &arrow::array::RecordBatch, row: usize) -> String {
    const SHOWN_COLUMNS: usize = 8;
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let mut columns = columns.filter(|(field, _)| !field.name().starts_with("__lakebed"));
    let show = |(field, values): (&arrow::datatypes::FieldRef, &ArrayRef)| {
        let is_null = values.logical_nulls().is_some_and(|nulls| nulls.is_null(row));
        let text = if is_null { "NULL".into() } else { brief(values, row) };
        format!("{} = {}", field.name(), if text.is_empty() { "''" } else { &text })
    };
    let mut shown: Vec<_> = columns.by_ref().take(SHOWN_COLUMNS).map(show).collect();
    shown.extend(columns.next().map(|_| "...".into()));
    shown.join(", ")
}
