//! INSERT, into a table or into files.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use futures::StreamExt;

use super::defaults;
use crate::engine::batches::Batches;
use crate::engine::catalog::Origin;
use crate::engine::fragment::Sql;
use crate::error::{Error, Result};
use crate::files::read::dataset::named_batch;
use crate::files::write::{FileWriter, options};
use crate::format::cast::Strings;
use crate::format::schema::{Field, Schema, same_name};
use crate::log::snapshot::Snapshot;
use crate::ops::write::SaveMode;
use crate::sql::parse::Prefix;
use crate::sql::parse::insert::Insert;
use crate::sql::session::Session;
use crate::sql::warehouse::Entry;
use crate::table::Table;
use crate::write::source::Source;

/// Columns, each with the one value that it has in every row.
type Constants = Vec<(String, Option<String>)>;

impl Session {
    pub(in crate::sql) async fn insert(
        &self,
        mut insert: Insert,
        prefix: Prefix,
    ) -> Result<RecordBatch> {
        let entry = self.names.require(&insert.table, &Origin::default()).await?.entry;
        if let Some(location) = self.names.location(&entry)? {
            return self.insert_into_table(self.table_at(&location)?, insert, prefix).await;
        }
        let Entry::Files { format, location, options, schema, mut partition_by } = entry.clone()
        else {
            return Err(Error::invalid(format!(
                "{} is a view, which has no rows of its own",
                insert.table
            )));
        };
        let mut schema = schema.as_deref().map(Schema::from_json).transpose()?;
        // New files must be like those that are there. The writer refuses any that cannot be read.
        if (schema.is_none() || partition_by.is_empty())
            && let Ok(stored) = self.names.files(&entry, &[]).await
        {
            partition_by = stored.partition_columns();
            schema = Some(stored.schema.clone());
        }
        if prefix.is_explained
            || insert.replace_where.is_some()
            || !insert.partition.is_empty()
            || (schema.is_none() && !insert.columns.is_empty())
        {
            return Err(Error::unsupported(
                "an INSERT into files takes only a query, with no EXPLAIN, PARTITION or REPLACE WHERE",
            ));
        }
        insert.query = Sql::fill("? ?", [&prefix.with, &insert.query]);
        let rows = match schema {
            Some(schema) => {
                let batches =
                    self.repeatable(insert.query, None, |batches, _| Ok(batches.into())).await?;
                let rows = shaped(
                    batches,
                    &schema,
                    (!insert.by_name).then_some(Some(&insert.columns)),
                    &Vec::new(),
                )?;
                Source { schema: Ok(schema), ..rows }
            }
            None => self.new_rows(&insert.query).await?,
        };
        let (format, is_dynamic) =
            (format.parse()?, self.names.state.lock().overwrites_dynamically && insert.overwrite);
        let mut writer = FileWriter::new(rows)
            .format(format)
            .mode(mode_of(insert.overwrite))
            .partition_by(partition_by)
            .storage(self.catalog.options.clone());
        let dynamic =
            is_dynamic.then(|| ("partitionOverwriteMode".to_owned(), "dynamic".to_owned()));
        // The others say only how to read, but text in another encoding would be ruined.
        let is_for_writing = |option: &(String, String)| {
            options::is_known(option, format)
                || ["encoding", "charset", "decimal", "skipRows"]
                    .iter()
                    .any(|key| same_name(key, &option.0))
        };
        for (key, value) in options.into_iter().chain(dynamic).filter(is_for_writing) {
            writer = writer.option(key, value);
        }
        Ok(writer.save(location).await?.to_batch())
    }

    async fn insert_into_table(
        &self,
        table: Table,
        insert: Insert,
        prefix: Prefix,
    ) -> Result<RecordBatch> {
        let Insert { columns, by_name, partition, overwrite, mut replace_where, mut query, .. } =
            insert;
        let constants: Constants = partition
            .iter()
            .filter_map(|part| Some((part.column.clone(), part.value.clone()?)))
            .collect();
        let mut columns = Some(columns);
        if query.has_default() || !partition.is_empty() {
            let snapshot = table.snapshot().await?;
            let is_partition =
                |name: &str| snapshot.partition_columns().iter().any(|own| same_name(own, name));
            if let Some(other) = partition.iter().find(|part| !is_partition(&part.column)) {
                return table.log().named(Err(Error::invalid(format!(
                    "'{}' is not a partition column",
                    other.column
                ))));
            }
            if query.has_default() && !by_name {
                let resolved = targets(&columns.unwrap_or_default(), snapshot.schema(), &constants)
                    .and_then(|all| defaults::resolve(query, all));
                let given;
                (query, given) = table.log().named(resolved)?;
                columns = (!given.is_empty())
                    .then(|| given.into_iter().map(|field| field.name).collect());
            }
        }
        let is_dynamic =
            overwrite && replace_where.is_none() && self.names.state.lock().overwrites_dynamically;
        if overwrite && !is_dynamic && !constants.is_empty() {
            let equals = |(column, value): &(String, Option<String>)| match value {
                Some(value) => Sql::fill("? = ?", [&Sql::name(column), &Sql::string(value)]),
                None => Sql::fill("? IS NULL", [&Sql::name(column)]),
            };
            replace_where = Some(Sql::all(constants.iter().map(equals).chain(replace_where)));
        }
        let shape = move |batches, table: &Snapshot| {
            shaped(batches, table.schema(), (!by_name).then_some(columns.as_ref()), &constants)
        };
        let rows = self.source(&table, Sql::fill("? ?", [&prefix.with, &query]), shape).await?;
        let write = table
            .write(rows)
            .mode(mode_of(overwrite))
            .dynamic_partition_overwrite(is_dynamic)
            .needing_table();
        let write = replace_where
            .into_iter()
            .fold(write, |write, condition| write.replacing(Ok(condition)));
        Ok(write.dry_run(prefix.is_explained).await?.to_batch())
    }
}

fn mode_of(overwrite: bool) -> SaveMode {
    if overwrite { SaveMode::Overwrite } else { SaveMode::Append }
}

/// The table's `columns`, or if that is empty all that are not constants.
fn targets(columns: &[String], table: &Schema, constants: &Constants) -> Result<Vec<Field>> {
    match columns {
        [] => Ok(table
            .fields
            .iter()
            .filter(|field| !constants.iter().any(|(name, _)| same_name(name, &field.name)))
            .cloned()
            .collect()),
        _ => table.require_all(columns)?.iter().map(|name| table.require(name).cloned()).collect(),
    }
}

/// Gives a query's columns the names of the table's that they are for: `listed` by position, or
/// without that by name. A list of `None` takes no column, and only counts the rows.
fn shaped(
    batches: Batches,
    table: &Schema,
    listed: Option<Option<&Vec<String>>>,
    constants: &Constants,
) -> Result<Source> {
    let own_names: Vec<_> =
        batches.schema().fields().iter().map(|field| field.name().clone()).collect();
    let given = Schema::new(
        listed
            .unwrap_or(Some(&own_names))
            .map(|names| targets(names, table, constants))
            .transpose()?
            .unwrap_or_default(),
    );
    if own_names.len() != given.fields.len().max(1) {
        return Err(Error::invalid(format!(
            "INSERT gives {} values for the {} columns {}",
            own_names.len(),
            given.fields.len(),
            given.names()
        )));
    }
    let (taken, mut schema) = (given.fields.len(), given);
    for (name, _) in constants {
        schema.fields.push(table.require(name)?.clone());
    }
    let (rows, names, constants) = (Source::from(batches), schema.clone(), constants.clone());
    let complete = move |batch: Result<RecordBatch>| {
        let batch = batch?;
        let constant = |(_, value): &(String, Option<String>)| {
            Arc::new(StringArray::from(vec![value.as_deref(); batch.num_rows()])) as _
        };
        let columns = batch.columns()[..taken]
            .iter()
            .cloned()
            .chain(constants.iter().map(constant))
            .collect();
        named_batch(names.fields.iter().map(|field| field.name.as_str()), columns, batch.num_rows())
    };
    // SQL spells many values as strings, so each is checked when it is converted, not by its type.
    Ok(Source {
        schema: Ok(schema),
        strings: Strings::Convert,
        batches: rows.batches.map(complete).boxed(),
        ..rows
    })
}
