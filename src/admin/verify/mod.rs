//! Checks that a table's log and files are whole, and says what to do about each that is not.

mod values;

use std::future::IntoFuture;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};

use self::values::ValueCheck;
use crate::engine::file_reader::DataFileReader;
use crate::engine::row_selection::check_within;
use crate::error::{Error, Result, optional};
use crate::format::action::{DataFile, decode_path};
use crate::format::{Version, partition, stats_json};
use crate::log::audit::{Damage, audit, damage_of};
use crate::log::file_rows::deleted_rows;
use crate::log::listing::LOG_DIRECTORY;
use crate::log::snapshot::Snapshot;
use crate::log::{AsOf, Log};
use crate::storage::{CONCURRENT_REQUESTS, task};
use crate::table::Table;

const IF_MISSING: &str = "restore it from a backup, or give up its rows with `table repair`";
const IF_BROKEN: &str =
    "restore it from a backup, or delete it and give up its rows with `table repair`";
const IF_MISDESCRIBED: &str =
    "until `table optimize --full` has rewritten it, filters may skip its rows wrongly";

/// Checks the whole log, and the files of the latest version. Made by [`Table::verify`]. It changes
/// nothing.
#[must_use = "nothing is checked until this is awaited"]
pub struct Verify {
    log: Arc<Log>,
    is_deep: bool,
    observer: Option<Box<dyn Fn(u64, u64) + Send + Sync>>,
}

/// What a check of a table found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VerifyReport {
    /// The version whose files were checked; `None` if the log gives none.
    pub version: Option<Version>,
    /// How many data files that has.
    pub files: u64,
    /// Nothing, if the table is sound.
    pub damage: Vec<Damage>,
}

impl Table {
    /// Looks for damage.
    pub fn verify(&self) -> Verify {
        Verify { log: self.log().clone(), is_deep: false, observer: None }
    }
}

fn damage(uri: &str, problem: impl Into<String>, remedy: &str) -> Damage {
    Damage { file: decode_path(uri).into_owned(), problem: problem.into(), remedy: remedy.into() }
}

/// Without the way out, which a finding gives apart.
fn cause(error: &Error) -> &str {
    error.message().split("; ").next().unwrap_or_default()
}

async fn check_file(
    table: &Snapshot,
    file: &Arc<DataFile>,
    values: Option<&ValueCheck>,
) -> Result<Option<Damage>> {
    let (storage, uri) = (table.storage(), &file.path);
    match damage_of(optional(storage.info(uri).await))? {
        Ok(Some(info)) if info.size == file.size => {}
        Ok(Some(info)) => {
            return Ok(Some(damage(
                uri,
                format!("it has {} bytes, but the log says {}", info.size, file.size),
                IF_BROKEN,
            )));
        }
        Ok(None) => return Ok(Some(damage(uri, "it is missing", IF_MISSING))),
        Err(error) => return Ok(Some(damage(uri, cause(&error), "restore the log from a backup"))),
    }
    if let Err(error) =
        partition::values_of(std::slice::from_ref(file), &table.definition().partition_fields)
    {
        return Ok(Some(damage(
            uri,
            cause(&error),
            "restore the log from a backup, or a version before the file",
        )));
    }
    let rows = match damage_of(DataFileReader::of(storage, file)?.footer_alone().await)? {
        Ok(footer) => footer.file_metadata().num_rows() as u64,
        Err(error) => return Ok(Some(damage(uri, cause(&error), IF_BROKEN))),
    };
    let deleted =
        deleted_rows(storage, file).await.and_then(|deleted| check_within(file, &deleted, rows));
    if let Err(error) = damage_of(deleted)? {
        let vector = super::stored_parts(file).ok().and_then(|mut parts| parts.pop());
        return Ok(Some(damage(vector.as_ref().unwrap_or(uri), cause(&error), IF_BROKEN)));
    }
    if let Some(said) = stats_json::num_records(file).filter(|said| *said != rows) {
        return Ok(Some(damage(
            uri,
            format!("it has {rows} rows, but the log says {said}"),
            IF_MISDESCRIBED,
        )));
    }
    match values {
        Some(values) => values.check(file).await,
        None => Ok(None),
    }
}

impl Verify {
    /// Also reads every row, and holds the statistics and the constraints against it.
    pub fn deep(self, on: bool) -> Self {
        Self { is_deep: on, ..self }
    }

    /// Calls `observe` with the data files checked so far, and their number.
    pub fn on_progress(self, observe: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Box::new(observe)), ..self }
    }

    async fn run(&self) -> Result<VerifyReport> {
        let mut report =
            VerifyReport { version: None, files: 0, damage: audit(&self.log.storage).await? };
        let open = async {
            let table = self.log.snapshot(AsOf::Latest).await?;
            Ok((table.live_files().await?, table))
        };
        let (files, table) = match damage_of(open.await)? {
            Ok(opened) => opened,
            Err(error) => {
                let unexplained = report
                    .damage
                    .is_empty()
                    .then(|| damage(LOG_DIRECTORY, cause(&error), "restore the log from a backup"));
                report.damage.extend(unexplained);
                return Ok(report);
            }
        };
        (report.version, report.files) = (Some(table.version()), files.len() as u64);
        let values = self.is_deep.then(|| ValueCheck::new(&table).map(Arc::new)).transpose()?;
        let at_once = if self.is_deep { task::cores() } else { CONCURRENT_REQUESTS };
        let check = |file: Arc<DataFile>| {
            let (table, values) = (table.clone(), values.clone());
            task::spawn(async move { check_file(&table, &file, values.as_deref()).await })
        };
        let (mut checked, mut done) = (stream::iter(files).map(check).buffered(at_once).boxed(), 0);
        while let Some(found) = checked.try_next().await? {
            report.damage.extend(found);
            done += 1;
            self.observer.iter().for_each(|observe| observe(done, report.files));
        }
        Ok(report)
    }
}

impl IntoFuture for Verify {
    type Output = Result<VerifyReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.log.named(self.run().await) })
    }
}
