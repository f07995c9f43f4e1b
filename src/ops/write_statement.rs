//! Works out a write's change on a given version. If the commit has to be staged anew, its files
//! serve again, or else are the source of new ones.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::BoxFuture;

use super::input::Input;
use super::json_list;
use super::write::{SaveMode, Settings, WriteReport};
use super::write_definition::define;
use super::write_rows::NewRows;
use crate::commit::run::{Outcome, Statement};
use crate::commit::staged::Staged;
use crate::error::{Error, ErrorKind, Result};
use crate::format::definition::Definition;
use crate::format::evolution;
use crate::format::features::Change;

use crate::format::mapping::Mapping;
use crate::format::schema::Schema;
use crate::log::snapshot::Snapshot;
use crate::log::{Log, no_table};
use crate::scan::partition_set::PartitionSet;
use crate::scan::predicate::Predicate;
use crate::write::Written;
use crate::write::source::{Source, Tally};
#[cfg(feature = "engine")]
use crate::{
    engine::file_scan::FileScan, engine::sort::sorted, format::schema::Field, format::sort_order,
    log::file_rows::FileRows,
};

struct Prepared {
    written: Written,
    /// The schema of the data.
    incoming: Schema,
    /// What the files were written for, and the same with the identity numbers that they used.
    definition: Arc<Definition>,
    outcome: Arc<Definition>,
}

impl Prepared {
    /// The definition to commit the files with, if they are as a write for `table` would make them.
    fn serving(&self, table: &Arc<Definition>) -> Option<Arc<Definition>> {
        let then = &self.definition;
        if (&table.schema, &table.stats_leaves) == (&then.schema, &then.stats_leaves)
            && table.is_same_as(then)
        {
            return Some(self.outcome.clone());
        }
        let is_plain = |one: &Definition| {
            one.mapping == Mapping::None && !one.has_rules() && one.clustering.is_none()
        };
        let holds_them = table.partition_fields == then.partition_fields
            && table.stores_partitions() == then.stores_partitions()
            && evolution::holds_files_of(&table.schema, &then.schema);
        (is_plain(table) && is_plain(then) && holds_them).then(|| table.clone())
    }

    /// The rows again, with only the columns that they came with.
    #[cfg(feature = "engine")]
    async fn read_back(&self, log: &Log) -> Result<Source> {
        let is_given = |field: &&Field| self.incoming.field(&field.name).is_some();
        let columns =
            self.definition.schema.fields.iter().filter(is_given).map(|field| field.name.as_str());
        let files = self.written.files.iter().cloned().map(FileRows::live).collect();
        let rows = FileScan::new(&log.storage, &self.definition, files, columns.collect())
            .in_order()
            .await?;
        Ok(Source::new(self.incoming.clone(), rows))
    }

    #[cfg(not(feature = "engine"))]
    async fn read_back(&self, _: &Log) -> Result<Source> {
        Err(Error::unsupported("writing the rows again needs the Cargo feature 'engine'"))
    }
}

pub(super) struct WriteStatement<'a> {
    log: &'a Log,
    input: Input,
    settings: Settings,
    prepared: Option<Prepared>,
    files_removed: u64,
    tally: Arc<Tally>,
}

impl<'a> WriteStatement<'a> {
    pub fn new(log: &'a Log, source: Source, settings: Settings) -> Self {
        Self {
            log,
            input: Input::new(source, log),
            settings,
            prepared: None,
            files_removed: 0,
            tally: Arc::default(),
        }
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
                bad_records: *self.tally.bad_records.lock(),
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
        let (log, earlier) = (self.log, &self.prepared);
        let prepared = match (self.input.take_for(snapshot).await?, earlier) {
            (Some(mut source), _) => {
                let thorough = source.thorough.take();
                self.tally = source.tally.clone();
                match (first_write(log, &self.settings, source, snapshot).await, thorough) {
                    (Err(_), Some(thorough))
                        if !self.tally.schema_holds.load(Ordering::Relaxed) =>
                    {
                        first_write(log, &self.settings, thorough.await?, snapshot).await?
                    }
                    (written, _) => written?,
                }
            }
            (None, earlier) => {
                let earlier = earlier.as_ref().expect("the source was read to prepare");
                let changed = |error: Error| match error.kind() {
                    ErrorKind::InvalidInput | ErrorKind::Unsupported => Error::conflict(format!(
                        "its schema changed during the write ({error}); nothing was committed"
                    )),
                    _ => error,
                };
                let definition =
                    define(log, &self.settings, snapshot, &earlier.incoming).map_err(changed)?;
                if let Some(definition) = earlier.serving(&definition) {
                    return Ok((
                        definition,
                        &self.prepared.as_ref().expect("it is the earlier one").written,
                    ));
                }
                let source = earlier.read_back(log).await.map_err(changed)?;
                write(log, &self.settings, source, definition, snapshot).await.map_err(changed)?
            }
        };
        if let Some(outdated) = self.prepared.take() {
            outdated.written.discard(&log.storage).await;
        }
        Ok((prepared.outcome.clone(), &self.prepared.insert(prepared).written))
    }
}

async fn first_write(
    log: &Log,
    settings: &Settings,
    source: Source,
    snapshot: Option<&Snapshot>,
) -> Result<Prepared> {
    let definition = define(log, settings, snapshot, &source.schema.clone()?)?;
    write(log, settings, source, definition, snapshot).await
}

async fn write(
    log: &Log,
    settings: &Settings,
    source: Source,
    definition: Arc<Definition>,
    snapshot: Option<&Snapshot>,
) -> Result<Prepared> {
    let replaces_rows = settings.mode == SaveMode::Overwrite && snapshot.is_some();
    definition.check_write(if replaces_rows { Change::RemoveRows } else { Change::Append })?;
    let incoming = source.schema.clone()?;
    #[cfg_attr(not(feature = "engine"), expect(unused_mut))]
    let mut rows =
        NewRows::new(source, &definition, snapshot.is_none() || settings.overwrite_schema)?;
    #[cfg(feature = "engine")]
    if let Some(Ok(condition)) = &settings.replace_where {
        rows.source =
            super::replace_where::within(log, rows.source, &definition, condition).await?;
    }
    #[cfg(feature = "engine")]
    if !settings.sort_by.is_empty() {
        rows.source =
            sorted(rows.source, &definition, &settings.sort_by, log.storage.options.memory_limit)
                .await?;
    }
    let (written, outcome) = rows.write(&log.storage, settings.files, settings.dry_run).await?;
    #[cfg(feature = "engine")]
    let written = {
        let (mut written, run) = (written, || log.storage.unique_id());
        sort_order::mark(&mut written.files, &settings.sort_by, &definition, run);
        written
    };
    Ok(Prepared { written, incoming, definition, outcome })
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
                _ if snapshot.is_none() && self.settings.needs_table => return Err(no_table()),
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
            staged.is_append = mode == SaveMode::Append;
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
