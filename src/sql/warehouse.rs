//! The names of databases, tables and views, kept for every process that uses one folder.
//!
//! They are the metadata domains of a Delta table without rows, `_catalog`, so they have its
//! atomic commits, on a disk or in a store.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use datafusion::logical_expr::LogicalPlan;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::commit::run::{self, Statement};
use crate::commit::staged::Staged;
use crate::error::{Error, ErrorKind, Result};
use crate::format::action::DomainMetadata;
use crate::format::draft::Draft;
use crate::format::features::DOMAIN_METADATA;
use crate::format::schema::{DataType, Field, Schema};
use crate::log::Log;
use crate::log::snapshot::Snapshot;
use crate::storage::Storage;
use crate::storage::options::Options;

pub(super) const DEFAULT_DATABASE: &str = "default";
const CATALOG_FOLDER: &str = "_catalog";
/// Every edit sets this domain, so that any two of them conflict and the later one is decided anew.
const LAST_EDIT: &str = ".edit";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Entry {
    Database {
        comment: Option<String>,
    },
    /// Its folder is in the warehouse, and no other table ever has the same.
    Managed {
        folder: String,
    },
    External {
        location: String,
    },
    Files {
        format: String,
        location: String,
        options: Vec<(String, String)>,
        schema: Option<String>,
        partition_by: Vec<String>,
    },
    View {
        query: String,
        columns: Vec<(String, String)>,
        database: String,
        directory: String,
        comment: Option<String>,
    },
    /// A DataFrame, which only a temporary view can be.
    #[serde(skip)]
    Plan(Arc<LogicalPlan>),
}

/// By `database` or `database.name`.
pub(super) type Entries = BTreeMap<String, Entry>;

pub(super) struct Warehouse {
    pub location: String,
    options: Options,
    log: OnceLock<Result<Log>>,
}

fn entries_of(snapshot: Option<&Snapshot>) -> Result<Entries> {
    let mut entries =
        Entries::from([(DEFAULT_DATABASE.to_owned(), Entry::Database { comment: None })]);
    for (key, json) in
        snapshot.into_iter().flat_map(Snapshot::domains).filter(|(key, _)| key != LAST_EDIT)
    {
        let entry = parse(&key, &json)?;
        entries.insert(key, entry);
    }
    Ok(entries)
}

fn parse(key: &str, json: &str) -> Result<Entry> {
    serde_json::from_str(json).map_err(|error| {
        Error::corrupt(format!("the warehouse's entry for {key} cannot be read: {error}"))
    })
}

impl Warehouse {
    /// Nothing is read or created yet.
    pub fn new(location: String, options: Options) -> Self {
        Self { location, options, log: OnceLock::new() }
    }

    fn within(&self, folder: &str) -> String {
        format!("{}/{folder}", self.location.trim_end_matches('/'))
    }

    fn log(&self) -> Result<&Log> {
        let open =
            || Storage::new(&self.within(CATALOG_FOLDER), self.options.clone()).map(Log::new);
        self.log.get_or_init(open).as_ref().map_err(Error::clone)
    }

    async fn latest(&self) -> Result<Option<Snapshot>> {
        let log = self.log()?;
        log.named(log.latest_if_exists().await)
    }

    pub async fn entries(&self) -> Result<Entries> {
        entries_of(self.latest().await?.as_ref())
    }

    pub async fn get(&self, key: &str) -> Result<Option<Entry>> {
        self.latest()
            .await?
            .as_ref()
            .and_then(|snapshot| snapshot.domain(key))
            .map(|json| parse(key, json))
            .transpose()
    }

    /// Changes the entries as `edit` does to the latest ones, atomically. It may run more than once.
    pub async fn edit<T: Send>(
        &self,
        edit: impl FnMut(&mut Entries) -> Result<T> + Send,
    ) -> Result<T> {
        let log = self.log()?;
        let mut statement = Editor { log, edit, result: None };
        run::run(log, log.named(run::latest(log).await)?, None, &mut statement).await?;
        Ok(statement.result.expect("every statement is staged"))
    }

    /// A folder that no table has had, so that a writer to a dropped table cannot reach its successor.
    pub fn new_folder(&self, database: &str, name: &str) -> String {
        let id = self.options.environment.unique_id().as_u128() as u64 & 0xFFFF_FFFF_FFFF;
        let database =
            if database == DEFAULT_DATABASE { String::new() } else { format!("{database}.db/") };
        format!("{database}{name}-{id:012x}")
    }

    /// DROP deletes it whole, so it must be a folder that [`Self::new_folder`] could have given.
    pub fn locate(&self, folder: &str) -> Result<String> {
        let is_plain =
            |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_');
        let (database, own) = folder.split_once(".db/").unwrap_or((DEFAULT_DATABASE, folder));
        match own
            .split_once('-')
            .is_some_and(|(name, id)| [database, name, id].into_iter().all(is_plain))
        {
            true => Ok(self.within(folder)),
            false => Err(Error::new(
                ErrorKind::Corrupt,
                format!("the warehouse has '{folder}' as the folder of a managed table"),
            )),
        }
    }

    pub async fn delete_folder(&self, folder: &str) -> Result<()> {
        let location = self.locate(folder)?;
        let deleted = Storage::new(&location, self.options.clone())?.delete_all().await;
        deleted.map_err(|error| {
            error.context(format_args!("the table is gone, but not all of its folder {location}"))
        })
    }
}

struct Editor<'a, F, T> {
    log: &'a Log,
    edit: F,
    result: Option<T>,
}

impl<F: FnMut(&mut Entries) -> Result<T> + Send, T: Send> Statement for Editor<'_, F, T> {
    fn stage<'a>(
        &'a mut self,
        snapshot: Option<Snapshot>,
        _conflict: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Option<Staged>>> {
        Box::pin(async move {
            let (storage, before) = (&self.log.storage, entries_of(snapshot.as_ref())?);
            let mut after = before.clone();
            self.result = Some((self.edit)(&mut after)?);
            let domain = |key: &String, entry: &Entry, removed| DomainMetadata {
                domain: key.clone(),
                configuration: serde_json::to_string(entry).expect("an entry has only text keys"),
                removed,
            };
            let set = after
                .iter()
                .filter(|(key, entry)| before.get(*key) != Some(entry))
                .map(|(key, entry)| domain(key, entry, false));
            let gone = before
                .iter()
                .filter(|(key, _)| !after.contains_key(*key))
                .map(|(key, entry)| domain(key, entry, true));
            let mut domains: Vec<_> = set.chain(gone).collect();
            if domains.is_empty() {
                return Ok(None);
            }
            let definition = match &snapshot {
                Some(snapshot) => snapshot.definition().clone(),
                None => {
                    let mut draft = Draft::new(
                        storage.unique_id(),
                        storage.now_ms(),
                        Schema::new([Field::new("unused", DataType::String)]),
                    );
                    draft.set_property(&format!("delta.feature.{DOMAIN_METADATA}"), "supported")?;
                    Arc::new(draft.finish(|| storage.unique_id())?)
                }
            };
            let mut staged = Staged::new(snapshot, definition, "EDIT CATALOG");
            staged.parameters = vec![(
                "names",
                domains.iter().map(|edit| edit.domain.as_str()).collect::<Vec<_>>().join(", "),
            )];
            domains.push(DomainMetadata {
                domain: LAST_EDIT.into(),
                configuration: storage.unique_id().to_string(),
                removed: false,
            });
            Ok(Some(Staged { domains, ..staged }))
        })
    }
}
