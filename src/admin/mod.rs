//! What an operator does to a table: clean it, roll it back, copy it, compare it and check it.

pub(crate) mod clone;
pub(crate) mod convert;
pub(crate) mod diff;
pub(crate) mod doctor;
mod garbage;
pub(crate) mod repair;
pub(crate) mod report;
mod restore;
mod row_matching;
pub(crate) mod vacuum;
pub(crate) mod verify;

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};

use crate::commit::run::{self, Outcome, Statement};
use crate::commit::staged::Staged;
use crate::error::{Error, Result, optional};
use crate::format::action::DataFile;
use crate::log::Log;
use crate::log::snapshot::Snapshot;
use crate::storage::{CONCURRENT_REQUESTS, Storage};

type Files = Vec<Arc<DataFile>>;

struct Restaging<F>(F);

impl<F, Work> Statement for Restaging<F>
where
    F: FnMut(Option<Snapshot>) -> Work + Send,
    Work: Future<Output = Result<Option<Staged>>> + Send,
{
    fn stage<'a>(
        &'a mut self,
        snapshot: Option<Snapshot>,
        _conflict: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Option<Staged>>> {
        Box::pin(async move { self.0(snapshot).await })
    }
}

/// Commits what `stage` makes of the latest version, asking it again after a conflict.
async fn commit<Work: Future<Output = Result<Option<Staged>>> + Send>(
    log: &Log,
    stage: impl FnMut(Option<Snapshot>) -> Work + Send,
) -> Result<Outcome> {
    run::on_latest(log, None, &mut Restaging(stage)).await
}

/// Those of `files` that `others` lack, or have under another deletion vector.
fn not_among(files: &[Arc<DataFile>], others: &[Arc<DataFile>]) -> Files {
    let others: HashSet<_> = others.iter().map(|file| file.key()).collect();
    files.iter().filter(|file| !others.contains(&file.key())).cloned().collect()
}

/// The URIs of a file and of its deletion vector's.
fn stored_parts(file: &DataFile) -> Result<Vec<String>> {
    let vector = file.deletion_vector.as_ref().map(|vector| vector.location()).transpose()?;
    Ok([file.path.clone()].into_iter().chain(vector.flatten().map(|(uri, _)| uri)).collect())
}

/// Those of `uris` that are not in storage.
async fn missing(storage: &Storage, uris: Vec<String>) -> Result<Vec<String>> {
    let check = |uri: String| async move {
        Ok::<_, Error>(optional(storage.info(&uri).await)?.is_none().then_some(uri))
    };
    let checked = stream::iter(uris).map(check).buffered(CONCURRENT_REQUESTS).boxed();
    Ok(checked.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}
