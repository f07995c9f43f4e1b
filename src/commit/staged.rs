//! A change that is ready to commit, with what it read.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use super::fence::Fence;
use super::vectors::{Deletion, Vectors};
use crate::error::Result;
use crate::format::Version;
use crate::format::action::{Actions, AppTransaction, DataFile, DomainMetadata};
use crate::format::clustering;
use crate::format::definition::Definition;
use crate::format::features::{Change, ROW_TRACKING};
use crate::log::commit_file::COMMIT_ID;
use crate::log::snapshot::Snapshot;
use crate::scan::plan::ScanPlan;
use crate::scan::predicate::Predicate;

/// An application's name and the number of one of its writes.
pub(crate) type AppVersion = (String, i64);

pub(crate) struct Staged {
    /// The version that the change was worked out on; `None` if it creates the table.
    pub base: Option<Snapshot>,
    /// The definition that the added files follow. If it is not the base's, the commit sets it.
    pub definition: Arc<Definition>,
    pub adds: Vec<Arc<DataFile>>,
    pub removes: Vec<Arc<DataFile>>,
    pub deletions: Vec<Deletion>,
    /// Live files that are added again, with their rows as they are.
    pub restated: Vec<Arc<DataFile>>,
    pub domains: Vec<DomainMetadata>,
    /// Its files are the caller's: they may be live already, or hold rows that have lost their ids.
    pub is_manual: bool,
    /// It is a write that only adds files, so it may share a commit.
    pub is_append: bool,
    /// False if its files hold just the rows of those that it removes.
    pub changes_rows: bool,
    /// Set by a vacuum.
    pub fence: Option<Fence>,
    /// For a restore: the version, and the files of it that the base no longer has.
    pub revives: Option<(Version, Vec<String>)>,
    /// The files of the change data feed. With none, the feed is the adds and removes.
    pub change_files: Vec<Arc<DataFile>>,
    /// The change depends on every row that meets one of these, and on there being no others.
    pub read_predicates: Vec<Predicate>,
    /// The files that may hold those rows, by decoded path.
    pub read_files: HashMap<String, Arc<DataFile>>,
    pub operation: String,
    pub parameters: Vec<(&'static str, String)>,
    pub metrics: Vec<(&'static str, u64)>,
}

impl Staged {
    pub fn new(base: Option<Snapshot>, definition: Arc<Definition>, operation: &str) -> Self {
        Self {
            base,
            definition,
            adds: Vec::new(),
            removes: Vec::new(),
            deletions: Vec::new(),
            restated: Vec::new(),
            domains: Vec::new(),
            is_manual: false,
            is_append: false,
            changes_rows: true,
            fence: None,
            revives: None,
            change_files: Vec::new(),
            read_predicates: Vec::new(),
            read_files: HashMap::new(),
            operation: operation.to_owned(),
            parameters: Vec::new(),
            metrics: Vec::new(),
        }
    }

    /// Plans a scan of `snapshot`, the base, and records it as read, even if it finds no file.
    pub async fn read(&mut self, snapshot: &Snapshot, predicate: Predicate) -> Result<ScanPlan> {
        let plan = snapshot.scan().filter(predicate.clone()).plan().await?;
        self.read_predicates.push(predicate);
        self.read_files.extend(plan.files().into_iter().map(|file| (file.decoded_path(), file)));
        Ok(plan)
    }

    /// A file that gets a new deletion vector is removed under its old one.
    pub(super) fn removed(&self) -> impl Iterator<Item = &Arc<DataFile>> {
        self.removes.iter().chain(self.deletions.iter().map(|deletion| &deletion.file))
    }

    pub(super) fn check_allowed(&self) -> Result<()> {
        let change = if self.changes_rows && self.removed().next().is_some() {
            Change::RemoveRows
        } else {
            Change::Append
        };
        self.base.iter().try_for_each(|base| base.definition().check_write(change))?;
        self.definition.check_write(change)
    }

    pub(super) fn actions(
        &self,
        commit_id: &str,
        app: Option<&AppVersion>,
        vectors: &Vectors,
        now_ms: i64,
    ) -> Actions {
        let stored = self.base.as_ref().map(Snapshot::definition);
        let (protocol, metadata) = (&self.definition.protocol, &self.definition.metadata);
        let transaction = |(app_id, version): &AppVersion| AppTransaction {
            app_id: app_id.clone(),
            version: *version,
            last_updated: Some(now_ms),
        };
        let clustering = |table: &Definition| table.clustering.as_deref().map(clustering::domain);
        let is_new = |domain: &DomainMetadata| {
            stored
                .and_then(|stored| clustering(stored))
                .is_none_or(|old| old.configuration != domain.configuration)
        };
        Actions {
            info: self.info(commit_id, now_ms),
            protocol: stored
                .is_none_or(|stored| stored.protocol != *protocol)
                .then(|| protocol.clone()),
            metadata: stored
                .is_none_or(|stored| stored.metadata != *metadata)
                .then(|| metadata.clone()),
            transactions: app.map(transaction).into_iter().collect(),
            domains: self
                .domains
                .iter()
                .cloned()
                .chain(clustering(&self.definition).filter(is_new))
                .collect(),
            sidecars: Vec::new(),
            removes: self
                .removed()
                .map(|file| Arc::new(file.removal(now_ms, self.changes_rows)))
                .collect(),
            adds: [&vectors.adds[..], &self.restated, &self.adds].concat(),
            change_files: self.change_files.iter().map(|f| Arc::new(f.as_change_file())).collect(),
        }
    }

    fn info(&self, commit_id: &str, now_ms: i64) -> Map<String, Json> {
        // Spark reads both as maps of strings.
        let parameters: Map<_, _> =
            self.parameters.iter().map(|(key, text)| (key.to_string(), json!(text))).collect();
        let metrics: Map<_, _> =
            self.metrics.iter().map(|(key, n)| (key.to_string(), json!(n.to_string()))).collect();
        let mut info = Map::new();
        let mut put = |key: &str, value: Json| info.insert(key.to_owned(), value);
        put("timestamp", now_ms.into());
        put("operation", self.operation.as_str().into());
        put("operationParameters", parameters.into());
        if let Some(base) = &self.base {
            put("readVersion", base.version().into());
        }
        put("isolationLevel", "Serializable".into());
        put(
            "isBlindAppend",
            (self.read_predicates.is_empty()
                && self.removes.is_empty()
                && self.restated.is_empty())
            .into(),
        );
        put("operationMetrics", metrics.into());
        if self.definition.uses(ROW_TRACKING) {
            let is_preserved = !self.is_manual || self.removes.is_empty();
            put("tags", json!({"delta.rowTracking.preserved": is_preserved.to_string()}));
        }
        put("engineInfo", concat!("lakebed/", env!("CARGO_PKG_VERSION")).into());
        put(COMMIT_ID, commit_id.into());
        info
    }
}
