//! Whether a change still means the same after a commit that won the version it wanted.

use std::collections::HashSet;

use super::staged::{AppVersion, Staged};
use crate::error::Result;
use crate::format::action::decode_path;
use crate::log::commit_file::CommitFile;
use crate::log::replay::LiveFiles;
use crate::scan::prune::Pruner;

/// Why `staged` cannot simply follow `winners`, if there is a reason.
pub(super) async fn find(
    staged: &Staged,
    app: Option<&AppVersion>,
    winners: &[std::sync::Arc<CommitFile>],
) -> Result<Option<String>> {
    let removed: HashSet<_> = staged.removes.iter().map(|file| decode_path(&file.path)).collect();
    let mut pruners = Vec::new();
    if let Some(base) = &staged.base {
        for predicate in &staged.read_predicates {
            pruners.push(Pruner::new(predicate.clone(), base.definition().clone())?);
        }
    }
    for winner in winners {
        let actions = &winner.actions;
        let is_ours = |uri: &str| {
            let path = decode_path(uri);
            staged.read_paths.contains(&*path) || removed.contains(&path)
        };
        let reason = if actions.protocol.is_some() {
            "changed the protocol".to_owned()
        } else if actions.metadata.is_some() {
            "changed the schema or the properties".to_owned()
        } else if let Some(txn) =
            actions.transactions.iter().find(|txn| app.is_some_and(|(id, _)| *id == txn.app_id))
        {
            format!("is from the same application, '{}'", txn.app_id)
        } else if let Some(file) = actions.removes.iter().find(|file| is_ours(&file.path)) {
            format!("removed {}, which this transaction read or removes", file.path)
        } else if let Some(path) = added_match(winner, &pruners).await? {
            format!("added {path}, which may hold rows that this transaction would have read")
        } else {
            continue;
        };
        return Ok(Some(format!("the concurrent commit of version {} {reason}", winner.version)));
    }
    Ok(None)
}

async fn added_match(winner: &CommitFile, pruners: &[Pruner]) -> Result<Option<String>> {
    if pruners.is_empty() {
        return Ok(None);
    }
    // Rows that only moved came from files that the winner removed, which were checked as such.
    let new_rows = LiveFiles::all(
        winner.actions.adds.iter().filter(|file| file.data_change).cloned().collect(),
    );
    for pruner in pruners {
        if let Some(file) = pruner.keep(new_rows.clone()).await?.0.first() {
            return Ok(Some(file.path.clone()));
        }
    }
    Ok(None)
}
