//! Turns a change's deleted rows into deletion vectors, on top of those that the files have now.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use crate::error::{Error, Result};
use crate::format::action::DataFile;
use crate::format::deletion_vector::{Positions, VectorFile};
use crate::format::stats_json;
use crate::log::file_rows::deleted_rows;
use crate::storage::{CONCURRENT_REQUESTS, Storage};

/// A commit's vectors share files of about this size.
const FILE_BYTES: usize = 16 << 20;

/// Rows to delete from a file that stays where it is.
#[derive(Clone)]
pub(crate) struct Deletion {
    /// As the table has it, with its present vector.
    pub file: Arc<DataFile>,
    /// The file's rows, deleted ones included.
    pub stored_rows: u64,
    /// This change's own, so that they can join any other writer's.
    pub positions: Arc<Positions>,
}

#[derive(Default)]
pub(crate) struct Vectors {
    /// The files under their new vectors, without those that have no row left.
    pub adds: Vec<Arc<DataFile>>,
    /// The files that hold the vectors.
    pub uris: Vec<String>,
    /// When the first of those was stored.
    pub started_ms: Option<i64>,
}

impl Vectors {
    pub async fn write(&mut self, storage: &Storage, deletions: &[Deletion]) -> Result<()> {
        let with_earlier = |deletion: Deletion| async move {
            let all = deleted_rows(storage, &deletion.file).await? | &*deletion.positions;
            Ok::<_, Error>((deletion, all))
        };
        let mut vectors =
            stream::iter(deletions.to_vec()).map(with_earlier).buffered(CONCURRENT_REQUESTS);
        let mut open = None;
        while let Some((Deletion { file, stored_rows, .. }, positions)) = vectors.try_next().await?
        {
            if positions.len() == stored_rows {
                continue;
            }
            let vector =
                open.get_or_insert_with(|| VectorFile::new(storage.unique_id())).push(positions)?;
            self.adds.push(Arc::new(DataFile {
                deletion_vector: Some(vector),
                stats: Some(stats_json::with_wide_bounds(file.stats.as_deref(), stored_rows)),
                data_change: true,
                ..Arc::unwrap_or_clone(file)
            }));
            self.store(storage, open.take_if(|file| file.bytes.len() >= FILE_BYTES)).await?;
        }
        self.store(storage, open).await
    }

    async fn store(&mut self, storage: &Storage, file: Option<VectorFile>) -> Result<()> {
        let Some(file) = file else { return Ok(()) };
        self.started_ms.get_or_insert(storage.now_ms());
        self.uris.push(file.uri());
        storage.upload(&file.uri())?.finish(file.bytes).await
    }
}
