//! Holds a finished history against the model.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use lakebed::object_store::ObjectStoreExt;
use lakebed::object_store::memory::InMemory;
use lakebed::{ErrorKind, Options, Snapshot, Split, Table};

use super::client::{Answer, counter};
use super::files::{Commit, Files, is_in_log};
use super::model::Model;
#[cfg(feature = "engine")]
use super::statement::EngineStatement;
use super::statement::{Layout, Row, Statement};
use super::{Call, LOCATION, rows};

pub struct Judge<'a> {
    pub files: &'a Files,
    pub calls: &'a [Call],
    pub layout: &'a Layout,
}

impl Judge<'_> {
    /// Gives the number of commits that several appends share.
    pub async fn judge(&self) -> u64 {
        assert_eq!(self.files.violations, [""; 0]);
        let owners: Vec<_> = self.files.commits.iter().map(|commit| self.owners(commit)).collect();
        let versions = self.replay(&owners);
        self.check_versions(&versions).await;
        for (number, call) in self.calls.iter().enumerate() {
            let own = (0..).zip(&owners).filter(|(_, owners)| owners.contains(&number));
            self.check_call(number, call, own.map(|(version, _)| version).collect(), &versions);
        }
        owners.iter().filter(|owners| owners.len() > 1).count() as u64
    }

    /// The statement that put `commit`, and for an append, the other appends whose files it has.
    fn owners(&self, commit: &Commit) -> BTreeSet<usize> {
        let is_append =
            |number: usize| matches!(self.calls[number].statement, Statement::Append(_, None));
        let text = std::str::from_utf8(&commit.bytes).unwrap();
        let others = self.files.ids.iter().filter(|(number, id)| {
            is_append(commit.statement) && is_append(*number) && text.contains(id)
        });
        others.map(|(number, _)| *number).chain([commit.statement]).collect()
    }

    /// The model of each version: the committed statements, run one by one in the log's order.
    fn replay(&self, owners: &[BTreeSet<usize>]) -> Vec<Model> {
        let (mut versions, mut model) = (Vec::new(), Model::default());
        for (version, owners) in owners.iter().enumerate() {
            for statement in owners.iter().map(|number| &self.calls[*number].statement) {
                assert!(
                    !model.has_applied(statement),
                    "version {version} applies {statement:?} again"
                );
                assert_eq!(
                    version == 0,
                    matches!(statement, Statement::Create),
                    "version {version} is {statement:?}"
                );
                let next = model.after(statement, self.layout, &versions);
                model = next.unwrap_or_else(|| {
                    panic!("version {version} should have refused {statement:?}")
                });
            }
            versions.push(model.clone());
        }
        versions
    }

    /// Reads every version from its commits and data files, deleted or not.
    /// Then it reads the last one as the log stands, checkpoints and all.
    async fn check_versions(&self, versions: &[Model]) {
        let (store, mut decoded) = (Arc::new(InMemory::new()), HashMap::new());
        let open = || Table::at(LOCATION, Options::default().store(store.clone())).unwrap();
        let (log, data): (Vec<_>, Vec<_>) =
            self.files.stored.iter().partition(|(path, _)| is_in_log(path));
        for (path, (_, bytes)) in data {
            store.put(path, bytes.clone().into()).await.unwrap();
        }
        for (path, deletion) in &self.files.deleted {
            store.put(path, deletion.bytes.clone().into()).await.unwrap();
        }
        let table = open();
        for (commit, model) in self.files.commits.iter().zip(versions) {
            store.put(&commit.path, commit.bytes.clone().into()).await.unwrap();
            let snapshot = table.snapshot().await.unwrap();
            check_snapshot(&store, &snapshot, model, &mut decoded).await;
            self.check_deletions(&snapshot).await;
        }
        for commit in &self.files.commits {
            store.delete(&commit.path).await.unwrap();
        }
        for (path, (_, bytes)) in log {
            store.put(path, bytes.clone().into()).await.unwrap();
        }
        let latest = open().snapshot().await.unwrap();
        assert_eq!(latest.version() as usize + 1, versions.len(), "the log has lost its end");
        check_snapshot(&store, &latest, versions.last().unwrap(), &mut decoded).await;
    }

    /// Only a vacuum may delete a file of a version, once that version has expired.
    async fn check_deletions(&self, snapshot: &Snapshot) {
        const MAX_SKEW_MS: i64 = 600_000;
        let (version, splits) = (snapshot.version(), snapshot.scan().plan().await.unwrap().splits);
        let ended_ms = self.files.commits.get(version as usize + 1).map(|next| next.time_ms);
        for (path, deletion) in &self.files.deleted {
            let name = path.filename().unwrap();
            let vector_id = name
                .strip_prefix("deletion_vector_")
                .map(|id| z85::encode(uuid::Uuid::parse_str(&id[..36]).unwrap().as_bytes()));
            let has_it = |Split { file, .. }: &Split| {
                file.path.ends_with(name)
                    || file
                        .deletion_vector
                        .as_ref()
                        .is_some_and(|vector| Some(&vector.path_or_inline_dv) == vector_id.as_ref())
            };
            let retention_ms =
                deletion.statement.and_then(|call| self.calls[call].statement.retention_ms());
            let has_expired = |(ended_ms, retention_ms): (i64, i64)| {
                ended_ms + (retention_ms - MAX_SKEW_MS).max(0) <= deletion.time_ms
            };
            assert!(
                !splits.iter().any(has_it) || ended_ms.zip(retention_ms).is_some_and(has_expired),
                "version {version} lost {path}"
            );
        }
    }

    /// Whether a vacuum may have taken files that `call` had yet to read.
    fn is_overtaken(&self, call: &Call) -> bool {
        let is_vacuum =
            |commit: &Commit| self.calls[commit.statement].statement.retention_ms().is_some();
        let first = if call.statement.reads_history() { 0 } else { call.versions_before };
        self.files.commits[first..].iter().any(is_vacuum)
    }

    /// `own` are the versions that it committed.
    fn check_call(&self, number: usize, call: &Call, own: Vec<u64>, versions: &[Model]) {
        // A vacuum commits its start and its end, and may fail between them.
        if call.statement.retention_ms().is_some() {
            let is_right = match &call.end {
                Some((Ok(Answer::Committed(version)), _)) => own.contains(version),
                Some((Ok(_), _)) => own.is_empty(),
                Some((Err(error), _)) => {
                    [ErrorKind::Io, ErrorKind::Conflict, ErrorKind::UnknownOutcome]
                        .contains(&error.kind())
                }
                None => true,
            };
            return assert!(
                is_right && own.len() <= 2,
                "statement {number} committed {own:?}: {call:?}"
            );
        }
        let Some((answer, versions_after)) = &call.end else {
            return assert!(own.len() <= 1, "{call:?} crashed, and committed {own:?}");
        };
        // Each of these was the latest at some time during the call.
        let current = call.versions_before.saturating_sub(1)..*versions_after;
        let after =
            |version: usize| versions[version].after(&call.statement, self.layout, versions);
        let is_right = match answer {
            Ok(Answer::Committed(version)) => own == [*version],
            Err(error) if error.kind() == ErrorKind::UnknownOutcome => {
                own.len() <= 1 && !call.is_calm
            }
            _ if !own.is_empty() => false,
            Ok(Answer::Unchanged(version)) => {
                let version = *version as usize;
                current.contains(&version) && after(version).as_ref() == Some(&versions[version])
            }
            Ok(Answer::Rows(rows, condition, version)) => {
                let mut allowed = match call.statement {
                    Statement::TimeTravel(version) => version as usize..version as usize + 1,
                    _ => current,
                };
                allowed.any(|at| {
                    let expected = versions[at]
                        .rows
                        .iter()
                        .filter(|row| condition.is_none_or(|c| c.holds(row)));
                    version.is_none_or(|version| version as usize == at) && expected.eq(rows)
                })
            }
            #[cfg(feature = "engine")]
            Ok(Answer::Changes(range, [taken, given])) => {
                let before = range
                    .start()
                    .checked_sub(1)
                    .map(|version| &versions[version as usize].rows[..]);
                let mut sides = [
                    [before.unwrap_or_default(), given].concat(),
                    [&versions[*range.end() as usize].rows[..], taken].concat(),
                ];
                sides.iter_mut().for_each(|side| side.sort_unstable());
                sides[0] == sides[1]
            }
            Err(_) if call.is_calm => false,
            Err(error) => match error.kind() {
                ErrorKind::Io => error.to_string().contains("timed out"),
                ErrorKind::Conflict => true,
                ErrorKind::Corrupt if error.to_string().contains("vacuumed") => {
                    self.is_overtaken(call)
                }
                ErrorKind::NotFound
                    if call.statement.is_by_hand() || matches!(call.statement, Statement::Scan) =>
                {
                    self.is_overtaken(call)
                }
                ErrorKind::NotFound | ErrorKind::InvalidInput if call.statement.reads_history() => {
                    true
                }
                // A transaction's rows are checked when its files are written, perhaps on a later version.
                ErrorKind::InvalidInput if call.statement.is_by_hand() => {
                    current.into_iter().any(|at| !versions[at].forbidden.is_empty())
                }
                ErrorKind::InvalidInput => {
                    current.into_iter().any(|version| after(version).is_none())
                }
                _ => false,
            },
        };
        assert!(is_right, "statement {number} committed {own:?}: {call:?}");
    }
}

async fn check_snapshot(
    store: &InMemory,
    snapshot: &Snapshot,
    model: &Model,
    decoded: &mut HashMap<String, Vec<Row>>,
) {
    let (version, mut found, mut row_ids) = (snapshot.version(), Model::default(), Vec::new());
    let tracks_rows =
        snapshot.properties().get("delta.enableRowTracking").is_some_and(|on| on == "true");
    for Split { file, .. } in snapshot.scan().plan().await.unwrap().splits {
        if !decoded.contains_key(&file.path) {
            decoded.insert(file.path.clone(), rows::stored(store, snapshot, &file).await.unwrap());
        }
        let stored = &decoded[&file.path];
        found.rows.extend(rows::without_deleted(stored, snapshot, &file).await.unwrap());
        assert!(
            file.base_row_id.is_some() || !tracks_rows,
            "in version {version}, {} has no row ids",
            file.path
        );
        row_ids.extend(
            file.base_row_id.into_iter().flat_map(|first| first..first + stored.len() as i64),
        );
    }
    row_ids.sort_unstable();
    assert!(row_ids.is_sorted_by(|a, b| a < b), "version {version} repeats a row id");

    found.rows.sort_unstable();
    found.counter = counter(snapshot);
    found.applications = ["a", "b"]
        .into_iter()
        .filter_map(|name| Some((name, snapshot.app_version(name)?)))
        .collect();
    found.added_columns = snapshot
        .schema()
        .fields
        .iter()
        .filter_map(|field| field.name.strip_prefix('c')?.parse().ok())
        .collect();
    found.forbidden = snapshot
        .properties()
        .keys()
        .filter_map(|key| key.strip_prefix("delta.constraints.not_")?.parse().ok())
        .collect();
    assert_eq!(&found, model, "version {version} is not the model's");
}

impl Statement {
    fn reads_history(&self) -> bool {
        #[cfg(feature = "engine")]
        if let Self::Engine(EngineStatement::Changes(_) | EngineStatement::Restore(_)) = self {
            return true;
        }
        matches!(self, Self::TimeTravel(_))
    }

    fn retention_ms(&self) -> Option<i64> {
        #[cfg(feature = "engine")]
        if let Self::Engine(EngineStatement::Vacuum(hours)) = self {
            return Some(*hours as i64 * 3_600_000);
        }
        None
    }

    fn is_by_hand(&self) -> bool {
        matches!(self, Self::Count(..) | Self::Repack | Self::Compact)
    }
}
