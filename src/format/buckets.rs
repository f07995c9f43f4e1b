//! Buckets: rows hashed into files by some columns, so that a lookup reads one file of many.
//!
//! A table's properties say how to write. Each file's tag says how it was written, so files from
//! other engines, or from before a change, are simply read.

use arrow::array::{Array, ArrayRef, AsArray, Int32Array};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType as ArrowType, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
};

use super::action::DataFile;
use super::definition::Definition;
use super::schema::{DataType, Field, Schema};
use crate::error::{Error, Result};

pub(crate) const COLUMNS: &str = "lakebed.bucketBy";
pub(crate) const COUNT: &str = "lakebed.buckets";
pub(crate) const TAG: &str = "lakebed.bucket";
pub(super) const MAX_COUNT: usize = 100_000;

#[derive(Clone)]
pub(crate) struct Buckets {
    pub fields: Vec<Field>,
    pub count: u32,
    /// The stored names and the types, both of which the hash depends on.
    signature: String,
}

impl Buckets {
    /// An error if the properties do not fit the table, as after another engine's change.
    pub fn of(table: &Definition) -> Result<Option<Self>> {
        let (paths, count) =
            match (&table.properties.bucket_columns[..], table.properties.bucket_count) {
                ([], None) => return Ok(None),
                (paths @ [_, ..], Some(count)) => (paths, count),
                _ => {
                    return Err(Error::invalid(format!(
                        "the properties {COLUMNS} and {COUNT} are set and unset together"
                    )));
                }
            };
        let names =
            table.schema.require_all(&paths.iter().map(|path| path.join(".")).collect::<Vec<_>>());
        let field = |name: &String| match table.data_schema.field(name) {
            Some(field) if !field.data_type.is_nested() && !field.data_type.is_float() => {
                Ok(field.clone())
            }
            Some(field) => Err(Error::invalid(format!("'{name}' is {}", field.data_type))),
            None => Err(Error::invalid(format!("'{name}' is a partition column"))),
        };
        let fields: Result<Vec<_>> = names.and_then(|names| names.iter().map(field).collect());
        let fields = fields.map_err(|error| error.context("cannot bucket"))?;
        let signature =
            Schema::new(fields.iter().map(|f| Field::new(f.stored_name(), f.data_type.clone())))
                .to_string();
        Ok(Some(Self { fields, count, signature }))
    }

    /// The bucket of each row of the bucket columns.
    pub fn assign(&self, columns: &[ArrayRef]) -> Result<Int32Array> {
        Ok(hash(columns)?.into_iter().map(|hash| bucket_of(hash, self.count) as i32).collect())
    }

    pub fn tag(&self, bucket: u32, count: u32) -> String {
        format!("{bucket}/{count} {}", self.signature)
    }

    /// A file's bucket and the number of buckets then, if it was hashed by the same columns.
    pub fn of_file(&self, file: &DataFile) -> Option<(u32, u32)> {
        let (numbers, signature) = file.tags.as_ref()?.get(TAG)?.as_ref()?.split_once(' ')?;
        let (bucket, count) = numbers.split_once('/').filter(|_| signature == self.signature)?;
        Some((bucket.parse().ok()?, count.parse().ok()?)).filter(|(bucket, count)| bucket < count)
    }
}

pub(crate) fn bucket_of(hash: i32, count: u32) -> u32 {
    i64::from(hash).rem_euclid(count.into()) as u32
}

/// Spark's `hash` of each row: 32-bit Murmur3 from the seed 42, with NULLs left out.
pub(crate) fn hash(columns: &[ArrayRef]) -> Result<Vec<i32>> {
    let mut hashes = vec![42; columns.first().map_or(0, |column| column.len())];
    for column in columns {
        let hashes = &mut hashes;
        let as_type = |to| cast(column, &to);
        match DataType::from_arrow(column.data_type())? {
            DataType::Void => {}
            DataType::Boolean
            | DataType::Byte
            | DataType::Short
            | DataType::Integer
            | DataType::Date => mix_in(
                hashes,
                as_type(ArrowType::Int32)?.as_primitive::<Int32Type>(),
                i32::to_le_bytes,
            ),
            DataType::Long | DataType::Timestamp | DataType::TimestampNtz => mix_in(
                hashes,
                as_type(ArrowType::Int64)?.as_primitive::<Int64Type>(),
                i64::to_le_bytes,
            ),
            // Adding zero turns -0.0 into it.
            DataType::Float => {
                mix_in(hashes, as_type(ArrowType::Float32)?.as_primitive::<Float32Type>(), |x| {
                    (x + 0.0).to_le_bytes()
                })
            }
            DataType::Double => {
                mix_in(hashes, as_type(ArrowType::Float64)?.as_primitive::<Float64Type>(), |x| {
                    (x + 0.0).to_le_bytes()
                })
            }
            ref decimal @ DataType::Decimal { precision, .. } => {
                let values = as_type(decimal.to_arrow())?;
                match precision {
                    ..=18 => mix_in(hashes, values.as_primitive::<Decimal128Type>(), |unscaled| {
                        (unscaled as i64).to_le_bytes()
                    }),
                    _ => mix_in(hashes, values.as_primitive::<Decimal128Type>(), shortest_bytes),
                }
            }
            DataType::String => {
                mix_in(hashes, as_type(ArrowType::Utf8View)?.as_string_view(), str::as_bytes)
            }
            DataType::Binary => {
                mix_in(hashes, as_type(ArrowType::BinaryView)?.as_binary_view(), |bytes| bytes)
            }
            nested => return Err(Error::unsupported(format!("{nested} cannot be hashed"))),
        }
    }
    Ok(hashes.into_iter().map(|hash| hash as i32).collect())
}

/// Big-endian two's complement, as Java gives a big integer.
fn shortest_bytes(value: i128) -> Vec<u8> {
    let sign_bits = if value < 0 { value.leading_ones() } else { value.leading_zeros() };
    value.to_be_bytes()[(sign_bits as usize - 1) / 8..].to_vec()
}

fn mix_in<T, B: AsRef<[u8]>>(
    hashes: &mut [u32],
    values: impl IntoIterator<Item = Option<T>>,
    bytes: impl Fn(T) -> B,
) {
    for (hash, value) in hashes.iter_mut().zip(values) {
        *hash = value.map_or(*hash, |value| murmur3(bytes(value).as_ref(), *hash));
    }
}

/// Unlike the standard one, Spark's takes each byte after the last whole word as a signed word.
#[inline]
fn murmur3(bytes: &[u8], seed: u32) -> u32 {
    let (words, rest) = bytes.as_chunks::<4>();
    let words = words
        .iter()
        .map(|word| u32::from_le_bytes(*word))
        .chain(rest.iter().map(|byte| *byte as i8 as u32));
    let mix = |hash: u32, word: u32| {
        let word = word.wrapping_mul(0xCC9E_2D51).rotate_left(15).wrapping_mul(0x1B87_3593);
        (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xE654_6B64)
    };
    let hash = words.fold(seed, mix) ^ bytes.len() as u32;
    let hash = (hash ^ hash >> 16).wrapping_mul(0x85EB_CA6B);
    let hash = (hash ^ hash >> 13).wrapping_mul(0xC2B2_AE35);
    hash ^ hash >> 16
}
