//! Which rows of a data file count, and which of them a commit changed.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::snapshot::Snapshot;
use crate::error::{Error, ErrorKind, Result};
use crate::format::action::DataFile;
use crate::format::deletion_vector::Positions;
use crate::storage::{CONCURRENT_REQUESTS, Storage};

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "only the engine reads rows"))]
pub(crate) enum Rows {
    /// Those that its deletion vector leaves, except these.
    LiveExcept(Positions),
    /// These, whether or not they are deleted.
    Only(Positions),
}

#[derive(Clone, Debug)]
pub(crate) struct FileRows {
    pub file: Arc<DataFile>,
    #[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "only the engine reads rows"))]
    pub rows: Rows,
}

impl FileRows {
    pub fn live(file: Arc<DataFile>) -> Self {
        Self { file, rows: Rows::LiveExcept(Positions::new()) }
    }

    #[cfg(feature = "engine")]
    pub fn is_whole(&self) -> bool {
        self.file.deletion_vector.is_none()
            && matches!(&self.rows, Rows::LiveExcept(others) if others.is_empty())
    }

    pub fn only(file: Arc<DataFile>, positions: Positions) -> Self {
        Self { file, rows: Rows::Only(positions) }
    }
}

pub(crate) fn damaged_vector(file: &DataFile, cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!(
        "the deletion vector of {} is damaged ({cause}); restore it from a backup",
        file.path
    ))
}

/// The rows that `file`'s deletion vector marks.
pub(crate) async fn deleted_rows(storage: &Storage, file: &DataFile) -> Result<Positions> {
    let Some(vector) = &file.deletion_vector else { return Ok(Positions::new()) };
    let load = async {
        let Some((uri, range)) = vector.location()? else { return vector.decode_inline() };
        let decoded = async { vector.decode_framed(&storage.read_range(&uri, range).await?) };
        decoded.await.map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::corrupt(format!("{uri} was deleted or vacuumed")),
            ErrorKind::Unsupported => error,
            _ => error.context(&uri),
        })
    };
    load.await.map_err(|error| match error.kind() {
        ErrorKind::Corrupt => damaged_vector(file, error),
        _ => error,
    })
}

impl Snapshot {
    /// The positions in `file` that its deletion vector marks, ascending and counted from zero.
    /// Whoever reads a [`Split`](crate::Split) must leave those rows out.
    pub async fn deleted_rows(&self, file: &DataFile) -> Result<Vec<u64>> {
        let list = async {
            let (positions, mut list) = (deleted_rows(self.storage(), file).await?, Vec::new());
            // A few bytes can mark billions of rows.
            list.try_reserve_exact(positions.len() as usize)
                .map_err(|error| Error::wrap(ErrorKind::Io, error))?;
            list.extend(positions);
            Ok(list)
        };
        list.await.map_err(|error: Error| error.in_table(&self.storage().name))
    }
}

/// The rows that removing and adding some files takes from a table and gives it.
#[derive(Default)]
pub(crate) struct RowDifference {
    pub deleted: Vec<FileRows>,
    pub inserted: Vec<FileRows>,
}

impl RowDifference {
    pub async fn of(
        storage: &Storage,
        removed: Vec<Arc<DataFile>>,
        added: Vec<Arc<DataFile>>,
    ) -> Result<Self> {
        let index_of: HashMap<_, _> =
            added.iter().enumerate().map(|(index, file)| (file.decoded_path(), index)).collect();
        let mut added: Vec<_> = added.into_iter().map(Some).collect();
        let (mut difference, mut readded) = (Self::default(), Vec::new());
        for old in removed {
            match index_of.get(&old.decoded_path()).and_then(|&index| added[index].take()) {
                Some(new) => readded.push((old, new)),
                None => difference.deleted.push(FileRows::live(old)),
            }
        }
        difference.inserted.extend(added.into_iter().flatten().map(FileRows::live));

        let load = |(old, new): (Arc<DataFile>, Arc<DataFile>)| async move {
            let vectors = (deleted_rows(storage, &old).await?, deleted_rows(storage, &new).await?);
            Ok::<_, Error>((new, vectors))
        };
        let mut vectors = stream::iter(readded).map(load).buffered(CONCURRENT_REQUESTS);
        while let Some((file, (before, after))) = vectors.try_next().await? {
            let some =
                |rows: Positions| (!rows.is_empty()).then(|| FileRows::only(file.clone(), rows));
            difference.deleted.extend(some(&after - &before));
            // RESTORE can shrink a vector.
            difference.inserted.extend(some(before - after));
        }
        Ok(difference)
    }
}
