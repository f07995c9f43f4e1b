//! Takes an optimize through the commit loop. After a conflict it keeps each group whose files are
//! as they were, so that a deleted row never comes back and little work is lost.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use futures::future::BoxFuture;
use futures::{StreamExt, stream};

use super::plan::{self, Layout};
use super::rewrite::{Rewrite, live_rows};
use super::{OptimizeReport, Request};
use crate::commit::run::{Outcome, Statement};
use crate::commit::staged::Staged;
use crate::error::Result;
use crate::format::action::{DataFile, total_size};
use crate::format::definition::Definition;
use crate::format::features::Change;
use crate::log::no_table;
use crate::log::snapshot::Snapshot;
use crate::ops::json_list;
use crate::scan::predicate::Predicate;
use crate::storage::{Storage, task};

/// After this many rounds of writing, it commits what is left of them.
const MAX_ROUNDS: usize = 3;
/// A group up to this size cannot keep the cores busy by itself.
const SMALL_GROUP_BYTES: u64 = 8 << 20;

type Files = Vec<Arc<DataFile>>;

struct Group {
    old: Files,
    new: Files,
}

pub(super) struct Optimizing {
    request: Request,
    rounds: usize,
    groups: Vec<Group>,
    /// What the groups were written for.
    written_for: Option<(Arc<Definition>, Layout)>,
    files_skipped: u64,
}

/// Whether files that were written for one are what would be written for the other.
fn writes_alike(a: &Definition, b: &Definition) -> bool {
    let shape = |table: &Definition| {
        let hidden = table.row_tracking_fields();
        (
            table.schema.leaves(),
            table.partition_columns(),
            hidden,
            table.stores_partitions(),
            table.mapping,
        )
    };
    shape(a) == shape(b)
}

impl Optimizing {
    pub fn new(request: Request) -> Self {
        Self { request, rounds: 0, groups: Vec::new(), written_for: None, files_skipped: 0 }
    }

    pub async fn discard(&self, storage: &Storage) {
        discard(storage, &self.groups).await
    }

    pub fn report(&self, Outcome { version, committed }: Outcome) -> OptimizeReport {
        let mut report = OptimizeReport {
            version,
            committed,
            files_skipped: self.files_skipped,
            ..Default::default()
        };
        for Group { old, new } in &self.groups {
            report.files_removed += old.len() as u64;
            report.files_added += new.len() as u64;
            report.bytes_removed += total_size(old);
            report.bytes_added += total_size(new);
            let vectors = old.iter().filter_map(|file| file.deletion_vector.as_ref());
            report.rows_purged += vectors.map(|vector| vector.cardinality).sum::<u64>();
        }
        report
    }

    async fn drop_outdated(&mut self, snapshot: &Snapshot, layout: &Layout) -> Result<()> {
        let now = (snapshot.definition().clone(), layout.clone());
        let Some((table, earlier)) = self.written_for.replace(now) else { return Ok(()) };
        let still_fits = writes_alike(&table, snapshot.definition()) && earlier == *layout;
        let ids = |file: &DataFile| (file.base_row_id, file.default_row_commit_version);
        let live = snapshot.live_files().await?;
        let live: HashMap<_, _> = live.iter().map(|file| (file.key(), ids(file))).collect();
        let is_unchanged = |file: &Arc<DataFile>| live.get(&file.key()) == Some(&ids(file));
        let is_outdated = |group: &mut Group| !(still_fits && group.old.iter().all(is_unchanged));
        let outdated: Vec<_> = self.groups.extract_if(.., is_outdated).collect();
        discard(snapshot.storage(), &outdated).await;
        if self.rounds == MAX_ROUNDS {
            self.files_skipped += outdated.iter().map(|group| group.old.len() as u64).sum::<u64>();
        }
        Ok(())
    }

    /// Every group that was written is recorded, even if another fails.
    async fn write(
        &mut self,
        snapshot: &Snapshot,
        outcome: &Definition,
        layout: &Layout,
        groups: Vec<Files>,
    ) -> Result<()> {
        let (storage, table) =
            (snapshot.storage(), Arc::new(snapshot.definition().with_row_tracking()));
        let outcome = Arc::new(outcome.with_row_tracking());
        let observer = self.request.observer.clone();
        let total =
            observer.as_ref().map_or(0, |_| groups.iter().map(|files| live_rows(files)).sum());
        let (done, has_failed) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicBool::new(false)));
        let count = move |rows: usize| {
            let done = done.fetch_add(rows as u64, Ordering::Relaxed) + rows as u64;
            observer.iter().for_each(|observe| observe(done, total.max(done)));
        };
        let is_small = |files: &Files| total_size(files) <= SMALL_GROUP_BYTES;
        let (small, large): (Vec<_>, Vec<_>) = groups.into_iter().partition(is_small);
        let many = if storage.options.memory_limit.is_some() { 1 } else { 2 * task::cores() };
        let mut result = Ok(());
        for (groups, at_once) in [(small, many), (large, 1)] {
            let start = |files| {
                let (storage, table, layout) = (storage.clone(), table.clone(), layout.clone());
                let rewrite = Rewrite { storage, table, outcome: outcome.clone(), layout, files };
                let (count, has_failed) = (count.clone(), has_failed.clone());
                task::spawn(async move {
                    if has_failed.load(Ordering::Relaxed) {
                        return Ok(None);
                    }
                    let new = rewrite
                        .run(count)
                        .await
                        .inspect_err(|_| has_failed.store(true, Ordering::Relaxed))?;
                    Ok(Some(Group { old: rewrite.files, new }))
                })
            };
            for written in
                stream::iter(groups).map(start).buffered(at_once).collect::<Vec<_>>().await
            {
                result = result.and(written.map(|group| self.groups.extend(group)));
            }
        }
        result
    }

    async fn staged(
        &self,
        snapshot: &Snapshot,
        outcome: Arc<Definition>,
        layout: &Layout,
    ) -> Result<Staged> {
        let operation = if self.request.is_purge { "REORG" } else { "OPTIMIZE" };
        let mut staged = Staged::new(Some(snapshot.clone()), outcome, operation);
        if self.request.unpartitions {
            // A file that is added meanwhile would be left with values that only the log has.
            staged.read(snapshot, Predicate::Constant(true)).await?;
        }
        staged.changes_rows = false;
        for Group { old, new } in &self.groups {
            staged.removes.extend(old.iter().cloned());
            staged.adds.extend(new.iter().cloned());
        }
        let names: Vec<_> = layout.columns.iter().map(|leaf| leaf.path.join(".")).collect();
        let order = if layout.is_clustering { "clusterBy" } else { "zOrderBy" };
        staged.parameters = vec![("predicate", json_list(&self.request.filters))];
        staged.parameters.extend(match self.request.is_purge {
            true => vec![("applyPurge", true.to_string())],
            false => vec![
                (order, json_list(&names)),
                ("auto", self.request.automatic.is_some().to_string()),
            ],
        });
        let report = self.report(Outcome { version: 0, committed: false });
        staged.metrics = vec![
            ("numRemovedFiles", report.files_removed),
            ("numRemovedBytes", report.bytes_removed),
            ("numAddedFiles", report.files_added),
            ("numAddedBytes", report.bytes_added),
        ];
        Ok(staged)
    }
}

async fn discard(storage: &Storage, groups: &[Group]) {
    storage
        .discard(groups.iter().flat_map(|group| &group.new).map(|file| file.path.clone()).collect())
        .await
}

impl Statement for Optimizing {
    fn stage<'a>(
        &'a mut self,
        snapshot: Option<Snapshot>,
        _conflict: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Option<Staged>>> {
        Box::pin(async move {
            let snapshot = snapshot.ok_or_else(no_table)?;
            snapshot.definition().check_write(Change::Append)?;
            let outcome = plan::outcome_of(&self.request, &snapshot)?;
            let layout = Layout::of(&self.request, &outcome)?;
            // It cannot leave any file out.
            if self.request.unpartitions {
                self.rounds = 0;
            }
            self.drop_outdated(&snapshot, &layout).await?;
            if self.rounds < MAX_ROUNDS {
                self.rounds += 1;
                let done = self.groups.iter().flat_map(|group| &group.old);
                let done: HashSet<_> = done.map(|file| file.key()).collect();
                let is_done = |file: &DataFile| !done.is_empty() && done.contains(&file.key());
                let groups = plan::groups(&snapshot, &self.request, &layout, is_done).await?;
                tracing::debug!(
                    groups = groups.len(),
                    round = self.rounds,
                    "chose the files to rewrite"
                );
                if self.request.is_dry_run {
                    self.groups
                        .extend(groups.into_iter().map(|old| Group { old, new: Vec::new() }));
                    return Ok(None);
                }
                self.write(&snapshot, &outcome, &layout, groups).await?;
            }
            if self.groups.is_empty() && !self.request.unpartitions {
                return Ok(None);
            }
            self.staged(&snapshot, outcome, &layout).await.map(Some)
        })
    }
}
