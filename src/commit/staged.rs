//! A change that is ready to commit, with what it read.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use crate::error::Result;
use crate::format::action::{Actions, AppTransaction, DataFile};
use crate::format::definition::Definition;
use crate::format::features::Change;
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
    pub rewrites_rows: bool,
    /// The change depends on every row that meets one of these, and on there being no others.
    pub read_predicates: Vec<Predicate>,
    /// The decoded paths of the files that may hold those rows.
    pub read_paths: HashSet<String>,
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
            rewrites_rows: false,
            read_predicates: Vec::new(),
            read_paths: HashSet::new(),
            operation: operation.to_owned(),
            parameters: Vec::new(),
            metrics: Vec::new(),
        }
    }

    /// Plans a scan of `snapshot`, the base, and records it as read, even if it finds no file.
    pub async fn read(&mut self, snapshot: &Snapshot, predicate: Predicate) -> Result<ScanPlan> {
        let plan = snapshot.scan().filter(predicate.clone()).plan().await?;
        self.read_predicates.push(predicate);
        self.read_paths.extend(plan.splits.iter().map(|split| split.file.decoded_path()));
        Ok(plan)
    }

    pub(super) fn check_allowed(&self) -> Result<()> {
        let change = match self.removes.is_empty() {
            true => Change::Append,
            false if self.rewrites_rows => Change::RewriteRows,
            false => Change::RemoveFiles,
        };
        self.base.iter().try_for_each(|base| base.definition().check_write(change))?;
        self.definition.check_write(change)
    }

    pub(super) fn actions(
        &self,
        commit_id: &str,
        app: Option<&AppVersion>,
        now_ms: i64,
    ) -> Actions {
        let stored = self.base.as_ref().map(Snapshot::definition);
        let (protocol, metadata) = (&self.definition.protocol, &self.definition.metadata);
        let transaction = |(app_id, version): &AppVersion| AppTransaction {
            app_id: app_id.clone(),
            version: *version,
            last_updated: Some(now_ms),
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
            domains: Vec::new(),
            removes: self.removes.iter().map(|file| Arc::new(file.removal(now_ms))).collect(),
            adds: self.adds.clone(),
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
        put("isBlindAppend", (self.read_predicates.is_empty() && self.removes.is_empty()).into());
        put("operationMetrics", metrics.into());
        put("engineInfo", concat!("lakebed/", env!("CARGO_PKG_VERSION")).into());
        put(COMMIT_ID, commit_id.into());
        info
    }
}

/// The field of `commitInfo` by which a writer recognises its own commit.
pub(super) const COMMIT_ID: &str = "txnId";
