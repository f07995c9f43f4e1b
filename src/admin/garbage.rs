//! Tells which of the files in a table's folder a vacuum may delete.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use crate::commit::fence::Fence;
use crate::error::Result;
use crate::format::action::decode_path;
use crate::format::partition::is_hidden;
use crate::log::listing::{LOG_DIRECTORY, LogFile};
use crate::log::references::Need;
use crate::log::snapshot::Snapshot;
use crate::storage::{FileInfo, Storage};

/// Whatever the retention, a writer has this long to commit a file.
const WRITER_GRACE_MS: i64 = 3_600_000;

/// A file that no retained version needs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Garbage {
    /// Its path from the table's root.
    pub path: String,
    /// Its size in bytes.
    pub size: u64,
}

pub(super) struct Survey<'a> {
    storage: &'a Storage,
    /// By path from the root.
    needs: HashMap<String, Need>,
    /// The names of files that are needed, but perhaps under another path than the listing gives.
    elsewhere: HashSet<String>,
    listed: Vec<(String, FileInfo)>,
    cutoff_ms: i64,
    pub fence: Fence,
}

#[derive(Default)]
pub(super) struct Sorted {
    pub garbage: Vec<Garbage>,
    /// The size of the files that only earlier, retained versions need.
    pub retained_bytes: u64,
    /// Files that only the grace of running writers keeps.
    pub spared: u64,
}

fn name_of(path: &str) -> String {
    path.rsplit('/').next().unwrap_or(path).to_lowercase()
}

fn is_temporary(name: &str) -> bool {
    let is_staged = name.rsplit_once('#').is_some_and(|(_, number)| number.parse::<u32>().is_ok());
    is_staged || name.ends_with(".tmp")
}

/// Whether a writer of tables might have left it. Anything else is someone's own.
fn is_leftover(path: &str) -> bool {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    if folder.split('/').next() == Some(LOG_DIRECTORY) {
        return is_temporary(name);
    }
    let is_in_reach = folder.split('/').all(|part| !is_hidden(part) || part == "_change_data");
    // A converted folder may have Hive's names, such as 000000_0.
    let is_hives = name.split_once('_').is_some_and(|(task, rest)| {
        let attempt = rest.split_once("_copy_").map_or(rest, |(attempt, _)| attempt);
        task.len() == 6
            && attempt.len() == 1
            && [task, attempt].iter().all(|n| n.parse::<u32>().is_ok())
    });
    let is_data = name.ends_with(".parquet")
        || is_hives
        || (name.starts_with("deletion_vector_") && name.ends_with(".bin"));
    is_in_reach
        && ((is_data && !is_hidden(name)) || (name.contains(".parquet") && is_temporary(name)))
}

/// Most of a log's files are these, which a vacuum never deletes.
fn is_of_a_version(path: &str) -> bool {
    let name = path.strip_prefix(LOG_DIRECTORY).and_then(|rest| rest.strip_prefix('/'));
    matches!(name.and_then(LogFile::named), Some((_, LogFile::Commit | LogFile::Checksum)))
}

/// Every writer puts one in its files' names.
fn has_uuid(path: &str) -> bool {
    name_of(path).as_bytes().windows(36).any(|part| uuid::Uuid::try_parse_ascii(part).is_ok())
}

impl<'a> Survey<'a> {
    pub async fn of(table: &'a Snapshot, retention_ms: i64, now_ms: i64) -> Result<Self> {
        let (storage, cutoff_ms) = (&**table.storage(), now_ms.saturating_sub(retention_ms));
        let orphans_before_ms = cutoff_ms.min(now_ms - WRITER_GRACE_MS);
        let fence = Fence { earliest_version: 0, orphans_before_ms };
        let (needs, elsewhere, listed) = Default::default();
        let mut survey = Self { storage, needs, elsewhere, listed, cutoff_ms, fence };
        let mut note = |uri: &str, need| survey.note(uri, need);
        let (listed, earliest) = futures::try_join!(
            storage.walk_except(is_of_a_version),
            table.visit_references((cutoff_ms, cutoff_ms), &mut note)
        )?;
        (survey.listed, survey.fence.earliest_version) = (listed, earliest);
        // A young file that no tombstone names may still be one that a commit has made garbage.
        if orphans_before_ms < cutoff_ms && survey.sort().spared > 0 {
            let mut note = |uri: &str, need| survey.note(uri, need);
            let again = table.visit_references((orphans_before_ms, cutoff_ms), &mut note).await?;
            survey.fence.earliest_version = earliest.max(again);
        }
        Ok(survey)
    }

    pub fn note(&mut self, uri: &str, need: Need) {
        match self.storage.relative(uri) {
            Some(path) => {
                let known = self.needs.entry(path).or_insert(need);
                *known = if need > *known { need } else { *known };
            }
            // The table may have been reached through a link when that path was written.
            None if need > Need::Expired => drop(self.elsewhere.insert(name_of(&decode_path(uri)))),
            None => {}
        }
    }

    pub fn sort(&self) -> Sorted {
        let listed: HashSet<_> = self.listed.iter().map(|(path, _)| path.as_str()).collect();
        // A live file that is not listed may be there in another spelling, or behind a link.
        let unlisted = self
            .needs
            .iter()
            .filter(|(path, need)| **need > Need::Expired && !listed.contains(path.as_str()));
        let linked = self.listed.iter().filter_map(|(_, info)| info.link.as_deref());
        let doubtful: LazyCell<HashSet<_>, _> = LazyCell::new(|| {
            unlisted.map(|(path, _)| path.as_str()).chain(linked).map(name_of).collect()
        });
        let is_doubtful = |path: &str| {
            [&*doubtful, &self.elsewhere]
                .iter()
                .any(|names| !names.is_empty() && names.contains(&name_of(path)))
        };
        // A log that is a link is listed as a file.
        let root_of = |path: &&'_ str| {
            let mut logs = path.match_indices(LOG_DIRECTORY).map(|(at, _)| &path[..at]);
            logs.find(|root| root.ends_with('/')).map(str::to_owned)
        };
        let nested: BTreeSet<_> = listed.iter().filter_map(root_of).collect();

        let mut sorted = Sorted::default();
        for (path, info) in &self.listed {
            let need = self.needs.get(path).copied();
            sorted.retained_bytes += if need == Some(Need::Retained) { info.size } else { 0 };
            let is_own = need == Some(Need::Expired) && !path.starts_with(LOG_DIRECTORY);
            if need > Some(Need::Expired)
                || info.modified_ms > self.cutoff_ms
                || !(is_own || is_leftover(path))
            {
                continue;
            }
            if info.link.is_some()
                || is_doubtful(path)
                || nested.iter().any(|table| path.starts_with(table))
            {
                continue;
            }
            if !is_own
                && info.modified_ms >= self.fence.orphans_before_ms
                && (has_uuid(path) || is_temporary(path))
            {
                sorted.spared += 1;
            } else {
                sorted.garbage.push(Garbage { path: path.clone(), size: info.size });
            }
        }
        sorted
    }

    /// The paths of `garbage`, with the checksum files that Hadoop keeps beside them.
    pub fn with_companions(&self, garbage: &[Garbage]) -> Vec<String> {
        let companion = |Garbage { path, .. }: &Garbage| {
            let (folder, name) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
            let companion = format!("{folder}.{name}.crc");
            self.listed.binary_search_by(|(path, _)| path.cmp(&companion)).ok().map(|_| companion)
        };
        garbage
            .iter()
            .flat_map(|file| [Some(file.path.clone()), companion(file)])
            .flatten()
            .collect()
    }
}
