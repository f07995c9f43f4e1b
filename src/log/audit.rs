//! Replays the whole log in the plainest way, and holds each checkpoint and checksum against that.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use super::checkpoint::{Checkpoint, Detail};
use super::checksum;
use super::commit_file::CommitFile;
use super::listing::{LOG_DIRECTORY, Listing, LogFile, checkpoint_hint, checksum_uri, commit_uri};
use super::no_table;
use crate::error::{Error, ErrorKind, Result, optional};
use crate::format::Version;
use crate::format::action::{Actions, FileKey, Metadata, Protocol};
use crate::storage::{CONCURRENT_REQUESTS, Storage};

const OTHER_DEFINITION: &str = "its protocol or metadata is not that of the commits";

/// A file of a table that is not as it should be.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// Its path from the table's root.
    pub file: String,
    /// What is wrong with it.
    pub problem: String,
    /// The way out.
    pub remedy: String,
}

#[derive(Default)]
struct Replay {
    /// With their sizes, and a hash of their partition values.
    files: HashMap<FileKey, (u64, u64)>,
    bytes: u64,
    protocol: Option<Protocol>,
    metadata: Option<Metadata>,
    applications: BTreeMap<String, i64>,
}

impl Replay {
    fn apply(&mut self, actions: &Actions) {
        for file in &actions.removes {
            self.bytes =
                self.bytes.wrapping_sub(self.files.remove(&file.key()).unwrap_or_default().0);
        }
        for file in &actions.adds {
            // NULL has three spellings.
            let values = file.partition_values.iter();
            let values =
                values.filter(|(_, value)| value.as_ref().is_some_and(|text| !text.is_empty()));
            let hash = values.fold(0, |hash, pair| hash ^ FixedState::default().hash_one(pair));
            let (replaced, _) =
                self.files.insert(file.key(), (file.size, hash)).unwrap_or_default();
            self.bytes = self.bytes.wrapping_add(file.size).wrapping_sub(replaced);
        }
        self.protocol = actions.protocol.clone().or(self.protocol.take());
        self.metadata = actions.metadata.clone().or(self.metadata.take());
        self.applications
            .extend(actions.transactions.iter().map(|txn| (txn.app_id.clone(), txn.version)));
    }

    async fn of_checkpoint(storage: &Storage, version: Version, parts: &[String]) -> Result<Self> {
        let (checkpoint, mut replay) =
            (Checkpoint::open(storage, version, parts).await?, Self::default());
        replay.apply(&Actions { removes: Vec::new(), ..checkpoint.actions.clone() });
        let mut pieces = checkpoint.file_actions(Detail::Whole);
        while let Some(Actions { adds, .. }) = pieces.try_next().await? {
            replay.apply(&Actions { adds, ..Actions::default() });
        }
        Ok(replay)
    }

    /// Writers order features and spell schemas as they like.
    fn is_defined_as(&self, protocol: &Option<Protocol>, metadata: &Option<Metadata>) -> bool {
        let of_protocol = |own: Protocol| {
            let features: BTreeSet<_> = own.writer_features.into_iter().flatten().collect();
            (own.min_reader_version, own.min_writer_version, features)
        };
        let of_metadata = |own: Metadata| {
            let schema = serde_json::from_str::<serde_json::Value>(&own.schema_string).ok();
            (own.id, schema, own.partition_columns, own.configuration)
        };
        self.protocol.clone().map(of_protocol) == protocol.clone().map(of_protocol)
            && self.metadata.clone().map(of_metadata) == metadata.clone().map(of_metadata)
    }

    /// How a checkpoint differs from this.
    fn difference(&self, checkpoint: &Self) -> Option<String> {
        let absent = |from: &Self, other: &Self| {
            let absent = other.files.iter().filter(|(key, size)| from.files.get(key) != Some(size));
            absent.map(|(key, _)| key.path.clone()).min()
        };
        // An application's version may expire, but not change.
        let is_wrong = |(name, version): &(&String, &i64)| {
            self.applications.get(*name).is_some_and(|own| own != *version)
        };
        if let Some(path) = absent(checkpoint, self) {
            Some(format!("it lacks {path} as the commits have it"))
        } else if let Some(path) = absent(self, checkpoint) {
            Some(format!("it has {path}, which the commits do not"))
        } else if !self.is_defined_as(&checkpoint.protocol, &checkpoint.metadata) {
            Some(OTHER_DEFINITION.into())
        } else {
            let (name, _) = checkpoint.applications.iter().find(is_wrong)?;
            Some(format!("its version of the application '{name}' is not that of the commits"))
        }
    }
}

struct Audit<'a> {
    storage: &'a Storage,
    listing: Listing,
    /// `None` where a commit is lacking, until the next checkpoint.
    replay: Option<Replay>,
    found: Vec<Damage>,
}

/// Damage is a finding, and any other failure an error.
pub(crate) fn damage_of<T>(result: Result<T>) -> Result<Result<T, Error>> {
    match result {
        Err(error) if error.kind() != ErrorKind::Corrupt => Err(error),
        other => Ok(other),
    }
}

impl Audit<'_> {
    fn note(&mut self, file: String, problem: impl Into<String>, remedy: impl Into<String>) {
        self.found.push(Damage { file, problem: problem.into(), remedy: remedy.into() })
    }

    fn note_commit(&mut self, version: Version, problem: String) {
        let remedy = match self.listing.checkpoints.range(version..).next() {
            Some((whole, _)) => {
                format!("restore it from a backup; versions from {whole} on do not need it")
            }
            None => "restore it from a backup; no later version can be read without it".into(),
        };
        self.replay = None;
        self.note(commit_uri(version), problem, remedy)
    }

    /// Spark takes the definition from a checksum. A crash may leave one empty, which readers ignore.
    fn check_checksum(&mut self, version: Version, checksum: &[u8]) {
        #[derive(Deserialize)]
        struct Stored {
            protocol: Option<Protocol>,
            metadata: Option<Metadata>,
        }

        let problem = match (serde_json::from_slice(checksum), &self.replay) {
            (Err(_), _) if !checksum.is_empty() => "it is not a checksum",
            (Ok(Stored { protocol: protocol @ Some(_), metadata }), Some(replay))
                if !replay.is_defined_as(&protocol, &metadata) =>
            {
                OTHER_DEFINITION
            }
            _ => return,
        };
        self.note(
            checksum_uri(version),
            problem,
            "unless it is a commit that was changed, delete it",
        )
    }

    async fn check_checkpoints(&mut self, version: Version) -> Result<()> {
        for parts in self.listing.checkpoints.get(&version).cloned().unwrap_or_default() {
            let problem = match (
                damage_of(Replay::of_checkpoint(self.storage, version, &parts).await)?,
                &self.replay,
            ) {
                (Ok(own), Some(replay)) => replay.difference(&own),
                (Ok(own), None) => self.replay.replace(own).and(None),
                // Cleanup may have got there first.
                (Err(_), _) if optional(self.storage.info(&parts[0]).await)?.is_none() => None,
                (Err(error), _) => Some(error.message().to_owned()),
            };
            let remedy = match self.replay {
                Some(_) => {
                    "unless it is a commit that was changed, delete it and write a new checkpoint"
                }
                None => "restore it from a backup",
            };
            problem.into_iter().for_each(|problem| self.note(parts[0].clone(), problem, remedy));
        }
        Ok(())
    }
}

pub(crate) async fn audit(storage: &Arc<Storage>) -> Result<Vec<Damage>> {
    // Before the listing, which then has all that it can point to.
    let hint = checkpoint_hint(storage).await;
    let names = storage.list(LOG_DIRECTORY, "").await?;
    let listing = Listing::of(names.iter().map(|(name, _)| (name.as_str(), None)));
    let checksums: BTreeSet<_> = (names.iter().filter_map(|(name, _)| LogFile::named(name)))
        .filter_map(|(version, kind)| (kind == LogFile::Checksum).then_some(version))
        .collect();
    let last = listing.latest().max(checksums.last().copied()).max(hint).ok_or_else(no_table)?;
    let has_start = listing.earliest().is_some();
    let first = listing
        .commits
        .keys()
        .next()
        .copied()
        .filter(|_| has_start)
        .unwrap_or(listing.earliest().unwrap_or(0));
    let first = if listing.earliest() == Some(0) { 0 } else { first };
    // A stretch that is missing is named by its first commit alone.
    let present =
        listing.commits.keys().chain(listing.checkpoints.keys()).copied().chain([first, last]);
    let versions: BTreeSet<_> = present
        .flat_map(|version| [version, version.saturating_add(1)])
        .filter(|v| (first..=last).contains(v))
        .collect();
    let checksums = &checksums;
    let read = |version| async move {
        let checksum = if checksums.contains(&version) {
            checksum::fetch(storage, version).await
        } else {
            None
        };
        Ok::<_, Error>((version, damage_of(CommitFile::read(storage, version).await)?, checksum))
    };
    let mut commits = stream::iter(versions).map(read).buffered(CONCURRENT_REQUESTS).boxed();
    let mut audit =
        Audit { storage, listing, replay: (first == 0).then(Replay::default), found: Vec::new() };
    let mut has_begun = false;
    while let Some((version, commit, recorded)) = commits.try_next().await? {
        let is_compacted = audit
            .listing
            .compactions
            .iter()
            .any(|(first, last)| (first..=last).contains(&&version));
        let is_cleaned_up =
            !has_begun && audit.listing.checkpoints.range(version..).next().is_some();
        match &commit {
            Ok(Some(commit)) => {
                audit.replay.iter_mut().for_each(|replay| replay.apply(&commit.actions))
            }
            Ok(None) if is_compacted || is_cleaned_up => audit.replay = None,
            Ok(None) => audit.note_commit(version, "it is missing".into()),
            Err(error) => {
                let message = error.message();
                audit.note_commit(
                    version,
                    message.split_once(';').map_or(message, |(cause, _)| cause).into(),
                )
            }
        }
        has_begun |= !matches!(commit, Ok(None));
        audit.check_checkpoints(version).await?;
        let commit = commit.ok().flatten();
        if let (Some(replay), Some(size)) =
            (&audit.replay, checksum::size_of_commit(commit.as_deref(), recorded.clone()))
            && (size.num_files, size.table_size_bytes) != (replay.files.len() as u64, replay.bytes)
        {
            let problem = format!(
                "it says {} files of {} bytes, but the log gives {} of {}",
                size.num_files,
                size.table_size_bytes,
                replay.files.len(),
                replay.bytes
            );
            // Every later checksum would say the same.
            audit.replay = None;
            let remedy = format!(
                "restore {} from a backup, or to accept the log as it is delete the checksums from this one on",
                commit_uri(version)
            );
            audit.note(checksum_uri(version), problem, remedy);
        }
        recorded.inspect(|checksum| audit.check_checksum(version, checksum));
    }
    Ok(audit.found)
}
