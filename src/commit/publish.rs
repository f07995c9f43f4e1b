//! Puts one commit file in place, and finds out what happened when the store does not say.

use std::time::Duration;

use bytes::Bytes;

use crate::error::{Error, ErrorKind, Result};
use crate::format::Version;
use crate::format::action::Actions;
use crate::format::limits::check_lines;
use crate::log::commit_file::{COMMIT_ID, CommitFile};
use crate::log::listing::commit_uri;
use crate::storage::Storage;

const ATTEMPTS: u32 = 6;
/// This long after a look at the log no put is sent, as cleanup may soon free its version again.
const MAX_AGE_MS: i64 = 1_800_000;
const FIRST_PAUSE: Duration = Duration::from_millis(20);

/// Commits `actions` as `version` once `files` are durable, or gives `None` if another writer has
/// that version or may have had it since `looked_at_ms`.
///
/// Putting the same bytes again is safe, and the only way to settle a put that may still land.
pub(super) async fn publish(
    storage: &Storage,
    version: Version,
    actions: Actions,
    files: &[&str],
    looked_at_ms: i64,
) -> Result<Option<CommitFile>> {
    let (uri, bytes) = (commit_uri(version), Bytes::from(actions.to_json_lines()));
    check_lines(&bytes)?;
    let is_too_late = || storage.now_ms() - looked_at_ms > MAX_AGE_MS;
    if is_too_late() {
        return storage.sync(files).await.map(|()| None);
    }
    let mut attempt = 0;
    let landed = loop {
        let error = match storage.put_if_absent(&uri, bytes.clone(), files).await {
            Ok(stamp) => break Ok(stamp),
            Err(error) => error,
        };
        if error.kind() == ErrorKind::UnknownOutcome {
            break Err(error);
        }
        // Even "already exists" can be the answer to our own resent request, on NFS as well.
        let error = match CommitFile::read(storage, version).await {
            Ok(Some(found)) if found.actions.info.get(COMMIT_ID) != actions.info.get(COMMIT_ID) => {
                // A failed sync must not pass for a lost race, after which the files count as synced.
                let failed = storage.is_local() && error.kind() != ErrorKind::AlreadyExists;
                return if failed { Err(error) } else { Ok(None) };
            }
            Ok(Some(found)) => match storage.sync(&[&uri]).await {
                Ok(()) => break Ok(found.stamp.clone()),
                Err(error) => break Err(error),
            },
            // A file system leaves nothing in flight, so what is not there now never will be.
            Ok(None) if storage.is_local() && !is_too_late() => return Err(error),
            Ok(None) => error,
            Err(error) => error,
        };
        attempt += 1;
        if attempt == ATTEMPTS {
            break Err(error);
        }
        storage.options.environment.sleep(FIRST_PAUSE * (1 << (attempt - 1))).await;
        if is_too_late() {
            break Err(error);
        }
    };
    // Cleanup goes oldest first, so while the commit before is there, this version was never freed.
    let follows_a_commit =
        async || version > 0 && storage.info(&commit_uri(version - 1)).await.is_ok();
    let doubt = match landed {
        Ok(stamp) if !is_too_late() || follows_a_commit().await => {
            return Ok(Some(CommitFile::new(version, actions, stamp)));
        }
        Ok(_) => Error::conflict("it took so long that the log may have been cleaned up past it"),
        Err(error) => error,
    };
    Err(Error::new(
        ErrorKind::UnknownOutcome,
        format!(
            "version {version} may or may not have been committed ({doubt}); check the history before retrying"
        ),
    ))
}
