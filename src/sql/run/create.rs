//! CREATE and REPLACE TABLE: at a path, managed by the warehouse, or external to it.

use arrow::array::RecordBatch;

use super::no_result;
use crate::engine::table_name::TableName;
use crate::error::{Error, ErrorKind, Result};
use crate::files::format::FileFormat;
use crate::files::write::FileWriter;
use crate::format::schema::{Schema, overlap};
use crate::log::snapshot::Snapshot;
use crate::ops::write::{SaveMode, Write, WriteReport};
use crate::scan::predicate::Column;
use crate::sql::namespace::{Named, check_database};
use crate::sql::parse::ddl::{CreateTable, Existing};
use crate::sql::session::Session;
use crate::sql::warehouse::{Entries, Entry};
use crate::storage::Storage;

pub(super) fn taken(key: &str) -> Error {
    Error::new(ErrorKind::AlreadyExists, format!("{key} already exists in the warehouse"))
}

fn unchanged(snapshot: &Snapshot) -> RecordBatch {
    WriteReport { version: snapshot.version(), ..WriteReport::default() }.to_batch()
}

impl CreateTable {
    fn is_delta(&self) -> bool {
        self.format.is_none_or(|format| format == FileFormat::Delta)
    }

    /// The entry of a table or a temporary view that is only files.
    pub(super) fn files_entry(&self, location: String) -> Entry {
        let schema =
            (!self.columns.is_empty()).then(|| Schema::new(self.columns.clone()).to_json());
        Entry::Files {
            format: self.format.unwrap_or(FileFormat::Delta).to_string(),
            location,
            options: self.options.clone(),
            schema,
            partition_by: self.partition_by.clone(),
        }
    }

    /// A table that is taken over must be as the statement says, where that says anything.
    fn check_describes(&self, table: &Snapshot) -> Result<()> {
        let (stored, columns) = (table.schema(), &self.columns);
        let is_stored = |field: &crate::Field| {
            stored.field(&field.name).is_some_and(|own| {
                own.data_type.to_string().eq_ignore_ascii_case(&field.data_type.to_string())
            })
        };
        let partitions = table.partition_columns();
        let difference = if !(columns.is_empty()
            || (columns.len() == stored.fields.len() && columns.iter().all(is_stored)))
        {
            format!("the columns ({stored})")
        } else if !(self.partition_by.is_empty()
            || (self.partition_by.len() == partitions.len()
                && overlap(&self.partition_by, &partitions)))
        {
            format!("the partition columns ({})", partitions.join(", "))
        } else if let Some((key, _)) =
            self.properties.iter().find(|(key, value)| table.properties().get(key) != Some(value))
        {
            format!("another value for '{key}'")
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!(
            "the table at that LOCATION has {difference}; leave those out to take it as it is"
        )))
    }
}

impl Session {
    pub(in crate::sql) async fn create(&self, mut create: CreateTable) -> Result<RecordBatch> {
        if let TableName::Path { format, path } = create.table.clone() {
            create.format = Some(format.parse()?);
            return self.create_at(&path, &create).await;
        }
        let (database, name) = self.names.place(&create.table)?;
        let key = format!("{database}.{name}");
        loop {
            let entries = self.names.warehouse.entries().await?;
            check_database(&entries, &database)?;
            let old = entries.get(&key);
            let location =
                create.location.as_deref().map(|location| self.absolute(location)).transpose()?;
            let old_location = old.map(|old| self.names.location(old)).transpose()?.flatten();
            let (entry, report) = match (old, create.existing, location) {
                (None, Existing::MustReplace, _) => {
                    return Err(Error::not_found(format!("there is no table {key} to replace")));
                }
                (Some(_), Existing::Fail, _)
                | (Some(Entry::View { .. }), Existing::Replace | Existing::MustReplace, _) => {
                    return Err(taken(&key));
                }
                (Some(_), Existing::Keep, _) => {
                    return match old_location {
                        Some(location) => {
                            Ok(unchanged(&self.table_at(&location)?.snapshot().await?))
                        }
                        None => Ok(no_result()),
                    };
                }
                (Some(_), _, location) if old_location.is_some() => {
                    if !create.is_delta() || (location.is_some() && location != old_location) {
                        return Err(Error::invalid(format!(
                            "{key} can only be replaced where it is, as a Delta table; DROP it first"
                        )));
                    }
                    // Not to be created again in its folder if it has just been dropped.
                    let in_place =
                        CreateTable { existing: Existing::MustReplace, ..create.clone() };
                    let replaced =
                        self.create_at(&old_location.unwrap_or_default(), &in_place).await;
                    if replaced.is_err() && self.names.warehouse.get(&key).await?.as_ref() != old {
                        continue;
                    }
                    return replaced;
                }
                (.., Some(location)) => {
                    self.check_not_managed(&location, &entries)?;
                    self.external(location, &create).await?
                }
                (.., None) if create.is_delta() => {
                    let folder = self.names.warehouse.new_folder(&database, &name);
                    let new = CreateTable { existing: Existing::Fail, ..create.clone() };
                    let created =
                        self.create_at(&self.names.warehouse.locate(&folder)?, &new).await;
                    if created.is_err() {
                        let _ = self.names.warehouse.delete_folder(&folder).await;
                    }
                    (Entry::Managed { folder }, created?)
                }
                (.., None) => {
                    return Err(Error::unsupported(
                        "a managed table is a Delta table; other formats need a LOCATION",
                    ));
                }
            };
            // The name appears last, so that nobody finds a table that is half made.
            let register = |entries: &mut Entries| {
                check_database(entries, &database)?;
                Ok((entries.get(&key) == old)
                    .then(|| entries.insert(key.clone(), entry.clone()))
                    .is_some())
            };
            let registered = self.names.warehouse.edit(register).await;
            let is_nameless = registered.as_ref().map_or_else(
                |error| error.kind() != ErrorKind::UnknownOutcome,
                |is_registered| !is_registered,
            );
            if let (true, Entry::Managed { folder }) = (is_nameless, &entry) {
                let _ = self.names.warehouse.delete_folder(folder).await;
            }
            if registered? {
                return Ok(report);
            }
        }
    }

    /// DROP would delete what lies in a managed table's folder.
    fn check_not_managed(&self, location: &str, entries: &Entries) -> Result<()> {
        let real = |location: &str| {
            Storage::new(location, self.catalog.options.clone()).map(|storage| storage.identity())
        };
        let own = real(location)?;
        for (key, entry) in entries {
            let Entry::Managed { folder } = entry else { continue };
            // A folder's name is unique, and a path that does not exist yet has no real one.
            if [location, &own].iter().any(|path| {
                path.split(['/', '\\']).any(|part| folder.rsplit('/').next() == Some(part))
            }) {
                return Err(Error::invalid(format!(
                    "that LOCATION is in the folder of the managed table {key}, and would be deleted with it"
                )));
            }
        }
        Ok(())
    }

    async fn external(
        &self,
        location: String,
        create: &CreateTable,
    ) -> Result<(Entry, RecordBatch)> {
        // What is at the location is not the name's to keep, and only REPLACE may replace it.
        let existing = if matches!(create.existing, Existing::Fail | Existing::Keep) {
            Existing::Fail
        } else {
            Existing::Replace
        };
        let new = CreateTable { existing, ..create.clone() };
        if !create.is_delta() {
            let entry = create.files_entry(location.clone());
            if let Some(query) = &create.query {
                let schema = Some(self.new_rows(query).await?.schema?.relaxed().to_json());
                let report = self.create_at(&location, &new).await?;
                let Entry::Files { format, partition_by, mut options, .. } = entry else {
                    unreachable!("it is files")
                };
                options.retain(|option| {
                    crate::files::read::is_known_option(
                        option,
                        create.format.unwrap_or(FileFormat::Delta),
                    )
                });
                return Ok((
                    Entry::Files { format, location, options, schema, partition_by },
                    report,
                ));
            }
            let checked = self
                .names
                .open(&Named { key: create.table.to_string(), entry: entry.clone() }, &[])
                .await;
            // With its columns given, it can wait for its first files.
            return match checked {
                Err(error) if error.kind() != ErrorKind::NotFound || create.columns.is_empty() => {
                    Err(error)
                }
                _ => Ok((entry, no_result())),
            };
        }
        let table = self.table_at(&location)?;
        let takes_over = create.query.is_none()
            && create.clone.is_none()
            && (create.columns.is_empty()
                || (existing == Existing::Fail && table.exists().await?));
        let report = match takes_over {
            true => table.snapshot().await.and_then(|snapshot| {
                create.check_describes(&snapshot).map(|()| unchanged(&snapshot))
            })?,
            false => self.create_at(&location, &new).await?,
        };
        Ok((Entry::External { location }, report))
    }

    async fn create_at(&self, location: &str, create: &CreateTable) -> Result<RecordBatch> {
        let mode = match create.existing {
            Existing::Fail => SaveMode::ErrorIfExists,
            Existing::Keep => SaveMode::Ignore,
            Existing::Replace | Existing::MustReplace => SaveMode::Overwrite,
        };
        if let Some(of) = create.clone.as_ref().filter(|_| create.is_delta()) {
            return self.clone_at(location, create, of, mode).await;
        }
        let CreateTable {
            query,
            partition_by,
            buckets,
            sort_by,
            options,
            properties,
            cluster_by,
            comment,
            ..
        } = create.clone();
        if let Some(format) = create.format.filter(|_| !create.is_delta()) {
            let (Some(query), [], None, None) = (query, &properties[..], cluster_by, comment)
            else {
                return Err(Error::invalid(format!(
                    "{format} files are made by AS SELECT, and have no properties, clustering or comment"
                )));
            };
            let mut writer = FileWriter::new(self.new_rows(&query).await?)
                .format(format)
                .mode(mode)
                .partition_by(partition_by)
                .sort_by(sort_by);
            writer = buckets
                .into_iter()
                .fold(writer, |writer, (count, columns)| writer.bucket_by(count, columns));
            writer =
                options.into_iter().fold(writer, |writer, (key, value)| writer.option(key, value));
            return Ok(writer
                .storage(self.catalog.options.clone())
                .save(location)
                .await?
                .to_batch());
        }
        let table = self.table_at(location)?;
        let mut write = match &query {
            None => table.define(Ok(Schema::new(create.columns.clone()))),
            Some(query) => table.write(self.new_rows(query).await?),
        };
        write = write.mode(mode).partition_by(partition_by).sort_by(sort_by).operation(
            match (create.existing, query.is_some()) {
                (Existing::Fail | Existing::Keep, false) => "CREATE TABLE",
                (Existing::Fail | Existing::Keep, true) => "CREATE TABLE AS SELECT",
                (_, false) => "CREATE OR REPLACE TABLE",
                (_, true) => "CREATE OR REPLACE TABLE AS SELECT",
            },
        );
        write = if mode == SaveMode::Overwrite { write.starting_over() } else { write };
        write =
            if create.existing == Existing::MustReplace { write.needing_table() } else { write };
        write =
            properties.into_iter().fold(write, |write, (key, value)| write.property(key, value));
        write = buckets
            .into_iter()
            .fold(write, |write, (count, columns)| write.bucket_by(count, columns));
        write = cluster_by.into_iter().fold(write, |write, paths| {
            write.cluster_by(paths.into_iter().map(|path| Column { path }))
        });
        write = comment.into_iter().fold(write, Write::description);
        Ok(options
            .iter()
            .try_fold(write, |write, (key, value)| write.option(key, value))?
            .await?
            .to_batch())
    }
}
