//! Whether a change still means the same after the commits that won the version it wanted.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::row_ids::starts_tracking;
use super::run::Statement;
use super::staged::{AppVersion, Staged};
use crate::error::Result;
use crate::format::Version;
use crate::format::action::{Actions, DataFile, decode_path};
use crate::log::commit_file::CommitFile;
use crate::log::file_rows::RowDifference;
use crate::log::replay::LiveFiles;
use crate::scan::prune::Pruner;
use crate::storage::Storage;

pub(super) enum Verdict {
    /// The change can follow as it is.
    Follows,
    /// It can, once its deletion vectors take in the winners'.
    NeedsNewVectors,
    Conflict(String),
}

fn conflict(version: Version, reason: &str) -> Verdict {
    Verdict::Conflict(format!("the concurrent commit of version {version} {reason}"))
}

/// Moves `staged` past `winners`, unless one of them changed a row that `statement` read.
pub(super) async fn rebase(
    storage: &Storage,
    staged: &mut Staged,
    app: Option<&AppVersion>,
    winners: &[Arc<CommitFile>],
    statement: &mut dyn Statement,
) -> Result<Verdict> {
    if winners.is_empty() {
        return Ok(Verdict::Follows);
    }
    let removed: HashSet<_> = staged.removes.iter().map(|file| file.decoded_path()).collect();
    let mut pruners = Vec::new();
    if let Some(base) = &staged.base {
        for predicate in &staged.read_predicates {
            pruners.push(Pruner::new(predicate.clone(), base.definition().clone())?);
        }
    }
    let (mut verdict, mut changed, mut first_change) = (Verdict::Follows, Vec::new(), None);
    for winner in winners {
        let (version, actions) = (winner.version, &winner.actions);
        if let Some(reason) = clash(actions, staged, app, &removed) {
            return Ok(conflict(version, &reason));
        }
        match follow_vectors(staged, actions) {
            Ok(false) => {}
            Ok(true) => verdict = Verdict::NeedsNewVectors,
            Err(reason) => return Ok(conflict(version, &reason)),
        }
        let RowDifference { deleted, inserted } =
            changes_within_reads(storage, staged, actions, &pruners).await?;
        for (verb, rows) in [("removed", deleted), ("added", inserted)] {
            if let (None, Some(first)) = (&first_change, rows.first()) {
                let reason = format!(
                    "{verb} rows in {} that this transaction may have read",
                    first.file.path
                );
                first_change = Some(conflict(version, &reason));
            }
            changed.extend(rows);
        }
    }
    Ok(match first_change {
        Some(conflict) if statement.reads_any(changed).await => conflict,
        _ => verdict,
    })
}

/// A conflict that needs no look at the rows.
fn clash(
    winner: &Actions,
    staged: &Staged,
    app: Option<&AppVersion>,
    removed: &HashSet<String>,
) -> Option<String> {
    let mut paths =
        winner.removes.iter().map(|file| &file.path).chain(winner.adds.iter().map(|f| &f.path));
    if winner.protocol.is_some() {
        Some("changed the protocol".to_owned())
    } else if winner.redefine() {
        Some("changed the schema or the properties".to_owned())
    } else if let Some(txn) =
        winner.transactions.iter().find(|txn| app.is_some_and(|(id, _)| *id == txn.app_id))
    {
        Some(format!("is from the same application, '{}'", txn.app_id))
    } else if let Some(own) =
        staged.domains.iter().find(|own| winner.domains.iter().any(|d| d.domain == own.domain))
    {
        Some(format!("changed the domain '{}' too", own.domain))
    } else if starts_tracking(staged) {
        paths.next().map(|_| "changed the files that this transaction gives row ids".to_owned())
    } else {
        let path = paths.find(|path| removed.contains(&*decode_path(path)))?;
        Some(format!("removed or changed {path}, which this transaction removes"))
    }
}

/// Points each deletion at the file as `winner` left it, and tells whether any moved. Positions
/// mean nothing once their file is gone.
fn follow_vectors(staged: &mut Staged, winner: &Actions) -> Result<bool, String> {
    if staged.deletions.is_empty() {
        return Ok(false);
    }
    let added: HashMap<_, _> = winner.adds.iter().map(|f| (decode_path(&f.path), f)).collect();
    let removed: HashSet<_> = winner.removes.iter().map(|f| decode_path(&f.path)).collect();
    let mut moved = false;
    for deletion in &mut staged.deletions {
        let path = deletion.file.decoded_path();
        if let Some(&file) = added.get(&*path) {
            (deletion.file, moved) = (file.clone(), true);
        } else if removed.contains(&*path) {
            return Err(format!("removed {path}, in which this transaction deletes rows"));
        }
    }
    Ok(moved)
}

/// The rows that `winner` changed in files that the read predicates do not rule out. Its new
/// files count as read from here on, since a later winner may change them.
async fn changes_within_reads(
    storage: &Storage,
    staged: &mut Staged,
    winner: &Actions,
    pruners: &[Pruner],
) -> Result<RowDifference> {
    if pruners.is_empty() {
        return Ok(RowDifference::default());
    }
    let read = &mut staged.read_files;
    let removed = winner.removes.iter().filter(|file| file.data_change).filter_map(|removal| {
        let file = DataFile::clone(read.get(&*decode_path(&removal.path))?);
        Some(Arc::new(DataFile { deletion_vector: removal.deletion_vector.clone(), ..file }))
    });
    let removed = removed.collect();
    let files = LiveFiles::all(winner.adds.clone());
    for pruner in pruners {
        read.extend(pruner.keep(files.clone()).await?.0.into_iter().map(|f| (f.decoded_path(), f)));
    }
    let is_read = |file: &DataFile| read.contains_key(&*decode_path(&file.path));
    let added = winner.adds.iter().filter(|file| file.data_change && is_read(file));
    RowDifference::of(storage, removed, added.cloned().collect()).await
}
