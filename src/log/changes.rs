//! Walks a range of commits, and finds the files that hold each one's changed rows.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::catch_up::commits_after;
use super::commit_file::CommitFile;
use super::file_rows::{FileRows, RowDifference};
use super::history::{CommitTimes, version_at};
use super::snapshot::Snapshot;
use super::{AsOf, Log};
use crate::error::{Error, Result};
use crate::format::Version;
use crate::format::action::{Actions, ChangeFile, DataFile, Metadata, Remove};
use crate::format::change_data::PROPERTY;
use crate::format::definition::Definition;
use crate::format::evolution::holds_files_of;
use crate::format::schema::Field;

/// Where the rows that one commit changed are stored.
pub(crate) struct CommitChanges {
    pub version: Version,
    pub timestamp: DateTime<Utc>,
    /// If there are any, they hold all of its changes, and `rows` is empty.
    pub change_files: Vec<FileRows>,
    pub rows: RowDifference,
}

/// Commits that all have a change feed, and whose files all fit one schema.
#[derive(Clone)]
pub(crate) struct ChangeRange {
    log: Arc<Log>,
    pub last: Snapshot,
    /// That of the version which the range first ended with, but allowing NULL everywhere.
    pub definition: Arc<Definition>,
    pub commits: Vec<(Arc<CommitFile>, DateTime<Utc>)>,
    times: CommitTimes,
}

fn has_feed(metadata: &Metadata) -> bool {
    metadata.configuration.get(PROPERTY).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

impl ChangeRange {
    /// From the first commit at or after `from`, to the last at or before `to`. A start of
    /// `Latest` means the commit after `latest`.
    pub async fn open(log: Arc<Log>, latest: Snapshot, from: AsOf, to: AsOf) -> Result<Self> {
        let (times, next) = (CommitTimes::of(&latest).await?, latest.version() + 1);
        let first = match from {
            AsOf::Latest => next,
            AsOf::Version(version) => version,
            AsOf::Timestamp(time) => times.first_since(time)?.unwrap_or(next),
        };
        let last = match to {
            AsOf::Latest => latest.version(),
            AsOf::Version(version) => version,
            AsOf::Timestamp(time) => version_at(&latest, time).await?.min(latest.version()),
        };
        // One past the latest version is where a reader that has seen everything starts.
        if let Some(missing) = [first.saturating_sub(1), last].into_iter().find(|v| *v >= next) {
            return Err(Error::not_found(format!(
                "there is no version {}; the latest is {}",
                missing.max(first),
                latest.version()
            )));
        }
        if let (AsOf::Version(_), AsOf::Version(_), true) = (from, to, first > last) {
            return Err(Error::invalid(format!("version {first} comes after version {last}")));
        }
        let last = match last == latest.version() {
            true => latest,
            false => log.snapshot(AsOf::Version(last)).await?,
        };
        let definition = Arc::new(last.definition().relaxed()?);
        let mut range = Self { log, last, definition, commits: Vec::new(), times };
        if first > range.last.version() {
            return range.check(range.last.definition(), range.last.version(), &[]).map(|()| range);
        }
        range.times.of_version(first)?;
        let start = range.log.snapshot(AsOf::Version(first)).await?;
        let spans = (first..=range.last.version()).map(|v| v..=v).collect();
        let commits = CommitFile::read_all(start.storage(), spans).await;
        if commits.is_err() {
            // Cleanup may have got there first, which is no damage.
            CommitTimes::of(&range.last).await?.of_version(first)?;
        }
        let commits = commits?;
        if first > 0
            && commits[0].actions.metadata.is_some()
            && !commits[0].actions.removes.is_empty()
        {
            // The rows that it removed have the schema from before.
            range.check_schema(
                range.log.snapshot(AsOf::Version(first - 1)).await?.definition(),
                first,
            )?;
        }
        range.take(start.definition().clone(), commits)?;
        Ok(range)
    }

    /// Replaces the commits with those that have been made since, in the same schema.
    pub async fn advance(&mut self) -> Result<()> {
        let Some(commits) = commits_after(&self.last).await? else {
            return Err(Error::not_found(format!(
                "the log was cleaned up or replaced after version {}",
                self.last.version()
            )));
        };
        // A reader gets every commit before one that it cannot take, and the error after those.
        let redefines = |commit: &Arc<CommitFile>| commit.actions.metadata.is_some();
        let count = commits.iter().position(redefines).map_or(commits.len(), |at| at.max(1));
        let (commits, next) = (commits[..count].to_vec(), self.last.advance(&commits[..count])?);
        self.commits.clear();
        if !commits.is_empty() {
            self.times.extend(&next).await?;
            self.take(self.last.definition().clone(), commits)?;
            self.last = next;
        }
        Ok(())
    }

    fn take(
        &mut self,
        mut definition: Arc<Definition>,
        commits: Vec<Arc<CommitFile>>,
    ) -> Result<()> {
        for (index, commit) in commits.iter().enumerate() {
            let (version, Actions { protocol, metadata, .. }) = (commit.version, &commit.actions);
            let redefines = protocol.is_some() || metadata.is_some();
            if redefines {
                definition = Arc::new(Definition::from_log(
                    protocol.as_ref().unwrap_or(&definition.protocol).clone(),
                    metadata.as_ref().unwrap_or(&definition.metadata).clone(),
                    None,
                )?);
            }
            if redefines || index == 0 {
                self.check(&definition, version, &commits[index..])?;
            }
            self.commits.push((commit.clone(), self.times.of_version(version)?));
        }
        Ok(())
    }

    fn check(
        &self,
        definition: &Definition,
        version: Version,
        later: &[Arc<CommitFile>],
    ) -> Result<()> {
        if !has_feed(&definition.metadata) {
            let enables =
                |commit: &&Arc<CommitFile>| commit.actions.metadata.as_ref().is_some_and(has_feed);
            return Err(Error::invalid(match later.iter().find(enables) {
                Some(commit) => format!(
                    "version {version} has no change feed; {PROPERTY} was set in version {}, so read from there",
                    commit.version
                ),
                None => format!(
                    "version {version} has no change feed; set the property {PROPERTY} to true to record later changes"
                ),
            }));
        }
        self.check_schema(definition, version)
    }

    fn check_schema(&self, definition: &Definition, version: Version) -> Result<()> {
        let last = &self.definition;
        let [now, then] = [&**last, definition]
            .map(|table| table.partition_fields.iter().map(Field::stored_name));
        if holds_files_of(&last.schema, &definition.schema) && now.eq(then) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the changes of version {version} ({}) do not fit the columns or partitioning of \
             version {} ({}); read the versions on either side of the schema change separately",
            definition.schema,
            self.last.version(),
            last.schema
        )))
    }

    pub async fn changes_of(&self, index: usize) -> Result<CommitChanges> {
        let (commit, timestamp) = &self.commits[index];
        let (version, actions) = (commit.version, &commit.actions);
        let change_file = |file: &Arc<ChangeFile>| {
            let ChangeFile { path, partition_values, size, .. } = ChangeFile::clone(file);
            FileRows::live(Arc::new(DataFile { partition_values, ..DataFile::new(path, size) }))
        };
        let change_files: Vec<_> = actions.change_files.iter().map(change_file).collect();
        let mut rows = RowDifference::default();
        if change_files.is_empty() {
            let removals = actions.removes.iter().filter(|file| file.data_change);
            let removed = self.removed_files(version, removals.collect()).await?;
            let added = actions.adds.iter().filter(|file| file.data_change).cloned().collect();
            rows = RowDifference::of(self.last.storage(), removed, added).await?;
        }
        Ok(CommitChanges { version, timestamp: *timestamp, change_files, rows })
    }

    async fn removed_files(
        &self,
        version: Version,
        removals: Vec<&Arc<Remove>>,
    ) -> Result<Vec<Arc<DataFile>>> {
        let described = |removal: &&Arc<Remove>| {
            Some(Arc::new(DataFile {
                partition_values: removal.partition_values.clone()?,
                deletion_vector: removal.deletion_vector.clone(),
                ..DataFile::new(&removal.path, removal.size?)
            }))
        };
        if let Some(files) = removals.iter().map(described).collect() {
            return Ok(files);
        }
        // Early writers gave only the path.
        let before = self.log.snapshot(AsOf::Version(version.saturating_sub(1))).await?;
        let files = before.with_files(|index| async move { index.files().await }).await?;
        let files: HashMap<_, _> = files.into_iter().map(|file| (file.key(), file)).collect();
        let find = |removal: &Arc<Remove>| {
            files.get(&removal.key()).cloned().ok_or_else(|| {
                Error::corrupt(format!(
                    "version {version} removes the unknown file {}",
                    removal.path
                ))
            })
        };
        removals.into_iter().map(find).collect()
    }
}
