//! Checkpoints: the table's state as Parquet, read a column at a time.

mod encoder;
mod envelope;
mod file_columns;
mod layout;
pub(super) mod rows;
pub(super) mod state;
pub(super) mod write;

use std::sync::Arc;

use futures::future::try_join_all;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

pub(super) use self::file_columns::Detail;
use self::rows::{CheckpointRows, damaged};
use super::commit_file;
use super::file_set::FileSet;
use super::listing::SIDECAR_DIRECTORY;
use crate::error::{Error, Result};
use crate::format::Version;
use crate::format::action::{Action, Actions, Sidecar, decode_path};
use crate::format::partition::encode_path;
use crate::storage::{CONCURRENT_REQUESTS, Stamp, Storage};

/// Each kind of action that is not about a data file, with a field that every such action has.
const TABLE_ACTIONS: [(&str, &str); 5] = [
    ("protocol", "minReaderVersion"),
    ("metaData", "schemaString"),
    ("txn", "version"),
    ("domainMetadata", "domain"),
    ("sidecar", "path"),
];

pub(super) struct Checkpoint {
    pub version: Version,
    /// Its first file, and that file's stamp.
    pub identity: (String, Stamp),
    /// Adds and removes are here only if it is JSON. Otherwise they stay in the file until needed.
    pub actions: Actions,
    pub stretches: Vec<Arc<CheckpointRows>>,
    pub file_sets: Vec<Arc<FileSet>>,
}

/// A sidecar is always in the table's own log, whatever path it was listed under before a move.
pub(super) fn sidecar_name(sidecar: &Sidecar) -> String {
    decode_path(&sidecar.path).rsplit('/').next().unwrap_or_default().to_owned()
}

impl Checkpoint {
    pub async fn open(storage: &Storage, version: Version, parts: &[String]) -> Result<Self> {
        let mut checkpoint = Self::open_alone(storage, version, parts).await?;
        let names = checkpoint.actions.sidecars.iter().map(sidecar_name);
        let uris: Vec<_> =
            names.map(|name| encode_path(&format!("{SIDECAR_DIRECTORY}/{name}"))).collect();
        let open = |uri: String| async move { CheckpointRows::all_of(storage, &uri).await };
        let sidecars: Vec<_> =
            stream::iter(uris).map(open).buffered(CONCURRENT_REQUESTS).try_collect().await?;
        checkpoint.stretches.extend(sidecars.into_iter().flat_map(|(_, stretches)| stretches));

        let stored = checkpoint.stretches.iter().cloned().map(FileSet::in_checkpoint);
        let listed = FileSet::of(checkpoint.actions.adds.clone());
        checkpoint.file_sets =
            stored.chain([listed]).filter(|set| set.len() > 0).map(Arc::new).collect();
        Ok(checkpoint)
    }

    /// Without its sidecars.
    pub async fn open_alone(storage: &Storage, version: Version, parts: &[String]) -> Result<Self> {
        let (uri, mut actions, mut stretches) = (&parts[0], Actions::default(), Vec::new());
        let stamp = if uri.ends_with(".json") {
            let (bytes, info) =
                storage.read_lines(uri).await.map_err(|error| damaged(uri, error))?;
            actions = commit_file::parse(bytes, uri).await?;
            info.stamp
        } else {
            let opened =
                try_join_all(parts.iter().map(|part| CheckpointRows::all_of(storage, part)))
                    .await?;
            let stamp = opened[0].0.clone();
            stretches.extend(opened.into_iter().flat_map(|(_, stretches)| stretches));
            for found in
                try_join_all(stretches.iter().map(|stretch| table_actions(stretch))).await?
            {
                found.into_iter().for_each(|action| actions.push(action));
            }
            stamp
        };
        if actions.protocol.is_none() || actions.metadata.is_none() {
            return Err(Error::corrupt(format!(
                "the checkpoint {uri} lacks the protocol or the metadata"
            )));
        }
        Ok(Self {
            version,
            identity: (uri.clone(), stamp),
            actions,
            stretches,
            file_sets: Vec::new(),
        })
    }

    /// All its adds and removes, a bounded piece at a time.
    pub fn file_actions(&self, detail: Detail) -> BoxStream<'static, Result<Actions>> {
        let Actions { adds, removes, .. } = self.actions.clone();
        let pieces_of = move |stretch: Arc<CheckpointRows>| async move {
            Ok::<_, Error>(stream::iter(stretch.file_actions(detail).await?).map(Ok))
        };
        let stored =
            stream::iter(self.stretches.clone()).then(pieces_of).try_flatten().try_buffered(2);
        stream::iter([Ok(Actions { adds, removes, ..Actions::default() })]).chain(stored).boxed()
    }

    /// Reading it whole is what shows damage.
    pub async fn verify(&self) -> Result<()> {
        self.file_actions(Detail::Whole).try_for_each(|_| async { Ok(()) }).await
    }
}

async fn table_actions(stretch: &CheckpointRows) -> Result<Vec<Action>> {
    let read = |(action, field)| async move {
        let rows = stretch.rows_with(action, field).await?;
        stretch.deserialize::<Action>(stretch.leaves_under(&[action]), &rows).await
    };
    Ok(try_join_all(TABLE_ACTIONS.map(read)).await?.into_iter().flatten().collect())
}
