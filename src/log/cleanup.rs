//! Deletes the log files that no version within the retention period needs.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};

use super::checkpoint::{Checkpoint, sidecar_name};
use super::history::commit_time_ms;
use super::listing::{LOG_DIRECTORY, Listing, LogFile, SIDECAR_DIRECTORY};
use super::snapshot::Snapshot;
use crate::error::{ErrorKind, Result, optional};
use crate::format::Version;
use crate::format::features::CHECKPOINT_PROTECTION;
use crate::format::properties::PROTECTED_BEFORE;
use crate::format::property_values::DAY_MS;
use crate::storage::{CONCURRENT_REQUESTS, Storage};

/// Whatever the retention, so that a commit in flight never finds its version's name free again.
const MIN_AGE_MS: i64 = 3_600_000;

fn midnight(time_ms: i64) -> i64 {
    time_ms - time_ms.rem_euclid(DAY_MS)
}

/// `latest` supplies the table's settings.
pub(super) async fn clean_up(latest: &Snapshot) -> Result<()> {
    let (storage, properties) = (latest.storage(), &latest.definition().properties);
    if !properties.cleans_up_log {
        return Ok(());
    }
    let files = storage.list(LOG_DIRECTORY, "").await?;
    let listing = Listing::of_listed(&files);
    let cutoff_ms =
        midnight(storage.now_ms().saturating_sub(properties.log_retention_ms.max(MIN_AGE_MS)));
    let Some(oldest_kept) = oldest_to_keep(latest, &listing, cutoff_ms).await? else {
        return Ok(());
    };

    let named = files.iter().filter_map(|(name, _)| Some((LogFile::named(name)?, name)));
    let is_expired = |(version, kind): &(Version, LogFile)| {
        *version < oldest_kept
            || (*version == oldest_kept && matches!(kind, LogFile::Compaction(_)))
    };
    let mut expired: Vec<_> =
        named.filter(|(file, _)| is_expired(file)).map(|(_, name)| name).collect();
    // Oldest first, and one by one: a handle whose last commit is there must find every later one.
    expired.sort_unstable();
    for name in expired {
        optional(storage.delete(&format!("{LOG_DIRECTORY}/{name}")).await)?;
    }
    delete_unused_sidecars(storage).await
}

/// The version of the newest sound checkpoint among the expired commits, if there is older history.
async fn oldest_to_keep(
    latest: &Snapshot,
    listing: &Listing,
    cutoff_ms: i64,
) -> Result<Option<Version>> {
    let commits: Vec<_> = listing.commits.iter().map(|(version, ms)| (*version, *ms)).collect();
    let time = |(version, listed_ms)| async move {
        commit_time_ms(latest, version, listed_ms).await.map(|ms| (version, ms))
    };
    let (mut times, mut last_expired) =
        (stream::iter(commits).map(time).buffered(CONCURRENT_REQUESTS), None);
    while let Some((version, Some(time_ms))) = times.try_next().await?
        && time_ms <= cutoff_ms
    {
        last_expired = Some(version);
    }
    let Some(last_expired) = last_expired else { return Ok(None) };

    let oldest = listing.commits.keys().chain(listing.checkpoints.keys()).min().copied();
    let protected_before = match latest.protocol().supports(CHECKPOINT_PROTECTION) {
        true => latest
            .properties()
            .get(PROTECTED_BEFORE)
            .map_or(0, |v| v.parse().unwrap_or(Version::MAX)),
        false => 0,
    };
    for (&version, candidates) in listing.checkpoints.range(..=last_expired).rev() {
        if Some(version) <= oldest || version < protected_before {
            break;
        }
        for parts in candidates {
            // Afterwards there is nothing left to fall back on.
            let read =
                async { Checkpoint::open(latest.storage(), version, parts).await?.verify().await };
            match read.await {
                Ok(()) => return Ok(Some(version)),
                Err(error) if error.kind() == ErrorKind::Corrupt => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(None)
}

async fn delete_unused_sidecars(storage: &Storage) -> Result<()> {
    // A younger one may belong to a checkpoint that is still being written.
    let cutoff_ms = midnight(storage.now_ms() - DAY_MS);
    let sidecars = storage.list(SIDECAR_DIRECTORY, "").await?;
    if sidecars.is_empty() {
        return Ok(());
    }
    let mut in_use = HashSet::new();
    for (version, candidates) in Listing::from_version(storage, 0).await?.checkpoints {
        for parts in candidates {
            let actions = Checkpoint::open_alone(storage, version, &parts).await?.actions;
            in_use.extend(actions.sidecars.iter().map(sidecar_name));
        }
    }

    for (name, info) in sidecars {
        let uri = format!("{SIDECAR_DIRECTORY}/{name}");
        if in_use.contains(&name) || !name.ends_with(".parquet") {
            continue;
        }
        let info = if info.is_some() { info } else { optional(storage.info(&uri).await)? };
        if info.is_some_and(|info| info.modified_ms < cutoff_ms) {
            optional(storage.delete(&uri).await)?;
        }
    }
    Ok(())
}
