//! Appends that wait for one handle at the same time share a commit, and so its syncs.

use std::sync::Arc;

use tokio::sync::MutexGuard;

use super::staged::Staged;
use crate::error::{Error, ErrorKind, Result};
use crate::format::Version;
use crate::log::Log;
use crate::log::append_queue::{Fate, QueuedAppend};
use crate::log::commit_file::CommitFile;

/// The vacuum fence may refuse a file that is much older, which would fail its whole group.
const MAX_FILE_AGE_MS: i64 = 1_800_000;

/// What is left for a change to do.
pub(super) enum Role<'a> {
    /// Commit by itself.
    Alone,
    /// Commit, now with the files of its followers too.
    Leader(Followers<'a>),
    /// Nothing, as another append has committed it or failed to.
    Follower(Result<Version>),
    /// Commit by itself, unless the commit of a leader that was cancelled lands.
    Abandoned,
}

pub(super) struct Followers<'a> {
    appends: Vec<Arc<QueuedAppend>>,
    _lead: MutexGuard<'a, ()>,
}

impl Followers<'_> {
    /// With no version, the commit met a conflict, and each of them tries again.
    pub fn tell(self, outcome: Result<Option<Version>, &Error>) {
        let fate = match outcome {
            Ok(version) => version.map_or(Fate::Waiting, Fate::Committed),
            Err(error) => Fate::Failed(error.clone()),
        };
        self.appends.iter().for_each(|append| *append.fate.lock() = fate.clone());
    }
}

fn may_share(staged: &Staged, now_ms: i64) -> bool {
    staged.is_append
        && staged.read_predicates.is_empty()
        && staged.base.as_ref().is_some_and(|base| base.definition().is_same_as(&staged.definition))
        && !staged.adds.is_empty()
        && staged.adds.iter().all(|file| now_ms - file.modification_time < MAX_FILE_AGE_MS)
}

/// Waits for the appends that came before `staged`, if it can share a commit with others.
///
/// Such an append conflicts only with a change of the definition. The leader's commit follows a
/// version with its own definition, so it is right for every follower that has the same.
pub(super) async fn join<'a>(log: &'a Log, staged: &mut Staged) -> Role<'a> {
    if !may_share(staged, log.storage.now_ms()) {
        return Role::Alone;
    }
    let own = Arc::new(QueuedAppend {
        files: staged.adds.clone(),
        definition: staged.definition.clone(),
        operation: staged.operation.clone(),
        metrics: staged.metrics.clone(),
        fate: Fate::Waiting.into(),
    });
    log.appends.push(&own);
    let lead = log.appends.lead.lock().await;
    match std::mem::replace(&mut *own.fate.lock(), Fate::Taken) {
        Fate::Waiting => {}
        Fate::Taken => return Role::Abandoned,
        Fate::Committed(version) => return Role::Follower(Ok(version)),
        Fate::Failed(error) => return Role::Follower(Err(error)),
    }
    let appends = log.appends.take(|other| {
        other.operation == own.operation && other.definition.is_same_as(&own.definition)
    });
    for append in &appends {
        staged.adds.extend_from_slice(&append.files);
        for ((_, total), (_, amount)) in staged.metrics.iter_mut().zip(&append.metrics) {
            *total += amount;
        }
    }
    Role::Leader(Followers { appends, _lead: lead })
}

/// Whether `commit` has the files of the append `staged`.
pub(super) fn holds(commit: &CommitFile, staged: &Staged) -> bool {
    commit.actions.adds.iter().any(|file| file.path == staged.adds[0].path)
}

/// The error of an abandoned append that could not commit: its leader's commit may yet land.
pub(super) fn in_doubt(cause: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::UnknownOutcome,
        format!(
            "the append may or may not have been committed with another that was cancelled \
             ({cause}); check the history before retrying"
        ),
    )
}
