//! What a stretch of a checkpoint says about data files, a column at a time.

use std::iter::once;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, concat};
use arrow::datatypes::DataType as ArrowType;
use foldhash::HashSet;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::layout::{PARTITION_VALUES_PARSED, STATS_PARSED};
use super::rows::{CheckpointRows, mask};
use crate::error::{Error, Result};
use crate::format::action::{Action, Actions, DataFile, FileKey, decode_path};
use crate::format::nested::visible_member;
use crate::format::partition::PartitionColumn;
use crate::format::schema::{Field, Leaf, same_name};
use crate::format::stats::{ColumnStats, NullCounts, Stats};
use crate::format::stats_json::{self, MAX_VALUES, MIN_VALUES, NAN_COUNT, NULL_COUNT, NUM_RECORDS};
use crate::storage::task::{self, Task};

/// How many rows are decoded at once when all are wanted.
const PIECE_ROWS: usize = 16_384;

/// The array at `path`, NULL wherever a struct above it is.
fn descend(batch: &RecordBatch, path: &[&str]) -> Option<ArrayRef> {
    path[1..].iter().try_fold(batch.column_by_name(path[0])?.clone(), |array, name| {
        let parent = array.as_struct_opt()?;
        visible_member(parent, parent.column_by_name(name)?).ok()
    })
}

fn json_stats(batch: &RecordBatch) -> Result<StringViewArray> {
    let json = descend(batch, &["add", "stats"]);
    let json = json.filter(|json| !json.data_type().is_primitive());
    let json = json.and_then(|json| cast(&json, &ArrowType::Utf8View).ok());
    let json = json.map(|json| json.as_string_view().clone());
    json.ok_or_else(|| Error::corrupt("add.stats is not text"))
}

/// How much of each file action is read.
#[derive(Clone, Copy)]
pub(in crate::log) enum Detail {
    Whole,
    /// Which file it is about, and when that was removed.
    Identity,
}

impl CheckpointRows {
    /// The whole column at `path`, if it is there with this type.
    async fn column(&self, path: &[&str], data_type: &ArrowType) -> Result<Option<ArrayRef>> {
        let leaves = self.leaves_under(path);
        if leaves.is_empty() {
            return Ok(None);
        }
        let typed = |batch: &RecordBatch| match descend(batch, path)? {
            array if array.data_type() == data_type => Some(array),
            array if (array.data_type(), data_type) == (&ArrowType::Utf8View, &ArrowType::Utf8) => {
                cast(&array, data_type).ok()
            }
            _ => None,
        };
        let arrays: Option<Vec<_>> =
            self.map(leaves, None, |batch| Ok(typed(&batch))).await?.into_iter().collect();
        Ok(arrays
            .map(|arrays| concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()))
            .transpose()?)
    }

    async fn counts(&self, path: &[&str]) -> Result<Int64Array> {
        let counts = self.column(path, &ArrowType::Int64).await?;
        Ok(counts.map_or_else(
            || Int64Array::new_null(self.len()),
            |counts| counts.as_primitive().clone(),
        ))
    }

    pub(in crate::log) async fn add_rows(&self) -> Result<BooleanBuffer> {
        self.rows_with("add", "size").await
    }

    pub(in crate::log) async fn sizes(&self) -> Result<Int64Array> {
        self.counts(&["add", "size"]).await
    }

    pub(in crate::log) async fn deleted_rows(&self) -> Result<Int64Array> {
        self.counts(&["add", "deletionVector", "cardinality"]).await
    }

    pub(in crate::log) async fn paths(&self) -> Result<ArrayRef> {
        self.column(&["add", "path"], &ArrowType::Utf8View)
            .await?
            .ok_or_else(|| self.malformed("add.path"))
    }

    /// Which of `rows` hold a file in `keys`. Only rows with a matching path are decoded.
    pub(in crate::log) async fn rows_in(
        &self,
        rows: &BooleanBuffer,
        paths: &ArrayRef,
        keys: &HashSet<FileKey>,
    ) -> Result<BooleanBuffer> {
        let key_paths: HashSet<&str> = keys.iter().map(|key| key.path.as_str()).collect();
        let paths = paths.as_string_view();
        let same_path = BooleanBuffer::collect_bool(rows.len(), |row| {
            rows.value(row) && key_paths.contains(&*decode_path(paths.value(row)))
        });
        let files = self.bare_files(&same_path, Detail::Identity).await?;
        let is_listed = |(_, file): &(usize, Arc<DataFile>)| keys.contains(&file.key());
        Ok(mask(
            rows.len(),
            same_path.set_indices().zip(files).filter(is_listed).map(|(row, _)| row..row + 1),
        ))
    }

    pub(in crate::log) async fn partition_column(&self, field: &Field) -> Result<PartitionColumn> {
        // Others derive these from the text in ways of their own, such as in a local time zone.
        if self.is_own()
            && let Some(values) = self
                .column(
                    &["add", PARTITION_VALUES_PARSED, field.stored_name()],
                    &field.data_type.to_arrow(),
                )
                .await?
        {
            return Ok(PartitionColumn::typed(values));
        }
        let stored = self.map_entries("partitionValues", field.stored_name()).await?;
        Ok(PartitionColumn::parse(
            stored.iter().flat_map(|values| values.as_string_view().iter()),
            field,
        ))
    }

    pub(in crate::log) async fn tagged(&self, key: &str) -> Result<BooleanBuffer> {
        if self.leaves_under(&["add", "tags"]).is_empty() {
            return Ok(BooleanBuffer::new_unset(self.len()));
        }
        let tags = self.map_entries("tags", key).await?;
        Ok(tags
            .iter()
            .flat_map(|values| (0..values.len()).map(|row| values.is_valid(row)))
            .collect())
    }

    /// What each file has under `key` in one of its maps of strings.
    async fn map_entries(&self, map: &str, key: &str) -> Result<Vec<ArrayRef>> {
        let path = ["add", map];
        let values_of_key = move |batch: RecordBatch| {
            let lookup = || {
                let maps = descend(&batch, &path)?;
                let maps = maps.as_map_opt()?;
                let keys = maps.keys().as_string_view_opt()?;
                let entry = |(row, ends): (usize, &[i32])| {
                    let mut entries = ends[0] as u32..ends[1] as u32;
                    entries.find(|&entry| {
                        maps.is_valid(row) && same_name(keys.value(entry as usize), key)
                    })
                };
                let entries: arrow::array::UInt32Array =
                    maps.value_offsets().windows(2).enumerate().map(entry).collect();
                arrow::compute::take(maps.values().as_string_view_opt()?, &entries, None).ok()
            };
            lookup().ok_or_else(|| Error::corrupt(format!("add.{map} is not a map of strings")))
        };
        self.map(self.leaves_under(&path), None, values_of_key).await
    }

    fn has_json_stats(&self) -> bool {
        !self.leaves_under(&["add", "stats"]).is_empty()
    }

    pub(in crate::log) async fn stats(
        &self,
        leaves: &[Leaf],
        null_counts: NullCounts,
    ) -> Result<Stats> {
        let has_own_parsed = self.is_own() && !self.leaves_under(&["add", STATS_PARSED]).is_empty();
        if has_own_parsed || !self.has_json_stats() {
            let (stats, have_their_types) = self.parsed_stats(leaves).await?;
            if have_their_types || !self.has_json_stats() {
                return Ok(stats);
            }
        }

        let parse = move |batch: RecordBatch| {
            Ok(stats_json::parse(json_stats(&batch)?.iter(), leaves, null_counts))
        };
        Stats::concat(&self.map(self.leaves_under(&["add", "stats"]), None, parse).await?)
    }

    /// Also tells whether no column has been widened since, which leaves its bounds unknown.
    async fn parsed_stats(&self, leaves: &[Leaf]) -> Result<(Stats, bool)> {
        let (mut columns, mut have_their_types) = (Vec::new(), true);
        for leaf in leaves {
            let path = |section| {
                ["add", STATS_PARSED, section]
                    .into_iter()
                    .chain(leaf.stored_path.iter().map(String::as_str))
                    .collect::<Vec<_>>()
            };
            let data_type = leaf.data_type.to_arrow();
            let or_unknown = |bounds: Option<ArrayRef>| {
                bounds.unwrap_or_else(|| new_null_array(&data_type, self.len()))
            };
            let min = self.column(&path(MIN_VALUES), &data_type).await?;
            have_their_types &= min.is_some() || self.leaves_under(&path(MIN_VALUES)).is_empty();
            columns.push(ColumnStats {
                min: or_unknown(min),
                max: or_unknown(self.column(&path(MAX_VALUES), &data_type).await?),
                null_count: self.counts(&path(NULL_COUNT)).await?,
                nan_count: self.counts(&path(NAN_COUNT)).await?,
            });
        }
        let num_records = self.counts(&["add", STATS_PARSED, NUM_RECORDS]).await?;
        Ok((Stats { num_records, columns }, have_their_types))
    }

    /// The leaves of a file action that its JSON form has, but for `dataChange`, which means
    /// nothing in a checkpoint, and the statistics, which are read apart.
    fn action_leaves(&self, action: &str, detail: Detail) -> Vec<usize> {
        let is_wanted = |field: &str| match detail {
            Detail::Whole => {
                !["dataChange", "stats", STATS_PARSED, PARTITION_VALUES_PARSED].contains(&field)
            }
            Detail::Identity => {
                ["path", "size", "deletionVector", "deletionTimestamp"].contains(&field)
            }
        };
        self.leaves(|path| path[0] == action && path.get(1).is_some_and(|field| is_wanted(field)))
    }

    async fn bare_files(&self, rows: &BooleanBuffer, detail: Detail) -> Result<Vec<Arc<DataFile>>> {
        #[derive(Deserialize)]
        struct Row {
            add: Option<Arc<DataFile>>,
        }

        let rows: Vec<Row> = self.deserialize(self.action_leaves("add", detail), rows).await?;
        rows.into_iter().map(|row| row.add.ok_or_else(|| self.malformed("add"))).collect()
    }

    pub(in crate::log) async fn files(&self, rows: &BooleanBuffer) -> Result<Vec<Arc<DataFile>>> {
        #[derive(Deserialize)]
        struct Row {
            add: ParsedStats,
        }
        #[derive(Deserialize)]
        struct ParsedStats {
            stats_parsed: Option<Box<RawValue>>,
        }

        let stats = async {
            let (mut all, parsed) = (Vec::new(), self.leaves_under(&["add", STATS_PARSED]));
            if self.has_json_stats() {
                let keep = |batch: RecordBatch| {
                    json_stats(&batch)
                        .map(|json| all.extend(json.iter().map(|own| own.map(str::to_owned))))
                };
                self.map(self.leaves_under(&["add", "stats"]), Some(rows), keep).await?;
            } else if !parsed.is_empty() {
                let rows = self.deserialize::<Row>(parsed, rows).await?.into_iter();
                all.extend(rows.map(|row| Some(row.add.stats_parsed?.get().to_owned())));
            }
            Ok(all)
        };
        let (mut files, stats) = futures::try_join!(self.bare_files(rows, Detail::Whole), stats)?;
        files.iter_mut().zip(stats).for_each(|(file, stats)| Arc::make_mut(file).stats = stats);
        Ok(files)
    }

    /// What reads its adds and removes, a bounded piece at a time.
    pub(super) async fn file_actions(
        self: Arc<Self>,
        detail: Detail,
    ) -> Result<impl Iterator<Item = Task<Actions>>> {
        let rows = [self.add_rows().await?, self.rows_with("remove", "path").await?];
        Ok((0..self.len()).step_by(PIECE_ROWS).map(move |start| {
            let (stretch, piece) =
                (self.clone(), mask(self.len(), once(start..start + PIECE_ROWS)));
            let rows = rows.each_ref().map(|rows| rows & &piece);
            task::spawn(async move { stretch.actions_in(rows, detail).await })
        }))
    }

    async fn actions_in(
        &self,
        [adds, removes]: [BooleanBuffer; 2],
        detail: Detail,
    ) -> Result<Actions> {
        let removes: Vec<Action> =
            self.deserialize(self.action_leaves("remove", detail), &removes).await?;
        let removes = removes.into_iter().filter_map(|action| action.remove).collect();
        let adds = match detail {
            Detail::Whole => self.files(&adds).await?,
            Detail::Identity => self.bare_files(&adds, detail).await?,
        };
        Ok(Actions { adds, removes, ..Actions::default() })
    }
}
