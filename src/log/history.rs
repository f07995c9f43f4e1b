//! When each commit was made, and what it says it did.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Map, Value as Json};

use super::commit_file::{in_commit_timestamp, read_info};
use super::listing::{Listing, commit_uri};
use super::snapshot::Snapshot;
use crate::error::{Error, Result, optional};
use crate::format::Version;
use crate::format::features::IN_COMMIT_TIMESTAMP;
use crate::format::properties::IN_COMMIT_TIMESTAMPS_VERSION;
use crate::storage::{CONCURRENT_REQUESTS, Storage};

/// One commit of a table's history.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// The version that the commit made.
    pub version: Version,
    /// The time from which time travel finds this version.
    pub timestamp: DateTime<Utc>,
    /// What the writer recorded in `commitInfo`: `operation`, `operationParameters`,
    /// `operationMetrics`, `engineInfo` and whatever else it chose.
    pub info: Map<String, Json>,
}

impl HistoryEntry {
    /// An item of [`Self::info`] as text. A writer may have put any JSON there.
    pub fn text(&self, key: &str) -> Option<String> {
        self.info.get(key).filter(|value| !value.is_null()).map(text_of)
    }

    /// An item that is a map, such as `operationMetrics`, with its values as text.
    pub fn texts(&self, key: &str) -> Option<BTreeMap<String, String>> {
        Some(
            self.info
                .get(key)?
                .as_object()?
                .iter()
                .map(|(key, value)| (key.clone(), text_of(value)))
                .collect(),
        )
    }

    /// The operation's name, such as `WRITE` or `MERGE`.
    pub fn operation(&self) -> Option<&str> {
        self.info.get("operation")?.as_str()
    }
}

fn text_of(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The first version whose time is recorded in the commit, not taken from its file.
fn in_commit_times_from(latest: &Snapshot) -> Option<Version> {
    let since = latest.properties().get(IN_COMMIT_TIMESTAMPS_VERSION).and_then(|v| v.parse().ok());
    latest.definition().uses(IN_COMMIT_TIMESTAMP).then(|| since.unwrap_or(0))
}

/// When `version` was committed, unless its file is gone. `listed_ms` is that file's time, if known.
pub(crate) async fn commit_time_ms(
    latest: &Snapshot,
    version: Version,
    mut listed_ms: Option<i64>,
) -> Result<Option<i64>> {
    let storage = latest.storage();
    if in_commit_times_from(latest).is_some_and(|first| version >= first) {
        let recorded = match latest.tail().last().filter(|commit| commit.first_version == version) {
            Some(loaded) => loaded.in_commit_timestamp(),
            None => read_info(storage, version).await?.and_then(|info| in_commit_timestamp(&info)),
        };
        listed_ms = recorded.or(listed_ms);
    }
    match listed_ms {
        Some(ms) => Ok(Some(ms)),
        None => {
            Ok(optional(storage.info(&commit_uri(version)).await)?.map(|info| info.modified_ms))
        }
    }
}

/// Each commit's time, oldest first, made strictly increasing as Spark makes them.
async fn commit_times(
    latest: &Snapshot,
    listing: &Listing,
    mut previous_ms: i64,
) -> Result<Vec<(Version, DateTime<Utc>)>> {
    let recorded_from = in_commit_times_from(latest);
    let time_ms = |(version, listed_ms): (Version, Option<i64>)| async move {
        Ok::<_, Error>(commit_time_ms(latest, version, listed_ms).await?.map(|ms| (version, ms)))
    };
    let commits: Vec<_> = listing.commits.iter().map(|(version, ms)| (*version, *ms)).collect();
    let times: Vec<_> =
        stream::iter(commits).map(time_ms).buffered(CONCURRENT_REQUESTS).try_collect().await?;

    let increasing = times.into_iter().flatten().map(|(version, ms)| {
        if Some(version) == recorded_from {
            previous_ms = i64::MIN;
        }
        previous_ms = ms.max(previous_ms.saturating_add(1));
        (version, DateTime::from_timestamp_millis(previous_ms).unwrap_or(DateTime::<Utc>::MAX_UTC))
    });
    Ok(increasing.collect())
}

/// The times of the commits up to some version, oldest first.
#[cfg(feature = "engine")]
#[derive(Clone)]
pub(super) struct CommitTimes(Vec<(Version, DateTime<Utc>)>);

#[cfg(feature = "engine")]
impl CommitTimes {
    pub async fn of(latest: &Snapshot) -> Result<Self> {
        let mut times = Self(Vec::new());
        times.extend(latest).await.map(|()| times)
    }

    pub async fn extend(&mut self, latest: &Snapshot) -> Result<()> {
        let (next, previous_ms) = self
            .0
            .last()
            .map_or((0, i64::MIN), |(version, at)| (version + 1, at.timestamp_millis()));
        let mut listing = Listing::with_times(latest.storage(), next).await?;
        listing.commits.retain(|version, _| *version <= latest.version());
        self.0.extend(commit_times(latest, &listing, previous_ms).await?);
        Ok(())
    }

    pub fn of_version(&self, version: Version) -> Result<DateTime<Utc>> {
        let found = self.0.binary_search_by_key(&version, |(version, _)| *version);
        found.map(|index| self.0[index].1).map_err(|_| cleaned_up(version))
    }

    /// The first version committed at or after `time`. It is an error if that may be gone.
    pub fn first_since(&self, time: DateTime<Utc>) -> Result<Option<Version>> {
        // From the end, as the files of a copied table are younger than its later in-commit times.
        let earlier = self.0.iter().rposition(|(_, committed)| *committed < time);
        match Some(earlier.map_or(0, |index| index + 1)).filter(|index| *index < self.0.len()) {
            Some(0) if self.0[0].0 > 0 && self.0[0].1 > time => Err(cleaned_up(self.0[0].0 - 1)),
            found => Ok(found.map(|index| self.0[index].0)),
        }
    }
}

#[cfg(feature = "engine")]
fn cleaned_up(version: Version) -> Error {
    Error::not_found(format!("the log no longer has version {version}; start after it"))
}

pub(crate) async fn history(latest: &Snapshot, limit: Option<usize>) -> Result<Vec<HistoryEntry>> {
    let storage: &Storage = latest.storage();
    let mut times = commit_times(latest, &Listing::with_times(storage, 0).await?, i64::MIN).await?;
    times.reverse();
    times.truncate(limit.unwrap_or(usize::MAX));
    let entry = |(version, timestamp)| async move {
        let info = read_info(storage, version).await?;
        Ok::<_, Error>(info.map(|info| HistoryEntry { version, timestamp, info }))
    };
    let entries: Vec<_> =
        stream::iter(times).map(entry).buffered(CONCURRENT_REQUESTS).try_collect().await?;
    Ok(entries.into_iter().flatten().collect())
}

/// The last version committed at or before `time`.
pub(super) async fn version_at(latest: &Snapshot, time: DateTime<Utc>) -> Result<Version> {
    let listing = Listing::with_times(latest.storage(), 0).await?;
    let mut times = commit_times(latest, &listing, i64::MIN).await?;
    times.retain(|(version, _)| Some(*version) >= listing.earliest());
    if let Some((version, _)) = times.iter().rfind(|(_, committed)| *committed <= time) {
        return Ok(*version);
    }
    let show = |time: &DateTime<Utc>| time.to_rfc3339_opts(SecondsFormat::Millis, true);
    let earliest = times
        .first()
        .map(|(version, at)| format!("; the earliest is version {version}, at {}", show(at)));
    Err(Error::not_found(format!(
        "there is no version at or before {}{}",
        show(&time),
        earliest.unwrap_or_default()
    )))
}
