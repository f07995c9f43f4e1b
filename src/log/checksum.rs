//! Version checksum files, which say how many files and bytes a version has.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::commit_file::{COMMIT_ID, CommitFile};
use super::listing::checksum_uri;
use super::snapshot::Snapshot;
use crate::error::{Error, Result};
use crate::format::Version;
use crate::format::action::{Actions, Metadata, Protocol};
use crate::storage::Storage;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Size {
    pub num_files: u64,
    pub table_size_bytes: u64,
}

impl Size {
    /// The size after `actions`, which must remove only live files and add only others.
    fn after(self, actions: &Actions) -> Option<Self> {
        let added: u64 = actions.adds.iter().map(|file| file.size).sum();
        let removed: Option<u64> = actions.removes.iter().map(|file| file.size).sum();
        Some(Self {
            num_files: self
                .num_files
                .checked_add(actions.adds.len() as u64)?
                .checked_sub(actions.removes.len() as u64)?,
            table_size_bytes: self.table_size_bytes.checked_add(added)?.checked_sub(removed?)?,
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Checksum<'a> {
    txn_id: Option<&'a Json>,
    #[serde(flatten)]
    size: Size,
    num_metadata: u8,
    num_protocol: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    in_commit_timestamp_opt: Option<i64>,
    metadata: &'a Metadata,
    protocol: &'a Protocol,
}

pub(super) async fn fetch(storage: &Storage, version: Version) -> Option<Bytes> {
    Some(storage.read_lines(&checksum_uri(version)).await.ok()?.0)
}

/// What the checksum of this very commit says. One that is missing or unreadable says nothing.
pub(super) fn size_in(snapshot: &Snapshot, checksum: Option<Bytes>) -> Option<Size> {
    size_of_commit(snapshot.tail().last().map(|commit| &**commit), checksum)
}

pub(super) fn size_of_commit(commit: Option<&CommitFile>, checksum: Option<Bytes>) -> Option<Size> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Stored {
        txn_id: Option<Json>,
        num_files: u64,
        table_size_bytes: u64,
    }

    let Stored { txn_id, num_files, table_size_bytes } = serde_json::from_slice(&checksum?).ok()?;
    let is_its_own = |commit: &CommitFile| commit.actions.info.get(COMMIT_ID) == txn_id.as_ref();
    commit.is_none_or(is_its_own).then_some(Size { num_files, table_size_bytes })
}

/// A commit that has lost whole lines is still valid JSON, so only this shows the damage.
pub(super) fn verify(snapshot: &Snapshot, recorded: Option<Size>, live_files: usize) -> Result<()> {
    match recorded.filter(|size| size.num_files != live_files as u64) {
        Some(Size { num_files, .. }) => Err(Error::corrupt(format!(
            "the log gives version {} {live_files} files, but its checksum says {num_files}; restore \
             the log from a backup, or to accept it as it is delete {}",
            snapshot.version(),
            checksum_uri(snapshot.version())
        ))),
        None => Ok(()),
    }
}

async fn size_of(snapshot: &Snapshot) -> Result<Size> {
    if let Some(size) = snapshot.recorded_size().await {
        return Ok(size);
    }
    let (num_files, table_size_bytes) = snapshot
        .with_files(|index| async move { Ok((index.len() as u64, index.bytes().await?)) })
        .await?;
    Ok(Size { num_files, table_size_bytes })
}

/// Writes the checksum of `snapshot`, which has just been committed on `base`. Unless all the files
/// that it adds `are_new`, they are counted anew.
pub(crate) async fn write(
    snapshot: &Snapshot,
    base: Option<&Snapshot>,
    are_new: bool,
) -> Result<()> {
    let commit = snapshot.tail().last().expect("it has just been committed");
    let before = match base {
        _ if !are_new => None,
        Some(base) => Some(size_of(base).await?),
        None => Some(Size::default()),
    };
    let size = match before.and_then(|size| size.after(&commit.actions)) {
        Some(size) => size,
        None => size_of(snapshot).await?,
    };
    snapshot.record_size(Some(size));
    let checksum = Checksum {
        txn_id: commit.actions.info.get(COMMIT_ID),
        size,
        num_metadata: 1,
        num_protocol: 1,
        in_commit_timestamp_opt: commit.in_commit_timestamp(),
        metadata: &snapshot.definition().metadata,
        protocol: snapshot.protocol(),
    };
    let mut json = serde_json::to_vec(&checksum).expect("actions have only text keys");
    json.push(b'\n');
    snapshot.storage().put_dispensable(&checksum_uri(snapshot.version()), json.into())
}
