//! What a vacuum commits before it deletes anything, so that no later commit names a file that it
//! deletes. It is kept as two application versions, which every engine carries into checkpoints.

use std::collections::HashSet;

use super::staged::Staged;
use crate::error::{Error, Result};
use crate::format::Version;
use crate::format::action::{Actions, AppTransaction};
use crate::log::snapshot::Snapshot;

const EARLIEST_VERSION: &str = "lakebed.vacuum.earliestVersion";
const ORPHANS_BEFORE: &str = "lakebed.vacuum.orphansBefore";
/// How far a writer's clock may be ahead of the store's.
const MAX_SKEW_MS: i64 = 600_000;

#[derive(Clone, Copy)]
pub(crate) struct Fence {
    /// Files that only earlier versions have may be gone.
    pub earliest_version: Version,
    /// So may files that no commit names, if they are older than this.
    pub orphans_before_ms: i64,
}

impl Fence {
    pub fn of(table: &Snapshot) -> Option<Self> {
        Some(Self {
            orphans_before_ms: table.app_version(ORPHANS_BEFORE)?,
            earliest_version: table.app_version(EARLIEST_VERSION)?.try_into().ok()?,
        })
    }

    /// Adds it to the commit that follows `head`. An earlier vacuum may still be at work, so no
    /// limit is ever lowered.
    pub(super) fn raise(self, actions: &mut Actions, head: &Snapshot, now_ms: i64) {
        let limits = [
            (EARLIEST_VERSION, self.earliest_version as i64),
            (ORPHANS_BEFORE, self.orphans_before_ms),
        ];
        actions.transactions.extend(limits.map(|(name, limit)| AppTransaction {
            app_id: name.into(),
            version: head.app_version(name).map_or(limit, |earlier| earlier.max(limit)),
            last_updated: Some(now_ms),
        }));
    }
}

/// Refuses `staged` if a vacuum up to `head` may delete a file that it names. Its deletion vectors,
/// if it has any, were written from `vectors_ms` on.
pub(super) async fn check(staged: &Staged, vectors_ms: Option<i64>, head: &Snapshot) -> Result<()> {
    let Some(fence) = Fence::of(head) else { return Ok(()) };
    if let Some((version, uris)) = &staged.revives {
        return match *version < fence.earliest_version && !uris.is_empty() {
            true => Err(Error::not_found(format!(
                "version {version} cannot be restored, as a vacuum has given up the versions before \
                 {} and may delete {}; choose a later version, or save its rows with a clone",
                fence.earliest_version, uris[0]
            ))),
            false => Ok(()),
        };
    }
    let is_old =
        |written_ms: i64| written_ms > 0 && written_ms - MAX_SKEW_MS < fence.orphans_before_ms;
    let files = staged.adds.iter().chain(&staged.change_files);
    let mut old: HashSet<_> = files
        .filter(|file| {
            is_old(file.modification_time) && head.storage().relative(&file.path).is_some()
        })
        .map(|file| file.decoded_path())
        .collect();
    if staged.is_manual && !old.is_empty() {
        for live in head.live_files().await? {
            old.remove(&live.decoded_path());
        }
    }
    match old.is_empty() && !vectors_ms.is_some_and(is_old) {
        true => Ok(()),
        false => Err(Error::conflict(
            "its files were written so long ago that a vacuum may since have deleted them; nothing \
             was committed, so run it again",
        )),
    }
}
