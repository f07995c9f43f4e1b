//! Runs SQL statements.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::ddl::CreateTable;
use super::query::{self, Answer};
use super::statement::{Command, Insert, Statement};
use crate::engine::batches::Batches;
use crate::error::{Error, Result};
use crate::format::cast::Strings;
use crate::format::schema::Schema;
use crate::log::snapshot::Snapshot;
use crate::ops::write::{SaveMode, Write, WriteReport};

use crate::storage::options::Options;
use crate::table::Table;
use crate::write::source::Source;

/// Runs SQL on tables that it names by path. It keeps each table's handle, and so its caches.
///
/// ```
/// # #[tokio::main] async fn main() -> lakebed::Result<()> {
/// # let directory = tempfile::tempdir()?;
/// # let orders = format!("delta.`{}`", directory.path().display());
/// let session = lakebed::Session::default();
/// let script = format!(
///     "CREATE TABLE {orders} (id BIGINT, day DATE) PARTITIONED BY (day);
///      INSERT INTO {orders} VALUES (1, '2027-01-02'), (2, '2027-01-03');
///      SELECT id FROM {orders} WHERE day > '2027-01-02'"
/// );
/// let batches = session.sql(&script).await?.collect().await?;
/// assert_eq!(batches[0].num_rows(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Session {
    pub(super) options: Options,
    tables: Arc<Mutex<HashMap<String, Table>>>,
}

impl Session {
    /// A session that opens its tables with `options`.
    pub fn new(options: Options) -> Self {
        Self { options, tables: Arc::default() }
    }

    /// Runs a script, and gives the result of its last statement. Each statement commits alone.
    pub async fn sql(&self, script: &str) -> Result<Batches> {
        let mut result = Err(Error::invalid("there is no SQL statement to run"));
        for statement in Statement::parse_script(script)? {
            result = Ok(self.execute(&statement).await?);
        }
        result
    }

    /// Runs one statement. One that commits gives a row with the version and its counts.
    pub async fn execute(&self, statement: &Statement) -> Result<Batches> {
        match Command::parse(&statement.tokens)? {
            Command::Query(_) => Ok(self
                .repeatable(statement, None, |batches, _| Ok(batches.into()))
                .await?
                .without_views()),
            Command::Create(create) => Ok(self.create(create, statement).await?.to_batch().into()),
            Command::Insert(insert) => Ok(self.insert(insert, statement).await?.to_batch().into()),
        }
    }

    pub(super) fn table(&self, path: &str) -> Result<Table> {
        let mut tables = self.tables.lock();
        if !tables.contains_key(path) {
            tables.insert(path.to_owned(), Table::at(path, self.options.clone())?);
        }
        Ok(tables[path].clone())
    }

    async fn create(&self, create: CreateTable, statement: &Statement) -> Result<WriteReport> {
        let table = self.table(&create.path)?;
        let mut write = match create.query {
            None => table.define(Ok(Schema::new(create.columns))),
            Some(_) => {
                let rows = Source::from(query::run(self, statement, None).await?.batches);
                // That a column happens to hold no NULL is no reason to forbid them in the table.
                table
                    .write(Source { schema: rows.schema.map(|schema| schema.relaxed()), ..rows })
                    .operation("CREATE TABLE AS SELECT")
            }
        };
        write = write.partition_by(create.partition_by);
        write = create
            .properties
            .into_iter()
            .fold(write, |write, (key, value)| write.property(key, value));
        write = create.comment.into_iter().fold(write, Write::description);
        write
            .mode(if create.if_not_exists { SaveMode::Ignore } else { SaveMode::ErrorIfExists })
            .await
    }

    /// Runs the statement's query, and has `shape` make a source of it if it must run again.
    async fn repeatable(
        &self,
        statement: &Statement,
        pinned: Option<&Snapshot>,
        shape: impl Fn(Batches, &Snapshot) -> Result<Source> + Clone + Send + Sync + 'static,
    ) -> Result<Batches> {
        let Answer { batches, latest } = query::run(self, statement, pinned).await?;
        let (session, statement) = (self.clone(), statement.clone());
        Ok(batches.repeatable(latest, move |snapshot| {
            let (session, statement, shape) = (session.clone(), statement.clone(), shape.clone());
            async move {
                shape(query::run(&session, &statement, Some(&snapshot)).await?.batches, &snapshot)
            }
        }))
    }

    async fn insert(&self, insert: Insert, statement: &Statement) -> Result<WriteReport> {
        let table = self.table(&insert.path)?;
        let snapshot = table.snapshot().await?;
        let shape = move |batches, snapshot: &Snapshot| {
            by_position(batches, &insert.columns, snapshot.schema())
        };
        let batches = self.repeatable(statement, Some(&snapshot), shape.clone()).await?;
        let rows = table.log().named(shape(batches, &snapshot))?;
        table
            .write(rows)
            .mode(if insert.overwrite { SaveMode::Overwrite } else { SaveMode::Append })
            .await
    }
}

/// Names a query's columns after `columns`, or if that is empty after all of the table's.
fn by_position(batches: Batches, columns: &[String], table: &Schema) -> Result<Source> {
    let all = || Ok(table.fields.iter().map(|field| field.name.clone()).collect());
    let names: Vec<String> = if columns.is_empty() { all() } else { table.require_all(columns) }?;
    let given = batches.schema().fields().len();
    if given != names.len() {
        return Err(Error::invalid(format!(
            "INSERT gives {given} values for the {} columns {}",
            names.len(),
            names.join(", ")
        )));
    }
    let rows = Source::from(batches.renamed(|position, _| names[position].clone()));
    // SQL spells many values as strings, so each is checked when it is converted, not by its type.
    Ok(Source {
        schema: Ok(Schema::new(names.iter().filter_map(|name| table.field(name).cloned()))),
        strings: Strings::Convert,
        ..rows
    })
}
