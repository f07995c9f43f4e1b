//! What the store holds, and every commit that it ever took.

use std::collections::BTreeMap;

use bytes::Bytes;
use lakebed::object_store::path::Path;
use lakebed::object_store::{Error, ObjectMeta, Result};

pub struct Commit {
    pub path: Path,
    pub bytes: Bytes,
    /// Whose it is, as the store saw it and not as the library says.
    pub statement: usize,
    pub time_ms: i64,
}

/// A data or vector file that is gone.
pub struct Deletion {
    pub bytes: Bytes,
    pub statement: Option<usize>,
    pub time_ms: i64,
}

#[derive(Default)]
pub struct Files {
    pub stored: BTreeMap<Path, (ObjectMeta, Bytes)>,
    /// By version.
    pub commits: Vec<Commit>,
    pub deleted: BTreeMap<Path, Deletion>,
    /// The unique ids that each statement drew. They tell whose a data file is.
    pub ids: Vec<(usize, String)>,
    pub violations: Vec<String>,
    puts: u64,
}

pub fn is_in_log(path: &Path) -> bool {
    path.as_ref().contains("_delta_log/")
}

pub fn version_of_commit(path: &Path) -> Option<usize> {
    path.filename().filter(|_| is_in_log(path))?.strip_suffix(".json")?.parse().ok()
}

#[derive(Clone)]
pub struct Put {
    pub path: Path,
    pub bytes: Bytes,
    pub only_if_absent: bool,
    pub statement: Option<usize>,
}

impl Files {
    pub fn put(&mut self, put: Put, now_ms: i64) -> Result<ObjectMeta> {
        let Put { path, bytes, only_if_absent, statement } = put;
        if only_if_absent && self.stored.contains_key(&path) {
            return Err(Error::AlreadyExists {
                path: path.to_string(),
                source: "it exists".into(),
            });
        }
        match version_of_commit(&path) {
            Some(version) if version == self.commits.len() => {
                let statement = statement.expect("only statements commit");
                self.commits.push(Commit {
                    path: path.clone(),
                    bytes: bytes.clone(),
                    statement,
                    time_ms: now_ms,
                });
            }
            Some(version) => self.violations.push(format!(
                "statement {statement:?} wrote version {version} when {} was next",
                self.commits.len()
            )),
            None => {}
        }
        self.puts += 1;
        let meta = ObjectMeta {
            location: path.clone(),
            last_modified: chrono::DateTime::from_timestamp_millis(now_ms).unwrap(),
            size: bytes.len() as u64,
            e_tag: Some(self.puts.to_string()),
            version: None,
        };
        self.stored.insert(path, (meta.clone(), bytes));
        Ok(meta)
    }

    pub fn under(&self, prefix: Option<&Path>) -> Vec<ObjectMeta> {
        let is_under = |path: &Path| prefix.is_none_or(|prefix| path.prefix_matches(prefix));
        self.stored
            .values()
            .filter(|(meta, _)| is_under(&meta.location))
            .map(|(meta, _)| meta.clone())
            .collect()
    }
}
