//! The one commit loop: stage a change, then commit it, rebase it or stage it again.

use futures::future::BoxFuture;

use super::backoff::Backoff;
use super::conflict::{self, Verdict};
use super::group::{self, Role};
use super::publish::publish;
use super::staged::{AppVersion, Staged};
use super::vectors::Vectors;
use super::{fence, row_ids, timestamp};
use crate::error::{ErrorKind, Result};
use crate::format::Version;
use crate::log::catch_up::commits_after;
use crate::log::file_rows::FileRows;
use crate::log::listing::{LOG_DIRECTORY, commit_uri};
use crate::log::snapshot::Snapshot;
use crate::log::{Log, checksum};

/// A writer that has not looked at the log for this long looks again before it commits: most
/// likely it has been overtaken, and the version it wants may even have been cleaned up.
const STALE_AFTER_MS: i64 = 1_000;

/// Something that can work out its change on any version of the table.
pub(crate) trait Statement: Send {
    /// The change to make on `snapshot`, or `None` if there is none. `conflict` says why the
    /// change that was staged before could not commit.
    fn stage<'a>(
        &'a mut self,
        snapshot: Option<Snapshot>,
        conflict: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Option<Staged>>>;

    /// Whether the staged change may depend on any of `rows`, which others have since inserted or
    /// deleted and which its read predicates do not rule out.
    fn reads_any(&mut self, _rows: Vec<FileRows>) -> BoxFuture<'_, bool> {
        Box::pin(async move { true })
    }
}

/// How an operation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The version that it committed, or else the version that it found.
    pub version: Version,
    /// False if there was nothing to do, or its application transaction was already committed.
    pub committed: bool,
}

impl Outcome {
    /// Whether no commit landed or can still land, so that the files written for it may go.
    pub(crate) fn is_certainly_absent(outcome: &Result<Self>) -> bool {
        outcome.as_ref().map_or_else(
            |error| error.kind() != ErrorKind::UnknownOutcome,
            |outcome| !outcome.committed,
        )
    }
}

enum Attempt {
    Committed(Snapshot),
    /// Another append's commit has its files.
    Shared(Version),
    Conflict(String),
}

impl Attempt {
    fn version(&self) -> Option<Version> {
        match self {
            Self::Committed(snapshot) => Some(snapshot.version()),
            Self::Shared(version) => Some(*version),
            Self::Conflict(_) => None,
        }
    }
}

/// As [`run`], starting on the latest version.
pub(crate) async fn on_latest(
    log: &Log,
    app: Option<&AppVersion>,
    statement: &mut dyn Statement,
) -> Result<Outcome> {
    run(log, latest(log).await?, app, statement).await
}

/// Commits the statement's change as if it had run just before its version. It starts on
/// `snapshot`, which was the latest at `read_at_ms`.
pub(crate) async fn run(
    log: &Log,
    (mut snapshot, mut read_at_ms): (Option<Snapshot>, i64),
    app: Option<&AppVersion>,
    statement: &mut dyn Statement,
) -> Result<Outcome> {
    let mut backoff = Backoff::new(&log.storage.options);
    let mut conflict = None;
    loop {
        let unchanged =
            Outcome { version: snapshot.as_ref().map_or(0, Snapshot::version), committed: false };
        if let (Some(snapshot), Some((app_id, version))) = (&snapshot, app)
            && snapshot.app_version(app_id) >= Some(*version)
        {
            return Ok(unchanged);
        }
        let Some(staged) = statement.stage(snapshot, conflict.as_deref()).await? else {
            return Ok(unchanged);
        };
        let mut committer = Committer { log, app, staged, vectors: None, is_abandoned: false };
        let attempt = committer.commit_in_group(statement, read_at_ms, &mut backoff).await;
        let may_have_landed = attempt.as_ref().map_or_else(
            |error| error.kind() == ErrorKind::UnknownOutcome,
            |attempt| attempt.version().is_some(),
        );
        if !may_have_landed {
            committer.discard_vectors().await;
        }
        match attempt? {
            Attempt::Committed(snapshot) => {
                if let Err(error) = log.named(log.checkpoint_if_due(&snapshot).await) {
                    tracing::warn!(
                        "{error}; version {} is committed, but has no checkpoint",
                        snapshot.version()
                    );
                }
                return Ok(Outcome { version: snapshot.version(), committed: true });
            }
            Attempt::Shared(version) => return Ok(Outcome { version, committed: true }),
            Attempt::Conflict(reason) => backoff.lost(read_at_ms, conflict.insert(reason)).await?,
        }
        (snapshot, read_at_ms) = latest(log).await?;
    }
}

/// Where [`run`] starts, unless the caller has already read a snapshot.
pub(crate) async fn latest(log: &Log) -> Result<(Option<Snapshot>, i64)> {
    let now_ms = log.storage.now_ms();
    Ok((log.latest_if_exists().await?, now_ms))
}

/// One staged change on its way into the log.
struct Committer<'a> {
    log: &'a Log,
    app: Option<&'a AppVersion>,
    staged: Staged,
    /// `None` until they are written, and again whenever a winner outdates them.
    vectors: Option<Vectors>,
    /// A commit that another append began for it may have landed, or still land.
    is_abandoned: bool,
}

impl Committer<'_> {
    async fn commit_in_group(
        &mut self,
        statement: &mut dyn Statement,
        read_at_ms: i64,
        backoff: &mut Backoff<'_>,
    ) -> Result<Attempt> {
        let role = match self.app {
            Some(_) => Role::Alone,
            None => group::join(self.log, &mut self.staged).await,
        };
        if let Role::Follower(version) = role {
            return version.map(Attempt::Shared);
        }
        self.is_abandoned = matches!(role, Role::Abandoned);
        let attempt = self.commit(statement, read_at_ms, backoff).await;
        if let Role::Leader(followers) = role {
            followers.tell(attempt.as_ref().map(Attempt::version));
        }
        match attempt {
            Ok(Attempt::Conflict(reason)) if self.is_abandoned => Err(group::in_doubt(reason)),
            Err(error) if self.is_abandoned => Err(group::in_doubt(error)),
            attempt => attempt,
        }
    }

    async fn commit(
        &mut self,
        statement: &mut dyn Statement,
        read_at_ms: i64,
        backoff: &mut Backoff<'_>,
    ) -> Result<Attempt> {
        let (log, storage) = (self.log, &self.log.storage);
        self.staged.check_allowed()?;
        storage.check_conditional_put().await?;
        if self.staged.definition.assigns_row_ids() {
            row_ids::prepare(storage, &mut self.staged).await?;
        }
        if self.staged.base.is_none() {
            storage.sync_new_directory(LOG_DIRECTORY).await?;
        }
        let commit_id = storage.unique_id().to_string();
        let (mut head, mut lost) = (self.staged.base.clone(), false);
        loop {
            let turn = log.commit_turn.lock().await;
            let started_ms = storage.now_ms();
            let overtaken = lost || log.newest_version() > head.as_ref().map(Snapshot::version);
            // On a disk, looking costs far less than a lost attempt does.
            if overtaken || storage.is_local() || started_ms - read_at_ms > STALE_AFTER_MS {
                let end = match &mut head {
                    Some(head) => self.catch_up(head, statement).await?,
                    None => (overtaken || log.latest_if_exists().await?.is_some())
                        .then(|| Attempt::Conflict("another writer created the table".into())),
                };
                if let Some(end) = end {
                    return Ok(end);
                }
            }
            let (staged, has_new_vectors) = (&self.staged, self.vectors.is_none());
            let vectors = self.vectors.get_or_insert_default();
            if has_new_vectors {
                vectors.write(storage, &staged.deletions).await?;
            }
            // An attempt that lost got as far as syncing the files.
            let files = staged.adds.iter().chain(&staged.change_files).filter(|_| !lost);
            let unsynced =
                files.map(|file| &file.path).chain(vectors.uris.iter().filter(|_| has_new_vectors));
            let unsynced: Vec<_> = unsynced.map(String::as_str).collect();
            let version = head.as_ref().map_or(0, |head| head.version() + 1);
            let mut actions = staged.actions(&commit_id, self.app, vectors, started_ms);
            if let Some(head) = &head {
                fence::check(staged, vectors.started_ms, head).await?;
                staged.fence.inspect(|fence| fence.raise(&mut actions, head, started_ms));
            }
            if staged.definition.assigns_row_ids() {
                row_ids::assign(&mut actions, head.as_ref())?;
            }
            let definition =
                timestamp::stamp(&mut actions, &staged.definition, head.as_ref(), started_ms)
                    .await?;
            if let Some(commit) = publish(storage, version, actions, &unsynced, started_ms).await? {
                let snapshot = log.committed(head.as_ref(), commit, definition);
                drop(turn);
                tracing::debug!(
                    version,
                    operation = staged.operation,
                    added = staged.adds.len(),
                    removed = staged.removes.len(),
                    "committed"
                );
                let are_new = !staged.is_manual && staged.restated.is_empty();
                if let Err(error) = checksum::write(&snapshot, head.as_ref(), are_new).await {
                    tracing::debug!(%error, version, "could not write the version's checksum");
                }
                return Ok(Attempt::Committed(snapshot));
            }
            drop(turn);
            lost = true;
            backoff.lost(started_ms, &format!("another writer took version {version}")).await?;
        }
    }

    /// Moves `head` to the latest version, or ends the attempt if the change cannot follow that.
    async fn catch_up(
        &mut self,
        head: &mut Snapshot,
        statement: &mut dyn Statement,
    ) -> Result<Option<Attempt>> {
        let Some(winners) = commits_after(head).await? else {
            let reason = "the log was cleaned up or replaced meanwhile";
            return Ok(Some(Attempt::Conflict(reason.into())));
        };
        let storage = &self.log.storage;
        if self.is_abandoned
            && let Some(own) = winners.iter().find(|winner| group::holds(winner, &self.staged))
        {
            storage.sync(&[&commit_uri(own.version)]).await?;
            return Ok(Some(Attempt::Shared(own.version)));
        }
        match conflict::rebase(storage, &mut self.staged, self.app, &winners, statement).await? {
            Verdict::Conflict(reason) => return Ok(Some(Attempt::Conflict(reason))),
            Verdict::NeedsNewVectors => self.discard_vectors().await,
            Verdict::Follows => {}
        }
        *head = head.advance(&winners)?;
        Ok(None)
    }

    async fn discard_vectors(&mut self) {
        if let Some(vectors) = self.vectors.take() {
            self.log.storage.discard(vectors.uris).await;
        }
    }
}
