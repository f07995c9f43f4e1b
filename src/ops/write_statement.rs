//! Works out a write's change on a given version. The files are written once, and serve again if
//! the commit has to be staged anew.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::row::{RowConverter, SortField};
use futures::future::BoxFuture;

use super::input::Input;
use super::json_list;
use super::write::{SaveMode, Settings, WriteReport};
use crate::commit::run::{Outcome, Statement};
use crate::commit::staged::Staged;
use crate::error::{Error, ErrorKind, Result};
use crate::format::action::{DataFile, Metadata};
use crate::format::definition::Definition;
use crate::format::evolution::{self, NewColumns};
use crate::format::features::Change;
use crate::format::partition;
use crate::format::schema::{Schema, same_name};
use crate::log::Log;
use crate::log::snapshot::Snapshot;
use crate::scan::predicate::{PartitionFilter, Predicate};
use crate::write::source::Source;
use crate::write::{Written, write_files};

/// The files, with the schema of the data and the definition that they were written for.
struct Prepared {
    written: Written,
    incoming: Schema,
    definition: Arc<Definition>,
}

pub(super) struct WriteStatement<'a> {
    log: &'a Log,
    input: Input,
    settings: Settings,
    prepared: Option<Prepared>,
    files_removed: u64,
}

impl<'a> WriteStatement<'a> {
    pub fn new(log: &'a Log, source: Source, settings: Settings) -> Self {
        Self { log, input: Input::new(source, log), settings, prepared: None, files_removed: 0 }
    }

    #[cfg(feature = "engine")]
    pub fn is_dry_run(&self) -> bool {
        self.settings.dry_run
    }

    #[cfg(feature = "engine")]
    pub fn reads_own_table(&self) -> bool {
        self.input.reads_own_table()
    }

    pub async fn report(self, outcome: Result<Outcome>) -> Result<WriteReport> {
        let written = self.prepared.map(|prepared| prepared.written).unwrap_or_default();
        if Outcome::is_certainly_absent(&outcome) {
            written.discard(&self.log.storage).await;
        }
        Ok(match outcome? {
            Outcome { version, committed: false } if !self.settings.dry_run => {
                WriteReport { version, ..WriteReport::default() }
            }
            Outcome { version, committed } => WriteReport {
                version,
                committed,
                rows: written.rows,
                files_added: written.files.len() as u64,
                bytes_added: written.bytes(),
                files_removed: self.files_removed,
                #[cfg(feature = "engine")]
                replaced: None,
            },
        })
    }

    /// Writes the files for `snapshot`, unless those of an earlier attempt still serve.
    async fn prepare(
        &mut self,
        snapshot: Option<&Snapshot>,
    ) -> Result<(Arc<Definition>, &Written)> {
        let (log, settings) = (self.log, &self.settings);
        let Some(source) = self.input.take_for(snapshot).await? else {
            let prepared = self.prepared.as_ref().expect("the source was read to prepare");
            let changed = |detail: String| {
                Error::conflict(format!(
                    "its schema changed during the write ({detail}); nothing was committed"
                ))
            };
            let (now, then) = (
                define(log, settings, snapshot, &prepared.incoming)
                    .map_err(|e| changed(e.to_string()))?,
                &prepared.definition,
            );
            if now.partition_fields != then.partition_fields
                || !evolution::holds_files_of(&now.schema, &then.schema)
            {
                return Err(changed(format!("it is now: {}", now.schema)));
            }
            return Ok((now, &prepared.written));
        };
        if let Some(outdated) = self.prepared.take() {
            outdated.written.discard(&log.storage).await;
        }
        let incoming = source.schema.clone()?;
        let definition = define(log, settings, snapshot, &incoming)?;
        let replaces_rows = settings.mode == SaveMode::Overwrite && snapshot.is_some();
        definition.check_write(if replaces_rows { Change::RemoveRows } else { Change::Append })?;
        #[cfg(feature = "engine")]
        let source = match &settings.replace_where {
            Some(Ok(condition)) => {
                super::replace_where::within(log, source, &definition, condition).await?
            }
            _ => source,
        };
        #[cfg(feature = "engine")]
        let source = match &settings.sort_by[..] {
            [] => source,
            columns => {
                crate::engine::sort::sorted(
                    source,
                    &definition,
                    columns,
                    log.storage.options.memory_limit,
                )
                .await?
            }
        };
        let written = match settings.dry_run {
            true => Written::counted(source).await?,
            false => write_files(&log.storage, &definition, source, settings.files).await?,
        };
        Ok((
            definition.clone(),
            &self.prepared.insert(Prepared { written, incoming, definition }).written,
        ))
    }
}

impl Statement for WriteStatement<'_> {
    fn stage<'a>(
        &'a mut self,
        snapshot: Option<Snapshot>,
        _conflict: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Option<Staged>>> {
        Box::pin(async move {
            let (mode, operation) =
                (self.settings.mode, self.settings.operation.unwrap_or("WRITE"));
            match mode {
                SaveMode::Ignore if snapshot.is_some() => return Ok(None),
                SaveMode::ErrorIfExists if snapshot.is_some() => {
                    return Err(Error::new(
                        ErrorKind::AlreadyExists,
                        "it already exists; write to it with mode append or overwrite",
                    ));
                }
                _ => {}
            }
            let (definition, written) = self.prepare(snapshot.as_ref()).await?;
            let mut staged = Staged::new(snapshot.clone(), definition.clone(), operation);
            staged.adds = written.files.clone();
            staged.metrics = vec![
                ("numFiles", written.files.len() as u64),
                ("numOutputRows", written.rows),
                ("numOutputBytes", written.bytes()),
            ];
            staged.parameters = vec![
                ("mode", format!("{mode:?}")),
                ("partitionBy", json_list(&definition.partition_columns())),
            ];

            let Some(snapshot) = snapshot else { return Ok(Some(staged)) };
            self.input.record_reads(&mut staged, &snapshot).await?;
            #[cfg(feature = "engine")]
            if self.settings.replace_where.is_some() {
                return Ok(Some(staged));
            }
            if mode == SaveMode::Overwrite {
                let replaced = match self.settings.dynamic_partitions
                    && !definition.partition_fields.is_empty()
                {
                    true => Predicate::Partitions(Arc::new(PartitionSet::of(
                        &staged.adds,
                        &definition,
                    )?)),
                    false => Predicate::Constant(true),
                };
                staged.removes = staged.read(&snapshot, replaced).await?.files();
                self.files_removed = staged.removes.len() as u64;
                staged.metrics.push(("numRemovedFiles", self.files_removed));
            }
            Ok(Some(staged))
        })
    }
}

/// The table's definition once it has taken in data of the schema `incoming`.
fn define(
    log: &Log,
    settings: &Settings,
    snapshot: Option<&Snapshot>,
    incoming: &Schema,
) -> Result<Arc<Definition>> {
    let stored = snapshot.map(Snapshot::definition);
    let (schema, partition_columns) = match stored.filter(|_| !settings.overwrite_schema) {
        None => (incoming.clone(), settings.partition_by.clone().unwrap_or_default()),
        Some(stored) => {
            let columns = stored.partition_columns();
            let differs = |asked: &&Vec<String>| {
                asked.len() != columns.len()
                    || asked.iter().zip(&columns).any(|(a, b)| !same_name(a, b))
            };
            if let Some(asked) = settings.partition_by.as_ref().filter(differs) {
                return Err(Error::invalid(format!(
                    "it is partitioned by [{}], not [{}]; to change that, overwrite it with overwriteSchema",
                    columns.join(", "),
                    asked.join(", ")
                )));
            }
            let new_columns =
                if settings.merge_schema { NewColumns::Add } else { NewColumns::Refuse };
            (evolution::accept(&stored.schema, incoming, new_columns)?, columns)
        }
    };
    let mut metadata = match stored {
        Some(stored)
            if (&stored.schema, &stored.partition_columns()) == (&schema, &partition_columns)
                && settings.properties.is_empty()
                && settings.description.is_none() =>
        {
            return Ok(stored.clone());
        }
        Some(stored) => stored.metadata.clone(),
        None => Metadata {
            id: log.storage.unique_id().to_string(),
            created_time: Some(log.storage.now_ms()),
            ..Metadata::default()
        },
    };
    metadata.description = settings.description.clone().or(metadata.description);
    let protocol = stored.map(|stored| &stored.protocol);
    Definition::declare(metadata, protocol, schema, &partition_columns, &settings.properties)
        .map(Arc::new)
}

/// The partitions that some files are in, compared by value since writers spell values differently.
#[derive(Debug)]
struct PartitionSet {
    converter: RowConverter,
    keys: HashSet<Box<[u8]>>,
}

impl PartitionSet {
    fn of(files: &[Arc<DataFile>], definition: &Definition) -> Result<Self> {
        let values = partition::values_of(files, &definition.partition_fields)?;
        let converter = RowConverter::new(
            values.columns().iter().map(|c| SortField::new(c.data_type().clone())).collect(),
        )?;
        let keys = converter
            .convert_columns(values.columns())?
            .iter()
            .map(|key| key.as_ref().into())
            .collect();
        Ok(Self { converter, keys })
    }
}

impl fmt::Display for PartitionSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in one of {} partitions", self.keys.len())
    }
}

impl PartitionFilter for PartitionSet {
    fn evaluate(&self, partitions: &RecordBatch) -> Result<BooleanArray> {
        let keys = self.converter.convert_columns(partitions.columns())?;
        Ok(keys.iter().map(|key| Some(self.keys.contains(key.as_ref()))).collect())
    }
}
