//! The names in `_delta_log`, and which commits and checkpoints are there.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::format::Version;
use crate::storage::{FileInfo, Storage};

pub(crate) const LOG_DIRECTORY: &str = "_delta_log";
pub(super) const SIDECAR_DIRECTORY: &str = "_delta_log/_sidecars";
pub(super) const LAST_CHECKPOINT: &str = "_delta_log/_last_checkpoint";

pub(crate) fn commit_uri(version: Version) -> String {
    format!("{LOG_DIRECTORY}/{version:020}.json")
}

pub(super) fn checksum_uri(version: Version) -> String {
    format!("{LOG_DIRECTORY}/{version:020}.crc")
}

pub(super) fn checkpoint_uri(version: Version) -> String {
    format!("{LOG_DIRECTORY}/{version:020}.checkpoint.parquet")
}

pub(super) fn compaction_uri(first: Version, last: Version) -> String {
    format!("{LOG_DIRECTORY}/{first:020}.{last:020}.compacted.json")
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LastCheckpoint {
    pub version: Version,
    #[serde(skip_deserializing)]
    pub size: u64,
    #[serde(skip_deserializing)]
    pub size_in_bytes: u64,
    #[serde(skip_deserializing)]
    pub num_of_add_files: u64,
}

/// The version that `_last_checkpoint` names. It only saves listing, so any failure is no hint.
pub(super) async fn checkpoint_hint(storage: &Storage) -> Option<Version> {
    let (bytes, _) = storage.read_lines(LAST_CHECKPOINT).await.ok()?;
    serde_json::from_slice::<LastCheckpoint>(&bytes).ok().map(|hint| hint.version)
}

/// What a file in the log holds for the version that its name starts with.
#[derive(PartialEq)]
pub(crate) enum LogFile {
    Commit,
    Checksum,
    /// A classic checkpoint is part 1 of 1.
    CheckpointPart(usize, usize),
    UniqueCheckpoint,
    /// The commits up to this version, as one.
    Compaction(Version),
}

impl LogFile {
    pub fn named(name: &str) -> Option<(Version, Self)> {
        let version = |digits: &str| {
            let version = digits.parse::<i64>().ok().filter(|_| digits.len() == 20)?;
            Version::try_from(version).ok()
        };
        let (digits, rest) = name.split_once('.')?;
        let kind = match rest {
            "json" => Self::Commit,
            "crc" => Self::Checksum,
            _ => match rest.split('.').collect::<Vec<_>>()[..] {
                ["checkpoint", "parquet"] => Self::CheckpointPart(1, 1),
                ["checkpoint", part, of, "parquet"] => {
                    Self::CheckpointPart(part.parse().ok()?, of.parse().ok()?)
                }
                ["checkpoint", _uuid, "parquet" | "json"] => Self::UniqueCheckpoint,
                [last, "compacted", "json"] => Self::Compaction(version(last)?),
                _ => return None,
            },
        };
        Some((version(digits)?, kind))
    }
}

/// What the names of `first` and all later versions sort after.
fn name_before(first: Version) -> String {
    if first == 0 { String::new() } else { format!("{first:020}") }
}

#[derive(Default)]
pub(super) struct Listing {
    /// With modification times, if the listing gave them.
    pub commits: BTreeMap<Version, Option<i64>>,
    /// The files of each complete one. A version may have several.
    pub checkpoints: BTreeMap<Version, Vec<Vec<String>>>,
    /// The first and the last version of each.
    pub compactions: Vec<(Version, Version)>,
}

impl Listing {
    pub async fn from_version(storage: &Storage, first: Version) -> Result<Self> {
        Ok(Self::of_listed(&storage.list(LOG_DIRECTORY, &name_before(first)).await?))
    }

    /// The same with the time of every commit that is still there.
    pub async fn with_times(storage: &Storage, first: Version) -> Result<Self> {
        let (after, is_commit) = (name_before(first), |name: &str| name.ends_with(".json"));
        Ok(Self::of_listed(&storage.list_with_info(LOG_DIRECTORY, &after, is_commit).await?))
    }

    pub fn of_listed(files: &[(String, Option<FileInfo>)]) -> Self {
        Self::of(
            files.iter().map(|(name, info)| (name.as_str(), info.as_ref().map(|i| i.modified_ms))),
        )
    }

    /// From each file's name and modification time.
    pub fn of<'a>(files: impl Iterator<Item = (&'a str, Option<i64>)>) -> Self {
        let (mut listing, mut commits) = (Self::default(), Vec::new());
        let mut parts = BTreeMap::<(Version, usize), BTreeMap<usize, String>>::new();
        for (name, modified_ms) in files {
            let Some((version, kind)) = LogFile::named(name) else { continue };
            let uri = || format!("{LOG_DIRECTORY}/{name}");
            match kind {
                LogFile::Commit => commits.push((version, modified_ms)),
                LogFile::CheckpointPart(part, of) if (1..=of).contains(&part) => {
                    parts.entry((version, of)).or_default().insert(part, uri());
                }
                LogFile::UniqueCheckpoint => {
                    listing.checkpoints.entry(version).or_default().push(vec![uri()])
                }
                LogFile::Compaction(last) if last > version => {
                    listing.compactions.push((version, last))
                }
                _ => {}
            }
        }
        listing.commits = commits.into_iter().collect();
        // The classic one goes first, since that is what replaces a damaged checkpoint.
        for ((version, _), files) in
            parts.into_iter().rev().filter(|((_, of), files)| files.len() == *of)
        {
            listing
                .checkpoints
                .entry(version)
                .or_default()
                .insert(0, files.into_values().collect());
        }
        listing
    }

    /// Whether it has a commit or a checkpoint that `other` lacks.
    pub fn has_more_than(&self, other: &Self) -> bool {
        self.commits.keys().any(|version| !other.commits.contains_key(version))
            || self.checkpoints.keys().any(|version| !other.checkpoints.contains_key(version))
    }

    pub fn latest(&self) -> Option<Version> {
        let compacted = self.compactions.iter().map(|(_, last)| last).max();
        self.commits
            .keys()
            .next_back()
            .max(self.checkpoints.keys().next_back())
            .max(compacted)
            .copied()
    }

    /// The oldest version that can still be reconstructed.
    pub fn earliest(&self) -> Option<Version> {
        if self.commits.contains_key(&0) {
            return Some(0);
        }
        let compacted =
            self.compactions.iter().filter(|(first, _)| *first == 0).map(|(_, last)| last);
        compacted.chain(self.checkpoints.keys().next()).min().copied()
    }
}
