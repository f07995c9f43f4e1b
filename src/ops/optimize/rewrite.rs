//! Reads one group of files, and writes its live rows as new ones.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, Fields, Schema as ArrowSchema};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::curve::Curve;
use super::plan::Layout;
use crate::engine::file_scan::FileScan;
use crate::engine::layout::leaf_values;
use crate::engine::sort::sort;
use crate::error::Result;
use crate::format::action::DataFile;
use crate::format::clustering::Cube;
use crate::format::definition::Definition;
use crate::format::schema::Leaf;
use crate::format::stats_json;
use crate::log::file_rows::FileRows;
use crate::scan::generated::{IN_UTC, tag_as_utc};
use crate::storage::Storage;
use crate::write::source::Source;
use crate::write::{FileOptions, write_files};

const PLACE: &str = "__lakebed_place";
const SAMPLE_ROWS: u64 = 100_000;

type Rows = BoxStream<'static, Result<RecordBatch>>;

pub(super) struct Rewrite {
    pub storage: Arc<Storage>,
    /// With the hidden columns of row tracking.
    pub table: Arc<Definition>,
    pub layout: Layout,
    pub files: Vec<Arc<DataFile>>,
    /// What this group may hold while it is sorted.
    pub memory_limit: Option<usize>,
}

/// The rows that the log says `files` have, deleted ones not included.
pub(super) fn live_rows(files: &[Arc<DataFile>]) -> u64 {
    files.iter().filter_map(|file| stats_json::live_records(file)).sum()
}

impl Rewrite {
    /// On failure it leaves no file behind.
    pub async fn run(&self, count: impl Fn(usize) + Send + 'static) -> Result<Vec<Arc<DataFile>>> {
        let columns = self.table.schema.fields.iter().map(|field| field.name.as_str()).collect();
        let rows = self.read(columns);
        let rows = if self.layout.columns.is_empty() { rows } else { self.ordered(rows).await? };
        let source = Source::new(self.table.schema.clone(), rows).on_rows(count);
        let options =
            FileOptions { target_bytes: Some(self.layout.target_bytes), ..Default::default() };
        let mut new = write_files(&self.storage, &self.table, source, options).await?.files;
        if self.files.iter().all(|file| file.has_tag(IN_UTC)) {
            tag_as_utc(&mut new, &self.table);
        }
        let cube = Cube::new(self.storage.unique_id(), &self.layout.columns);
        for file in new.iter_mut().map(Arc::make_mut) {
            file.data_change = false;
            if !self.layout.columns.is_empty() {
                cube.mark(file, self.layout.is_clustering);
            }
        }
        Ok(new)
    }

    fn read(&self, columns: Vec<&str>) -> Rows {
        let files = self.files.iter().cloned().map(FileRows::live).collect();
        FileScan::new(&self.storage, &self.table, files, columns).in_order_on_all_cores()
    }

    async fn curve(&self) -> Result<Option<Curve>> {
        let leaves = &self.layout.columns;
        let mut names: Vec<_> = leaves.iter().map(|leaf| leaf.path[0].as_str()).collect();
        names.sort_unstable();
        names.dedup();
        let bytes: u64 = self.files.iter().map(|file| file.size).sum();
        // Odd, and for files that do not count their rows, a guess.
        let step = (live_rows(&self.files).max(bytes / 1000) / SAMPLE_ROWS) as usize | 1;
        let (mut batches, mut samples, mut skip) =
            (self.read(names), vec![Vec::new(); leaves.len()], 0);
        while let Some(batch) = batches.try_next().await? {
            let picked =
                UInt32Array::from_iter_values((skip as u32..batch.num_rows() as u32).step_by(step));
            skip = skip + picked.len() * step - batch.num_rows();
            for (sample, leaf) in samples.iter_mut().zip(leaves) {
                let values = take(&leaf_values(&batch, &leaf.path)?, &picked, None)?;
                // Views would keep every page alive.
                sample.push(arrow::compute::cast(&values, &leaf.data_type.to_arrow())?);
            }
        }
        (!samples[0].is_empty()).then(|| Curve::through(&samples)).transpose()
    }

    async fn ordered(&self, rows: Rows) -> Result<Rows> {
        let (leaves, columns) = (self.layout.columns.clone(), self.table.schema.to_arrow());
        let (curve, key_type) = match &leaves[..] {
            [only] => (None, only.data_type.to_arrow()),
            _ => match self.curve().await? {
                Some(curve) => (Some(curve), ArrowType::UInt32),
                None => return Ok(rows),
            },
        };
        let key = Arc::new(ArrowField::new(PLACE, key_type, true));
        let fields: Fields = columns.fields().iter().cloned().chain([key]).collect();
        let keyed = rows.map(move |batch| with_place(batch?, &leaves, curve.as_ref())).boxed();
        let sorted =
            sort(Arc::new(ArrowSchema::new(fields)), keyed, &[PLACE.into()], self.memory_limit)
                .await?;
        let without_place = |mut batch: RecordBatch| {
            batch.remove_column(batch.num_columns() - 1);
            batch
        };
        Ok(sorted.map_ok(without_place).boxed())
    }
}

fn with_place(batch: RecordBatch, leaves: &[Leaf], curve: Option<&Curve>) -> Result<RecordBatch> {
    let values = leaves.iter().map(|leaf| leaf_values(&batch, &leaf.path));
    let mut values = values.collect::<Result<Vec<_>>>()?;
    let place: ArrayRef = match curve {
        Some(curve) => Arc::new(curve.places(&values)?),
        None => values.remove(0),
    };
    let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
    let columns = names.zip(batch.columns().iter().cloned()).chain([(PLACE, place)]);
    Ok(RecordBatch::try_from_iter(columns)?)
}
