//! CLONE: a new table with one version of another's files, copied or only referred to.

use std::future::IntoFuture;
use std::sync::Arc;

use futures::future::{BoxFuture, ready};
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;

use super::report::FilesReport;
use super::{Files, commit, missing, not_among};
use crate::commit::run::Outcome;
use crate::commit::staged::Staged;
use crate::commit::vectors::{Deletion, Vectors};
use crate::error::{Error, ErrorKind, Result};
use crate::format::action::{DataFile, DomainMetadata, total_size};
use crate::format::definition::Definition;
use crate::format::draft::Draft;
use crate::format::features::{Change, DELETION_VECTORS, ROW_TRACKING};
use crate::format::partition::{self, encode_path};
use crate::format::{row_tracking, stats_json};
use crate::log::file_rows::deleted_rows;
use crate::log::snapshot::Snapshot;
use crate::log::{AsOf, Log};
use crate::ops::write::SaveMode;
use crate::scan::predicate::Predicate;
use crate::table::Table;

/// Each may hold an upload's buffers.
const CONCURRENT_COPIES: usize = 8;

/// Makes a table with the rows, schema and properties of another, and a history of its own. Made by
/// [`Table::clone_to`].
#[must_use = "nothing is cloned until this is awaited"]
pub struct CloneTo {
    source: Arc<Log>,
    target: Arc<Log>,
    as_of: AsOf,
    is_shallow: bool,
    mode: SaveMode,
    properties: Vec<(String, String)>,
}

impl Table {
    /// Copies this table's files, as they are, to a new table.
    pub fn clone_to(&self, target: &Table) -> CloneTo {
        let (source, target) = (self.log().clone(), target.log().clone());
        CloneTo {
            source,
            target,
            as_of: AsOf::Latest,
            is_shallow: false,
            mode: SaveMode::ErrorIfExists,
            properties: Vec::new(),
        }
    }
}

impl CloneTo {
    /// Clones an earlier version.
    pub fn as_of(self, as_of: AsOf) -> Self {
        Self { as_of, ..self }
    }

    /// Refers to the source's data files in place of copying them. Both tables must be in one store,
    /// and a vacuum of the source may delete files that the clone needs.
    pub fn shallow(self, on: bool) -> Self {
        Self { is_shallow: on, ..self }
    }

    /// What to do if the target exists: fail (the default), ignore, or overwrite it in a new version.
    pub fn mode(self, mode: SaveMode) -> Self {
        Self { mode, ..self }
    }

    /// Sets a property of the clone.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.push((key.into(), value.into()));
        self
    }

    /// `None` if `existing` is to stay as it is.
    fn definition(
        &self,
        source: &Definition,
        existing: Option<&Snapshot>,
    ) -> Result<Option<Definition>> {
        let storage = &self.target.storage;
        let mut copy = source.copied(storage.unique_id(), storage.now_ms())?;
        if !self.properties.is_empty() {
            let mut draft = Draft::of(&copy);
            self.properties.iter().try_for_each(|(key, value)| draft.set_property(key, value))?;
            copy = draft.finish(|| storage.unique_id())?;
        }
        copy.check_write(Change::Append)?;
        match (existing.map(Snapshot::definition), self.mode) {
            _ if copy.constraints().ne(source.constraints()) => {
                Err(Error::invalid("a clone's rows are not checked; add the constraint afterwards"))
            }
            (_, SaveMode::Append) => Err(Error::invalid("a clone cannot be appended")),
            (None, _) => Ok(Some(copy)),
            (Some(_), SaveMode::Ignore) => Ok(None),
            (Some(_), SaveMode::ErrorIfExists) => Err(Error::new(
                ErrorKind::AlreadyExists,
                "it already exists; clone to a new location, or replace it",
            )),
            (Some(current), _)
                if [&**current, &copy]
                    .iter()
                    .any(|table| table.protocol.supports(ROW_TRACKING)) =>
            {
                Err(Error::unsupported(
                    "under row tracking a clone cannot replace a table, as their ids would clash",
                ))
            }
            (Some(current), _) => copy.in_place_of(current).map(Some),
        }
    }

    async fn referred_to(
        &self,
        table: &Definition,
        files: &[Arc<DataFile>],
    ) -> Result<Vec<String>> {
        let (source, target) = (&self.source.storage, &self.target.storage);
        // DuckDB reads a local path only without its scheme, and Spark gives a file a deletion vector
        // only with it.
        let needs_scheme = source.is_local()
            && self.definition(table, None)?.is_some_and(|c| c.protocol.supports(DELETION_VECTORS));
        let uri = |file: &Arc<DataFile>| match source.absolute(&file.path) {
            path if needs_scheme && path.starts_with('/') => format!("file:{path}"),
            uri => uri,
        };
        let uris: Vec<_> = files.iter().map(uri).collect();
        if source.is_local() != target.is_local()
            || uris.iter().any(|uri| target.locate(uri).is_err())
        {
            return Err(Error::invalid(
                "a shallow clone must be in the same store as its source; make a deep one",
            ));
        }
        match missing(target, uris.clone()).await?.first() {
            Some(uri) => {
                Err(Error::not_found(format!("the source's file {uri} was vacuumed or deleted")))
            }
            None => Ok(uris),
        }
    }

    /// Each URI goes into `written` before its file is made.
    async fn copied(
        &self,
        table: &Definition,
        files: &[Arc<DataFile>],
        written: &mut Vec<String>,
    ) -> Result<Vec<String>> {
        let (source, target) = (&self.source.storage, &self.target.storage);
        let name = |file: &Arc<DataFile>| {
            let directory = partition::directory(&file.partition_values, &table.partition_fields);
            encode_path(&format!("{directory}part-{}.parquet", target.unique_id()))
        };
        let uris: Vec<_> = files.iter().map(name).collect();
        written.extend(uris.iter().cloned());
        let failure = Mutex::new(None);
        // Every copy has ended before anything is deleted.
        let copy = |(file, uri): (Arc<DataFile>, String)| {
            let failure = &failure;
            async move {
                if failure.lock().is_none()
                    && let Err(error) =
                        target.copy_from(source, (&file.path, file.size), &uri).await
                {
                    failure
                        .lock()
                        .get_or_insert(error.context(format_args!("copying {}", file.path)));
                }
            }
        };
        stream::iter(files.iter().cloned().zip(uris.clone()))
            .for_each_concurrent(CONCURRENT_COPIES, copy)
            .boxed()
            .await;
        failure.into_inner().map_or(Ok(uris), Err)
    }

    /// Deletion vectors are small, and always copied.
    async fn files(&self, source: &Snapshot, written: &mut Vec<String>) -> Result<Files> {
        let (storage, old) = (&self.target.storage, source.live_files().await?);
        let uris = match self.is_shallow {
            true => self.referred_to(source.definition(), &old).await?,
            false => self.copied(source.definition(), &old, written).await?,
        };
        let keeps_ids = source.definition().uses(ROW_TRACKING);
        let (mut files, mut deletions) = (Vec::new(), Vec::new());
        for (old, path) in old.iter().zip(uris) {
            let mut file =
                DataFile { path, data_change: true, deletion_vector: None, ..DataFile::clone(old) };
            if !self.is_shallow {
                file.modification_time = storage.now_ms();
            }
            if !keeps_ids {
                (file.base_row_id, file.default_row_commit_version) = (None, None);
            }
            match stats_json::num_records(old) {
                _ if old.deletion_vector.is_none() => files.push(Arc::new(file)),
                Some(stored_rows) => {
                    let positions = Arc::new(deleted_rows(source.storage(), old).await?);
                    deletions.push(Deletion { file: Arc::new(file), stored_rows, positions })
                }
                None => {
                    return Err(Error::corrupt(format!(
                        "{} has a deletion vector, but no row count",
                        old.path
                    )));
                }
            }
        }
        let mut vectors = Vectors::default();
        let stored = vectors.write(storage, &deletions).await;
        written.extend(vectors.uris.iter().cloned());
        stored.and(
            storage.sync(&vectors.uris.iter().map(String::as_str).collect::<Vec<_>>()).await,
        )?;
        Ok([files, vectors.adds].concat())
    }

    async fn stage(
        &self,
        source: &Snapshot,
        files: &Files,
        existing: Option<Snapshot>,
    ) -> Result<Option<Staged>> {
        let Some(definition) = self.definition(source.definition(), existing.as_ref())? else {
            return Ok(None);
        };
        let mut staged = Staged::new(existing.clone(), Arc::new(definition), "CLONE");
        let live = match &existing {
            Some(existing) => staged.read(existing, Predicate::Constant(true)).await?.files(),
            None => Vec::new(),
        };
        (staged.adds, staged.removes) = (not_among(files, &live), not_among(&live, files));
        let is_kept = |domain: &str| {
            let is_users = !domain.starts_with("delta.") && existing.is_none();
            is_users || (domain == row_tracking::DOMAIN && source.definition().uses(ROW_TRACKING))
        };
        let domains = source.domains().filter(|(domain, _)| is_kept(domain));
        staged.domains = domains
            .map(|(domain, configuration)| DomainMetadata { domain, configuration, removed: false })
            .collect();
        staged.parameters = vec![
            ("source", source.storage().url().to_owned()),
            ("sourceVersion", source.version().to_string()),
            ("isShallow", self.is_shallow.to_string()),
        ];
        let copied = if self.is_shallow { &[][..] } else { files };
        staged.metrics = vec![
            ("sourceNumOfFiles", files.len() as u64),
            ("sourceTableSize", total_size(files)),
            ("numRemovedFiles", staged.removes.len() as u64),
            ("numCopiedFiles", copied.len() as u64),
            ("copiedFilesSize", total_size(copied)),
        ];
        Ok(Some(staged))
    }

    async fn run(&self) -> Result<FilesReport> {
        let source = self.source.named(self.source.snapshot(self.as_of).await)?;
        if self.source.storage.identity() == self.target.storage.identity() {
            return Err(Error::invalid(
                "a table cannot be its own clone; to go back in time, restore it",
            ));
        }
        // What would be refused is refused before anything is copied.
        if self
            .definition(source.definition(), self.target.latest_if_exists().await?.as_ref())?
            .is_none()
        {
            return Ok(
                FilesReport::default().ended(commit(&self.target, |_| ready(Ok(None))).await?)
            );
        }
        let (mut written, report) = (Vec::new(), Mutex::new(FilesReport::default()));
        let outcome = async {
            let files = self.files(&source, &mut written).await?;
            let stage = |existing| async {
                let staged = self.stage(&source, &files, existing).await?;
                *report.lock() = staged.as_ref().map(FilesReport::of).unwrap_or_default();
                Ok(staged)
            };
            commit(&self.target, stage).await
        };
        let outcome = outcome.await;
        if Outcome::is_certainly_absent(&outcome) {
            self.target.storage.discard(written).await;
        }
        Ok(report.into_inner().ended(outcome?))
    }
}

impl IntoFuture for CloneTo {
    type Output = Result<FilesReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.target.named(self.run().await) })
    }
}
