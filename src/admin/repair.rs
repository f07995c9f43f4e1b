//! Drops from a table the files that storage no longer has.

use std::collections::{BTreeSet, HashSet};
use std::future::IntoFuture;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::{commit, missing, stored_parts};
use crate::commit::staged::Staged;
use crate::error::Result;
use crate::format::action::{DataFile, FileKey};
use crate::format::{Version, stats_json};
use crate::log::snapshot::Snapshot;
use crate::log::{Log, no_table};
use crate::table::Table;

/// Drops the files that are missing, in one commit, so that the rest can be read. Made by
/// [`Table::repair`]. Their rows are lost, unless the files come back and the table is restored.
#[must_use = "nothing is dropped until this is awaited"]
pub struct Repair {
    log: Arc<Log>,
    only: Option<HashSet<FileKey>>,
    is_dry_run: bool,
}

/// A file whose rows cannot be read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LostFile {
    /// Its entry in the log.
    pub file: Arc<DataFile>,
    /// `data file`, or `deletion vector`: without that, nobody knows which of its rows count.
    pub missing: &'static str,
    /// Its rows, if the log has their number.
    pub rows: Option<u64>,
}

/// What a repair dropped, or in a dry run would drop.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RepairReport {
    /// The version that it committed, or else the version that it found.
    pub version: Version,
    /// False in a dry run, or if nothing is missing.
    pub committed: bool,
    /// The files.
    pub files: Vec<LostFile>,
}

impl Table {
    /// Drops the files that are missing from storage.
    pub fn repair(&self) -> Repair {
        Repair { log: self.log().clone(), only: None, is_dry_run: false }
    }
}

impl Repair {
    /// Lists the files, and commits nothing.
    pub fn dry_run(self, on: bool) -> Self {
        Self { is_dry_run: on, ..self }
    }

    /// Drops no file that this dry run did not show.
    pub fn only(self, shown: &RepairReport) -> Self {
        Self { only: Some(shown.files.iter().map(|lost| lost.file.key()).collect()), ..self }
    }

    async fn lost_files(&self, table: &Snapshot) -> Result<Vec<LostFile>> {
        let mut files = table.live_files().await?;
        files.retain(|file| self.only.as_ref().is_none_or(|only| only.contains(&file.key())));
        let parts = files.iter().map(|file| stored_parts(file)).collect::<Result<Vec<_>>>()?;
        let uris: BTreeSet<_> = parts.iter().flatten().cloned().collect();
        let gone: HashSet<_> =
            missing(table.storage(), uris.into_iter().collect()).await?.into_iter().collect();
        let lost = |(file, parts): (Arc<DataFile>, Vec<String>)| {
            let missing = ["data file", "deletion vector"]
                [parts.iter().position(|uri| gone.contains(uri))?];
            Some(LostFile { rows: stats_json::live_records(&file), file, missing })
        };
        Ok(files.into_iter().zip(parts).filter_map(lost).collect())
    }

    async fn run(&self) -> Result<RepairReport> {
        let found = Mutex::new(Vec::new());
        let stage = |table: Option<Snapshot>| async {
            let table = table.ok_or_else(no_table)?;
            let lost = self.lost_files(&table).await?;
            let mut staged = Staged::new(Some(table.clone()), table.definition().clone(), "FSCK");
            staged.removes = lost.iter().map(|lost| lost.file.clone()).collect();
            staged.metrics = vec![("numRemovedFiles", lost.len() as u64)];
            *found.lock() = lost;
            Ok((!self.is_dry_run && !staged.removes.is_empty()).then_some(staged))
        };
        let outcome = commit(&self.log, stage).await?;
        Ok(RepairReport {
            version: outcome.version,
            committed: outcome.committed,
            files: found.into_inner(),
        })
    }
}

impl IntoFuture for Repair {
    type Output = Result<RepairReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.log.named(self.run().await) })
    }
}
