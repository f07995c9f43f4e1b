//! The values that a merge's source joins on, and the files and pages that they rule out.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, make_comparator};
use arrow::compute::{SortOptions, cast, concat, sort, sort_limit};
use futures::{StreamExt, TryStreamExt, stream};

use crate::engine::condition::JoinKey;
use crate::engine::file_reader::DataFileReader;
use crate::engine::fragment::Sql;
use crate::engine::key_filter::{self, MAY_BE_KEY};
use crate::engine::layout::to_engine;
use crate::engine::page_skipping::{rows_without, skip_by_bloom_filter};
use crate::error::{Error, Result};
use crate::format::action::DataFile;
use crate::format::cast::{Strings, brief};
use crate::format::deletion_vector::Positions;
use crate::format::schema::Field;
use crate::format::value::Value;
use crate::log::file_rows::{FileRows, Rows};
use crate::log::snapshot::Snapshot;
use crate::ops::change::scope::Scope;
use crate::ops::change::source_chunk::{SourceChunk, id_of, place_of};
use crate::scan::predicate::Predicate;
use crate::storage::CONCURRENT_REQUESTS;

/// With more source rows than this, files are pruned by the keys' range and not by each key.
pub(super) const MAX_LISTED_KEYS: u64 = 100_000;

pub(super) struct SourceKeys {
    /// True for every row of the table that may match.
    pub predicate: Predicate,
    /// The top-level columns whose values can be compared as they are stored.
    exact: Vec<ExactKey>,
}

struct ExactKey {
    column: String,
    /// For each source row, in the engine's layout.
    values: ArrayRef,
    /// If the column has to hold one of few values: those, sorted.
    listed: Option<ArrayRef>,
}

/// `None` if a value cannot be computed, which the join reports if it matters.
fn values_of(key: &JoinKey, chunk: &SourceChunk) -> Option<Vec<ArrayRef>> {
    chunk.batches.iter().map(|batch| key.value.values(batch).ok()).collect()
}

/// The least or the greatest of `values`, which must not all be NULL.
fn extreme(values: &ArrayRef, descending: bool) -> Result<Value> {
    let first = sort_limit(values, Some(SortOptions { descending, nulls_first: false }), Some(1))?;
    Ok(Value::at(&first, 0).expect("a key of a primitive type has a value"))
}

impl SourceKeys {
    pub fn of(keys: &[JoinKey], chunk: &SourceChunk, are_few: bool) -> Result<Self> {
        let (mut conditions, mut exact) = (vec![Predicate::Constant(chunk.len() > 0)], Vec::new());
        for key in keys.iter().filter(|key| chunk.len() > 0 && !key.data_type.is_nested()) {
            let Some(arrays) = values_of(key, chunk) else { continue };
            let values = concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
            let (column, field) = (&key.column, Field::new("", key.data_type.clone()));
            let Ok(values) = to_engine(&values, &field, Strings::Keep) else { continue };
            let (nulls, is_float) = (values.null_count(), key.data_type.is_float());
            let listed = (are_few || nulls == values.len()).then(|| {
                cast(
                    &sort(&values, None)?.slice(nulls, values.len() - nulls),
                    &key.data_type.to_arrow(),
                )
            });
            let listed = listed.transpose()?;
            let condition = match &listed {
                Some(listed) => Predicate::InArray(column.clone(), listed.clone()),
                None if is_float => continue,
                None => column
                    .clone()
                    .gt_eq(extreme(&values, false)?)
                    .and(column.clone().lt_eq(extreme(&values, true)?)),
            };
            let matches_null = key.nulls_match && nulls > 0;
            conditions.push(if matches_null {
                condition.or(column.clone().is_null())
            } else {
                condition
            });
            // NaN and the two zeros are equal in ways that bounds and hashes do not show.
            if let ([name], false) = (&column.path[..], is_float) {
                exact.push(ExactKey {
                    column: name.clone(),
                    values,
                    listed: listed.filter(|_| !matches_null),
                });
            }
        }
        Ok(Self { predicate: Predicate::And(conditions), exact })
    }

    /// SQL that most rows of the target fail if they match nothing.
    pub fn filter(&self, scope: &mut Scope) -> Result<Option<Sql>> {
        if self.exact.is_empty() {
            return Ok(None);
        }
        let values: Vec<_> = self.exact.iter().map(|key| key.values.clone()).collect();
        scope.planner.register(key_filter::function(&values)?)?;
        let columns =
            Sql::join(self.exact.iter().map(|key| scope.names.of_target(&key.column)), ",");
        Ok(Some(Sql::fill(&format!("{MAY_BE_KEY}(?)"), [&columns])))
    }

    /// The live rows of `files`, without the pages that hold no key.
    pub async fn narrow(
        &self,
        table: &Snapshot,
        files: Vec<Arc<DataFile>>,
    ) -> Result<Vec<FileRows>> {
        let narrow = |file: Arc<DataFile>| async move {
            let mut skipped = Positions::new();
            for ExactKey { column, listed, .. } in &self.exact {
                let Some(keys) = listed else { continue };
                let mut reader = DataFileReader::of(table.storage(), &file)?;
                let footer = reader.footer_for(table.definition()).await?;
                skipped |= rows_without(&footer, column, keys)?;
                skip_by_bloom_filter(&mut reader, &footer, (column, keys), &mut skipped).await?;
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
        "{rows}, so the merge is ambiguous; keep one row per key, or merge by key and let the latest win \
         with --sequence-by"
    ))
}
