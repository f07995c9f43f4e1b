//! The values that a merge's source joins on, and the files and pages that they rule out.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, make_comparator};
use arrow::compute::{SortOptions, cast, concat, partition, sort, sort_limit};
use futures::{StreamExt, TryStreamExt, stream};

use crate::engine::condition::JoinKey;
use crate::engine::file_reader::DataFileReader;
use crate::engine::fragment::Sql;
use crate::engine::key_filter::{self, MAY_BE_KEY};
use crate::engine::layout::engine_field;
use crate::engine::page_skipping::rows_without;
use crate::error::{Error, Result};
use crate::format::action::DataFile;
use crate::format::cast::{Strings, brief, convert};
use crate::format::deletion_vector::Positions;
use crate::format::value::Value;
use crate::log::file_rows::{FileRows, Rows};
use crate::ops::change::scope::Scope;
use crate::ops::change::source_chunk::{SourceChunk, id_of, place_of};
use crate::scan::predicate::Predicate;
use crate::storage::{CONCURRENT_REQUESTS, Storage};

/// With more source rows than this, files are pruned by the keys' range and not by each key.
pub(super) const MAX_LISTED_KEYS: u64 = 100_000;

pub(super) struct SourceKeys {
    /// True for every row of the table that may match.
    pub predicate: Predicate,
    /// The top-level columns that have to hold one of some sorted values.
    listed: Vec<(String, ArrayRef)>,
}

/// `None` if a value cannot be computed, which the join reports if it matters.
fn values_of(key: &JoinKey, chunk: &SourceChunk) -> Option<Vec<ArrayRef>> {
    chunk.batches.iter().map(|batch| key.value.values(batch).ok()).collect()
}

impl SourceKeys {
    pub fn of(keys: &[JoinKey], chunk: &SourceChunk, are_few: bool) -> Result<Self> {
        let (mut conditions, mut listed) = (vec![Predicate::Constant(chunk.len() > 0)], Vec::new());
        for key in keys.iter().filter(|key| chunk.len() > 0 && !key.data_type.is_nested()) {
            let Some(arrays) = values_of(key, chunk) else { continue };
            let values = concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
            let (nulls, column) = (values.logical_null_count(), &key.column);
            let as_stored = |values| convert(&values, &key.data_type, "", Strings::Keep).ok();
            let condition = if are_few || nulls == values.len() {
                let Some(values) = as_stored(values) else { continue };
                let sorted = sort(&values, None)?.slice(nulls, values.len() - nulls);
                // NaN and the two zeros are equal in ways that page bounds do not show.
                if let ([name], false) = (&column.path[..], key.data_type.is_float())
                    && !(key.nulls_match && nulls > 0)
                {
                    listed.push((name.clone(), sorted.clone()));
                }
                Predicate::InArray(column.clone(), sorted)
            } else {
                let extreme = |descending| {
                    let order = SortOptions { descending, nulls_first: false };
                    Value::at(&as_stored(sort_limit(&values, Some(order), Some(1)).ok()?)?, 0)
                };
                let range = extreme(false).zip(extreme(true)).filter(|_| !key.data_type.is_float());
                let Some((least, most)) = range else { continue };
                column.clone().gt_eq(least).and(column.clone().lt_eq(most))
            };
            conditions.push(match key.nulls_match && nulls > 0 {
                true => condition.or(column.clone().is_null()),
                false => condition,
            });
        }
        Ok(Self { predicate: Predicate::And(conditions), listed })
    }

    /// SQL that most rows of the target which match nothing fail, by their most varied key.
    pub fn filter(&self, scope: &mut Scope) -> Result<Option<Sql>> {
        let distinct =
            |keys: &ArrayRef| partition(std::slice::from_ref(keys)).map_or(0, |runs| runs.len());
        let Some((column, keys)) = self.listed.iter().max_by_key(|(_, keys)| distinct(keys)) else {
            return Ok(None);
        };
        let layout = engine_field(scope.definition.schema.require(column)?);
        scope.planner.register(key_filter::function(&cast(keys, layout.data_type())?)?)?;
        Ok(Some(Sql::fill(&format!("{MAY_BE_KEY}(?)"), [&scope.names.of_target(column)])))
    }

    /// The live rows of `files`, without the pages that hold no key.
    pub async fn narrow(
        &self,
        storage: &Arc<Storage>,
        files: Vec<Arc<DataFile>>,
    ) -> Result<Vec<FileRows>> {
        let narrow = |file: Arc<DataFile>| async move {
            let mut skipped = Positions::new();
            for (column, keys) in &self.listed {
                let footer = DataFileReader::of(storage, &file)?.footer().await?;
                skipped |= rows_without(&footer, column, keys)?;
            }
            Ok::<_, Error>(FileRows { file, rows: Rows::LiveExcept(skipped) })
        };
        stream::iter(files).map(narrow).buffered(CONCURRENT_REQUESTS).boxed().try_collect().await
    }
}

/// The error for a source row that changes a row of the table which another has changed too.
pub(super) fn ambiguous(keys: &[JoinKey], chunk: &SourceChunk, id: u64) -> Error {
    let (batch, row) = place_of(id);
    let keys: Vec<_> = keys.iter().filter_map(|key| Some((key, values_of(key, chunk)?))).collect();
    let twin_in = |other: usize| {
        let compare = |(_, values): &(_, Vec<ArrayRef>)| {
            make_comparator(&values[other], &values[batch], SortOptions::default()).ok()
        };
        let compare: Vec<_> = keys.iter().map(compare).collect::<Option<_>>()?;
        let is_twin = |twin: &usize| {
            (other, *twin) != (batch, row) && compare.iter().all(|order| order(*twin, row).is_eq())
        };
        chunk.number(id_of(other, (0..chunk.batches[other].num_rows()).find(is_twin)?))
    };
    let shown =
        keys.iter().map(|(key, values)| format!("{} = {}", key.column, brief(&values[batch], row)));
    let key = shown.collect::<Vec<_>>().join(", ");
    let rows = match (0..chunk.batches.len()).find_map(twin_in).zip(chunk.number(id)) {
        _ if keys.is_empty() => {
            format!("{} and another both match one row of the table", chunk.describe(id))
        }
        Some((a, b)) => {
            format!("rows {} and {} of the source both have the key {key}", a.min(b), a.max(b))
        }
        None => format!("two rows of the source both have the key {key}"),
    };
    Error::invalid(format!(
        "{rows}, so the merge is ambiguous; keep one row per key, or have the latest win with \
         --sequence-by"
    ))
}
