//! Gives a commit's files their row ids, which depend on the version that it follows.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::async_reader::AsyncFileReader;

use super::staged::Staged;
use crate::error::{Error, Result};
use crate::format::action::{Actions, DataFile};
use crate::format::features::ROW_TRACKING;
use crate::format::{row_tracking, stats_json};
use crate::log::snapshot::Snapshot;
use crate::storage::{CONCURRENT_REQUESTS, Storage};

/// Numbers the rows of the added files that have no ids yet, after the last id of `head`.
pub(super) fn assign(actions: &mut Actions, head: Option<&Snapshot>) -> Result<()> {
    let before = row_tracking::last_id(head.and_then(|head| head.domain(row_tracking::DOMAIN)))?;
    let (mut last, version) = (before, head.map_or(0, |head| head.version() + 1));
    for file in actions.adds.iter_mut().filter(|file| !has_ids(file)) {
        let file = Arc::make_mut(file);
        file.default_row_commit_version.get_or_insert(version as i64);
        if file.base_row_id.is_none() {
            let rows = stats_json::num_records(file).expect("`prepare` counted them");
            let end = last.checked_add_unsigned(rows).filter(|end| *end < i64::MAX);
            file.base_row_id = end.map(|_| last + 1);
            last = end.ok_or_else(|| Error::invalid("its row ids are used up"))?;
        }
    }
    actions.domains.extend((last != before).then(|| row_tracking::domain(last)));
    Ok(())
}

fn has_ids(file: &DataFile) -> bool {
    file.base_row_id.is_some() && file.default_row_commit_version.is_some()
}

/// Whether the change switches row tracking on, so that every file of the table needs ids.
pub(super) fn starts_tracking(staged: &Staged) -> bool {
    let is_untracked = |base: &Snapshot| !base.definition().uses(ROW_TRACKING);
    staged.definition.uses(ROW_TRACKING) && staged.base.as_ref().is_some_and(is_untracked)
}

/// Finds the table's files that need ids too, and makes sure that each file's rows are counted.
pub(super) async fn prepare(storage: &Storage, staged: &mut Staged) -> Result<()> {
    if let Some(base) = staged.base.as_ref().filter(|_| starts_tracking(staged)) {
        let leaving: HashSet<_> = staged.removed().map(|file| file.decoded_path()).collect();
        let files = base.live_files().await?;
        let files = files
            .into_iter()
            .filter(|file| !has_ids(file) && !leaving.contains(&file.decoded_path()));
        staged.restated = files
            .map(|file| Arc::new(DataFile { data_change: false, ..Arc::unwrap_or_clone(file) }))
            .collect();
    }
    for files in [&mut staged.adds, &mut staged.restated] {
        let counted = stream::iter(std::mem::take(files)).map(|file| counted(storage, file));
        *files = counted.buffered(CONCURRENT_REQUESTS).boxed().try_collect().await?;
    }
    Ok(())
}

async fn counted(storage: &Storage, file: Arc<DataFile>) -> Result<Arc<DataFile>> {
    if stats_json::num_records(&file).is_some() {
        return Ok(file);
    }
    let footer = async {
        Ok::<_, Error>(
            storage.reader(&storage.locate(&file.path)?, file.size)?.get_metadata(None).await?,
        )
    };
    let rows = footer.await.map_err(|error| error.context(&file.path))?.file_metadata().num_rows();
    let stats = Some(stats_json::write(rows.max(0) as u64, std::iter::empty()));
    Ok(Arc::new(DataFile { stats, ..Arc::unwrap_or_clone(file) }))
}
