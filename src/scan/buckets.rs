//! Rules out the files of other buckets, when a predicate names the values of the bucket columns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::{concat, take};

use super::predicate::{Column, Comparison, Predicate};
use crate::format::action::DataFile;
use crate::format::buckets::{self, Buckets, bucket_of};
use crate::format::cast::{Strings, convert};
use crate::format::definition::Definition;
use crate::format::schema::{DataType, Field, same_name};

/// With more combinations of values than this, hardly a bucket would be left out.
const MAX_KEYS: usize = 100_000;

pub(super) struct BucketFilter {
    buckets: Buckets,
    hashes: Vec<i32>,
}

/// The values to which a conjunct confines a column.
fn values_of(conjunct: &Predicate, field: &Field) -> Option<ArrayRef> {
    let is_it =
        |column: &Column| matches!(&column.path[..], [name] if same_name(name, &field.name));
    let parts: Vec<_> = match conjunct {
        Predicate::Compare(column, Comparison::Eq, value) if is_it(column) => {
            vec![value.to_array()]
        }
        Predicate::In(column, values) if is_it(column) => {
            values.iter().map(|value| value.to_array()).collect()
        }
        Predicate::InArray(column, values) if is_it(column) => vec![values.clone()],
        Predicate::Or(alternatives) => {
            alternatives.iter().map(|one| values_of(one, field)).collect::<Option<_>>()?
        }
        _ => return None,
    };
    // Several integers equal one double, and several strings one number.
    let strings =
        if field.data_type == DataType::String { Strings::Keep } else { Strings::Convert };
    let exact = |part: &ArrayRef| {
        convert(part, &field.data_type, "", strings)
            .ok()
            .filter(|_| !part.data_type().is_floating())
    };
    let parts: Vec<_> = parts.iter().map(exact).collect::<Option<_>>()?;
    concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>()).ok()
}

impl BucketFilter {
    pub fn of(conjuncts: &[Predicate], table: &Definition) -> Option<Self> {
        let buckets = Buckets::of(table).ok()??;
        let confined = |field| conjuncts.iter().find_map(|conjunct| values_of(conjunct, field));
        let lists: Vec<_> = buckets.fields.iter().map(confined).collect::<Option<_>>()?;
        let keys = lists
            .iter()
            .try_fold(1usize, |keys, list| keys.checked_mul(list.len()))
            .filter(|keys| (1..=MAX_KEYS).contains(keys))?;
        let mut stride = 1;
        let combined = |list: &ArrayRef| {
            let positions = UInt32Array::from_iter_values(
                (0..keys).map(|key| (key / stride % list.len()) as u32),
            );
            stride *= list.len();
            take(list, &positions, None).ok()
        };
        let hashes =
            buckets::hash(&lists.iter().map(combined).collect::<Option<Vec<_>>>()?).ok()?;
        Some(Self { buckets, hashes })
    }

    pub fn describe(&self) -> String {
        let names: Vec<_> = self.buckets.fields.iter().map(|field| field.name.as_str()).collect();
        format!("the bucket of {}", names.join(", "))
    }

    pub fn retain(&self, files: &mut Vec<Arc<DataFile>>) {
        let mut wanted = HashMap::<u32, HashSet<u32>>::new();
        files.retain(|file| {
            self.buckets.of_file(file).is_none_or(|(bucket, count)| {
                let of_keys = || self.hashes.iter().map(|hash| bucket_of(*hash, count)).collect();
                wanted.entry(count).or_insert_with(of_keys).contains(&bucket)
            })
        });
    }
}
