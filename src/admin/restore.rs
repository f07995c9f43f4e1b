//! RESTORE: commits an earlier version's files and definition again.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use chrono::SecondsFormat;
use parking_lot::Mutex;

use super::report::FilesReport;
use super::{commit, missing, not_among, stored_parts};
use crate::commit::staged::Staged;
use crate::error::{Error, Result};
use crate::format::Version;
use crate::format::action::{DataFile, decode_path, total_size};
use crate::log::snapshot::Snapshot;
use crate::log::{AsOf, no_table};
use crate::scan::predicate::Predicate;
use crate::table::Table;

impl Table {
    /// Makes the table as it was, with that version's schema and properties, in a new commit. The
    /// protocol stays as it is. It is refused if any of that version's files were vacuumed.
    ///
    /// ```
    /// # use lakebed::*;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let directory = tempfile::tempdir()?;
    /// # let table = Table::at(directory.path(), Options::default())?;
    /// # let orders = FileReader::new(["examples/orders.csv"]).load().await?;
    /// # table.append(orders).await?;
    /// table.delete("id = 1").await?;
    /// assert_eq!(table.restore(AsOf::Version(0)).await?.version, 2);
    /// # Ok(()) }
    /// ```
    pub async fn restore(&self, to: AsOf) -> Result<FilesReport> {
        let (log, report) = (self.log(), Mutex::new(FilesReport::default()));
        let restore = async {
            let earlier = log.snapshot(to).await?;
            let stage = |latest: Option<Snapshot>| async {
                let staged = stage(&latest.ok_or_else(no_table)?, &earlier, to).await?;
                *report.lock() = staged.as_ref().map(FilesReport::of).unwrap_or_default();
                Ok(staged)
            };
            commit(log, stage).await
        };
        let outcome = log.named(restore.await)?;
        Ok(report.into_inner().ended(outcome))
    }
}

async fn stage(latest: &Snapshot, earlier: &Snapshot, to: AsOf) -> Result<Option<Staged>> {
    let (storage, current) = (latest.storage(), latest.definition());
    let definition = Arc::new(earlier.definition().in_place_of(current)?);
    let mut staged = Staged::new(Some(latest.clone()), definition.clone(), "RESTORE");
    let live = staged.read(latest, Predicate::Constant(true)).await?.files();
    let wanted = earlier.live_files().await?;
    let as_change = |file| Arc::new(DataFile { data_change: true, ..Arc::unwrap_or_clone(file) });
    staged.adds = not_among(&wanted, &live).into_iter().map(as_change).collect();
    staged.removes = not_among(&live, &wanted);

    let parts = |files: &[Arc<DataFile>]| {
        files.iter().map(|file| stored_parts(file)).collect::<Result<Vec<_>>>()
    };
    let in_use: HashSet<_> =
        parts(&live)?.iter().flatten().map(|uri| decode_path(uri).into_owned()).collect();
    let mut revived: BTreeSet<_> = parts(&staged.adds)?.into_iter().flatten().collect();
    revived.retain(|uri| !in_use.contains(&*decode_path(uri)));
    let gone = missing(storage, revived.iter().cloned().collect()).await?;
    if !gone.is_empty() {
        return Err(vacuumed(earlier.version(), &gone));
    }
    staged.revives = Some((
        earlier.version(),
        revived.into_iter().filter(|uri| storage.relative(uri).is_some()).collect(),
    ));

    staged.parameters = match to {
        AsOf::Timestamp(time) => {
            vec![("timestamp", time.to_rfc3339_opts(SecondsFormat::Millis, true))]
        }
        _ => vec![("version", earlier.version().to_string())],
    };
    staged.metrics = vec![
        ("numRestoredFiles", staged.adds.len() as u64),
        ("restoredFilesSize", total_size(&staged.adds)),
        ("numRemovedFiles", staged.removes.len() as u64),
        ("removedFilesSize", total_size(&staged.removes)),
        ("numOfFilesAfterRestore", wanted.len() as u64),
        ("tableSizeAfterRestore", total_size(&wanted)),
    ];
    let is_same = definition.is_same_as(current);
    Ok((!(is_same && staged.adds.is_empty() && staged.removes.is_empty())).then_some(staged))
}

fn vacuumed(version: Version, uris: &[String]) -> Error {
    const SHOWN: usize = 10;
    let more = if uris.len() > SHOWN {
        format!(" and {} more", uris.len() - SHOWN)
    } else {
        String::new()
    };
    Error::not_found(format!(
        "version {version} cannot be restored, as files of it were vacuumed or deleted: {}{more}; \
         choose a later version",
        uris[..uris.len().min(SHOWN)].join(", ")
    ))
}
