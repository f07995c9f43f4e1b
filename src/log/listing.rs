//! The names in `_delta_log`, and which commits and checkpoints are there.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::format::Version;
use crate::storage::Storage;

pub(crate) const LOG_DIRECTORY: &str = "_delta_log";
pub(super) const LAST_CHECKPOINT: &str = "_delta_log/_last_checkpoint";

pub(crate) fn commit_uri(version: Version) -> String {
    format!("{LOG_DIRECTORY}/{version:020}.json")
}

pub(super) fn checkpoint_uri(version: Version) -> String {
    format!("{LOG_DIRECTORY}/{version:020}.checkpoint.parquet")
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LastCheckpoint {
    pub version: Version,
    #[serde(skip_deserializing)]
    pub size: usize,
    #[serde(skip_deserializing)]
    pub size_in_bytes: usize,
    #[serde(skip_deserializing)]
    pub num_of_add_files: usize,
}

/// The version that `_last_checkpoint` names. It only saves listing, so any failure is no hint.
pub(super) async fn checkpoint_hint(storage: &Storage) -> Option<Version> {
    let (bytes, _) = storage.read(LAST_CHECKPOINT).await.ok()?;
    serde_json::from_slice::<LastCheckpoint>(&bytes).ok().map(|hint| hint.version)
}

#[derive(Default)]
pub(super) struct Listing {
    /// With modification times, if the listing gave them.
    pub commits: BTreeMap<Version, Option<i64>>,
    /// The files of each complete one.
    pub checkpoints: BTreeMap<Version, Vec<String>>,
    pub has_v2_checkpoint: bool,
}

impl Listing {
    pub async fn from_version(storage: &Storage, first: Version) -> Result<Self> {
        let after = if first == 0 { String::new() } else { format!("{first:020}") };
        let mut listing = Self::default();
        let mut parts = BTreeMap::<(Version, usize), BTreeMap<usize, String>>::new();
        for (name, info) in storage.list(LOG_DIRECTORY, &after).await? {
            let Some((digits, rest)) = name.split_at_checked(20) else { continue };
            let Some(version) = digits.parse::<i64>().ok().and_then(|v| Version::try_from(v).ok())
            else {
                continue;
            };
            if rest == ".json" {
                listing.commits.insert(version, info.map(|info| info.modified_ms));
                continue;
            }
            let (part, of) = match rest.split('.').collect::<Vec<_>>()[..] {
                ["", "checkpoint", "parquet"] => (1, 1),
                ["", "checkpoint", part, of, "parquet"] => {
                    (part.parse().unwrap_or(0), of.parse().unwrap_or(0))
                }
                ["", "checkpoint", _uuid, "parquet" | "json"] => {
                    listing.has_v2_checkpoint = true;
                    continue;
                }
                _ => continue,
            };
            if (1..=of).contains(&part) {
                parts
                    .entry((version, of))
                    .or_default()
                    .insert(part, format!("{LOG_DIRECTORY}/{name}"));
            }
        }
        for ((version, of), files) in parts {
            if files.len() == of {
                listing.checkpoints.entry(version).or_insert_with(|| files.into_values().collect());
            }
        }
        Ok(listing)
    }

    pub fn latest(&self) -> Option<Version> {
        self.commits.keys().next_back().max(self.checkpoints.keys().next_back()).copied()
    }

    /// The oldest version that can still be reconstructed.
    pub fn earliest(&self) -> Option<Version> {
        if self.commits.contains_key(&0) {
            Some(0)
        } else {
            self.checkpoints.keys().next().copied()
        }
    }
}
