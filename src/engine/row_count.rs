//! A page with a damaged header can end early without an error, and a rewrite would make that loss
//! permanent. So the rows of a scan are counted.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::file_reader::DataFileReader;
use crate::error::{Error, Result};
use crate::format::stats_json;
use crate::log::file_rows::{FileRows, Rows};
use crate::storage::Storage;

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// How many of a file's `stored` rows are read, if that is known.
fn wanted(FileRows { file, rows }: &FileRows, stored: u64) -> Option<u64> {
    let deleted = file.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality);
    match rows {
        Rows::Only(positions) => Some(positions.len()),
        Rows::LiveExcept(others) if others.is_empty() => stored.checked_sub(deleted),
        Rows::LiveExcept(_) => None,
    }
}

async fn check(storage: &Arc<Storage>, files: &[FileRows], read: u64) -> Result<()> {
    let by_log = files.iter().map(|rows| wanted(rows, stats_json::num_records(&rows.file)?));
    if by_log.sum::<Option<u64>>() == Some(read) {
        return Ok(());
    }
    let mut expected = 0;
    for rows in files {
        let footer = DataFileReader::of(storage, &rows.file)?.footer().await?;
        let stored = footer.row_groups().iter().map(|group| group.num_rows() as u64).sum();
        let Some(count) = wanted(rows, stored) else { return Ok(()) };
        expected += count;
    }
    let which = match files {
        _ if read == expected => return Ok(()),
        [only] => format!("the data file {}", only.file.path),
        _ => "a data file".to_owned(),
    };
    Err(Error::corrupt(format!(
        "{which} is damaged: {read} of {expected} rows could be read; run verify --deep"
    )))
}

/// `batches`, which end in an error unless they hold all the rows of `files`.
pub(super) fn counted(batches: Batches, storage: Arc<Storage>, files: Vec<FileRows>) -> Batches {
    let start = (batches, 0, storage, files);
    stream::try_unfold(start, |(mut batches, read, storage, files)| async move {
        let Some(batch) = batches.try_next().await? else {
            return check(&storage, &files, read).await.map(|()| None);
        };
        let read = read + batch.num_rows() as u64;
        Ok(Some((batch, (batches, read, storage, files))))
    })
    .boxed()
}
