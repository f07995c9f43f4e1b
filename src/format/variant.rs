//! Variant values as Arrow holds them: a struct of two binaries, `metadata` and `value`.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, Fields};
use parquet_variant::{ObjectFieldBuilder, Variant, VariantBuilderExt, VariantDecimal16};
use parquet_variant::{VariantDecimal4, VariantDecimal8};
use parquet_variant_compute::{VariantArray, VariantArrayBuilder, unshred_variant};
use serde_json::value::RawValue;

use super::schema::Schema;
use crate::error::{Error, Result};

pub(crate) const EXTENSION_NAME: &str = "arrow.parquet.variant";
const METADATA: &str = "metadata";
const VALUE: &str = "value";
/// Spark's mark on the `metadata` field. Unlike an extension name it is part of the type, so no
/// expression loses it.
const MARK: &str = "variant";
const MAX_DEPTH: usize = 64;

static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
    let part = |name| ArrowField::new(name, ArrowType::Binary, false);
    let mark = HashMap::from([(MARK.to_owned(), "true".to_owned())]);
    Fields::from(vec![part(METADATA).with_metadata(mark), part(VALUE)])
});

pub(crate) fn arrow_type() -> ArrowType {
    ArrowType::Struct(FIELDS.clone())
}

pub(crate) fn is_marked(data_type: &ArrowType) -> bool {
    matches!(data_type, ArrowType::Struct(fields)
        if fields.find(METADATA).is_some_and(|(_, field)| field.metadata().contains_key(MARK)))
}

/// Whether a struct has the fields of a variant, shredded or not.
pub(crate) fn is_spelled_out(fields: &Schema) -> bool {
    let is_part = |name: &str| [METADATA, VALUE, "typed_value"].contains(&name);
    fields.fields.len() > 1
        && fields.field(METADATA).is_some()
        && fields.fields.iter().all(|field| is_part(&field.name))
}

/// Any of Parquet's layouts of a variant, in the one that [`arrow_type`] describes.
pub(crate) fn assemble(array: &dyn Array) -> Result<ArrayRef> {
    let whole = unshred_variant(&VariantArray::try_new(array)?)?;
    let parts = [whole.metadata_column(), whole.value_column()];
    let parts = parts.into_iter().map(|part| cast(part, &ArrowType::Binary));
    let parts = parts.collect::<Result<_, _>>()?;
    Ok(Arc::new(StructArray::try_new(FIELDS.clone(), parts, whole.nulls().cloned())?))
}

/// The checked value in a row of an assembled array, unless that is NULL.
pub(crate) fn value_at(array: &StructArray, row: usize) -> Result<Option<Variant<'_, '_>>> {
    let part = |index: usize| array.column(index).as_binary::<i32>().value(row);
    let value = array.is_valid(row).then(|| Variant::try_new(part(0), part(1)));
    value.transpose().map_err(|error| Error::invalid(format!("a variant is malformed ({error})")))
}

/// Parses each text as JSON. `on_fault` hears of those that are not, which become NULL.
pub(crate) fn parse_json<'a, E: From<Error>>(
    texts: impl ExactSizeIterator<Item = Option<&'a str>>,
    on_fault: impl Fn(usize, Error) -> Result<(), E>,
) -> Result<ArrayRef, E> {
    let mut builder = VariantArrayBuilder::new(texts.len());
    for (row, text) in texts.enumerate() {
        let append_whole = |text| append(parsed::<&RawValue>(text)?.get(), &mut builder, 0);
        match text.map(append_whole) {
            Some(Ok(())) => continue,
            Some(Err(error)) => on_fault(row, error)?,
            None => {}
        }
        builder.append_null();
    }
    Ok(assemble(builder.build().inner())?)
}

fn parsed<'a, T: serde::Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Error::invalid(error.to_string()))
}

/// The library's own parser passes every fraction and every large number through a double.
fn append(json: &str, to: &mut impl VariantBuilderExt, depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::invalid(format!("it is nested more than {MAX_DEPTH} deep")));
    }
    match json.as_bytes()[0] {
        b'{' => {
            let mut object = to.try_new_object()?;
            for (key, value) in parsed::<BTreeMap<String, &RawValue>>(json)? {
                append(value.get(), &mut ObjectFieldBuilder::new(&key, &mut object), depth + 1)?;
            }
            object.finish();
        }
        b'[' => {
            let mut list = to.try_new_list()?;
            for element in parsed::<Vec<&RawValue>>(json)? {
                append(element.get(), &mut list, depth + 1)?;
            }
            list.finish();
        }
        b'"' => to.append_value(parsed::<String>(json)?.as_str()),
        b'n' => to.append_value(Variant::Null),
        b't' | b'f' => to.append_value(json == "true"),
        _ => to.append_value(
            exact_number(json).map_or_else(|| parsed::<f64>(json).map(Into::into), Ok)?,
        ),
    }
    Ok(())
}

/// The narrowest integer or decimal with these digits, as Spark chooses.
fn exact_number(digits: &str) -> Option<Variant<'static, 'static>> {
    if let Ok(whole) = digits.parse::<i64>() {
        let narrow = i8::try_from(whole).map(Variant::from);
        let narrow = narrow.or_else(|_| i16::try_from(whole).map(Variant::from));
        return Some(
            narrow.or_else(|_| i32::try_from(whole).map(Variant::from)).unwrap_or(whole.into()),
        );
    }
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let unscaled: i128 = [whole, fraction].concat().parse().ok()?;
    let scale = u8::try_from(fraction.len()).ok()?;
    let small = || Some(VariantDecimal4::try_new(unscaled.try_into().ok()?, scale).ok()?.into());
    let medium = || Some(VariantDecimal8::try_new(unscaled.try_into().ok()?, scale).ok()?.into());
    small()
        .or_else(medium)
        .or_else(|| Some(VariantDecimal16::try_new(unscaled, scale).ok()?.into()))
}
