//! Reads one group of files, and writes its live rows as new ones.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take;
use futures::TryStreamExt;

use super::curve::Curve;
use super::order::{Rows, ordered};
use super::plan::Layout;
use crate::engine::file_scan::FileScan;
use crate::engine::layout::leaf_values;
use crate::error::Result;
use crate::format::action::{DataFile, total_size};
use crate::format::clustering::Cube;
use crate::format::definition::Definition;
use crate::format::stats_json;
use crate::log::file_rows::FileRows;
use crate::scan::generated::{IN_UTC, tag_as_utc};
use crate::storage::Storage;
use crate::write::source::Source;
use crate::write::{FileOptions, write_files};

const SAMPLE_ROWS: u64 = 100_000;

pub(super) struct Rewrite {
    pub storage: Arc<Storage>,
    /// With the hidden columns of row tracking.
    pub table: Arc<Definition>,
    /// The same, as it is for the new files.
    pub outcome: Arc<Definition>,
    pub layout: Layout,
    pub files: Vec<Arc<DataFile>>,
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
        let mut new = write_files(&self.storage, &self.outcome, source, options).await?.files;
        if self.files.iter().all(|file| file.has_tag(IN_UTC)) {
            tag_as_utc(&mut new, &self.outcome);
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
        let bytes: u64 = total_size(&self.files);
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
        let (Some(curve), leaves) = (self.curve().await?, self.layout.columns.clone()) else {
            return Ok(rows);
        };
        let place = move |batch: &RecordBatch| {
            curve.places(
                &leaves
                    .iter()
                    .map(|leaf| leaf_values(batch, &leaf.path))
                    .collect::<Result<Vec<_>>>()?,
            )
        };
        ordered(rows, &self.table.schema.to_arrow(), place, self.storage.options.memory_limit).await
    }
}
