//! The one way in which rows change: positions to remove from files, and rows to add.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::physical_plan::execute_stream;
use futures::{StreamExt, TryStreamExt, stream};

use crate::commit::staged::Staged;
use crate::engine::file_scan::FileScan;
use crate::engine::session;
use crate::error::Result;
use crate::format::action::DataFile;
use crate::log::snapshot::Snapshot;
use crate::write::source::Source;
use crate::write::{FileLimits, Written, write_files};

/// An update is a removal and an addition.
#[derive(Default)]
pub(super) struct RowChanges {
    /// Each file that loses rows, with their positions in it.
    pub removed: Vec<(Arc<DataFile>, Vec<u64>)>,
    pub added: Vec<RecordBatch>,
}

impl RowChanges {
    /// Rewrites the files that lose rows, and records the result in `staged`.
    pub async fn apply(self, snapshot: &Snapshot, staged: &mut Staged) -> Result<Written> {
        let (files, skipped_rows): (Vec<_>, Vec<_>) = self.removed.into_iter().unzip();
        let columns = snapshot.schema().fields.iter().map(|field| field.name.as_str()).collect();
        // One reader keeps the rows in their order, and with it the ranges that filters skip by.
        let mut state = session::state(None)?;
        state.config_mut().options_mut().execution.target_partitions = 1;
        let scan = FileScan {
            skipped_rows: &skipped_rows,
            ..FileScan::new(snapshot, files.clone(), columns)
        };
        let kept = execute_stream(scan.plan(&state).await?, state.task_ctx())?.err_into();

        let rows = Source::new(
            snapshot.schema().clone(),
            kept.chain(stream::iter(self.added).map(Ok)).boxed(),
        );
        let written =
            write_files(snapshot.storage(), snapshot.definition(), rows, FileLimits::default())
                .await?;
        staged.adds = written.files.clone();
        staged.removes = files;
        staged.rewrites_rows = true;
        Ok(written)
    }
}
