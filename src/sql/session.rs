//! Runs SQL statements.

use futures::StreamExt;

use super::ddl::CreateTable;
use super::defaults;
use super::dml::{Change, ChangeKind, Insert};
use super::output_names::{OutputNames, name_expressions};
use super::statement::{Command, Prefix, Statement};
use crate::engine::batches::Batches;
use crate::engine::catalog::Catalog;
use crate::engine::fragment::Sql;
use crate::engine::planner::{Planner, parse_query};
use crate::error::{Error, Result};
use crate::format::cast::Strings;
use crate::format::schema::{Field, Schema};
use crate::log::snapshot::Snapshot;
use crate::ops::alter::Alter;
use crate::ops::change::scope::Names;
use crate::ops::change::statement::{self, ChangeReport, Commit};
use crate::ops::edit::Edit;
use crate::ops::merge::{Merge, Request};
use crate::ops::write::{SaveMode, Write, WriteReport};
use crate::scan::predicate::Column;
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
    catalog: Catalog,
}

impl Session {
    /// A session that opens its tables with `options`.
    pub fn new(options: Options) -> Self {
        Self { catalog: Catalog::new(options) }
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
        let report = match Command::parse(&statement.tokens)? {
            Command::Query(query) => {
                let rows = self.repeatable(query, None, |batches, _| Ok(batches.into())).await?;
                return Ok(rows.without_views());
            }
            Command::Create(create) => self.create(create).await?.to_batch(),
            Command::Alter(alter) => {
                Alter::new(self.catalog.log(&alter.path)?, alter.alterations).await?.to_batch()
            }
            Command::Insert(insert, prefix) => self.insert(insert, prefix).await?.to_batch(),
            Command::Change(change, prefix) => self.change(change, prefix).await?.to_batch(),
        };
        Ok(report.into())
    }

    fn table(&self, path: &str) -> Result<Table> {
        self.catalog.log(path).map(Table::of_log)
    }

    /// The rows of `query`, and what it read as the latest version of each table. `pinned` stands
    /// in for the latest version of its own.
    async fn query(
        &self,
        query: &Sql,
        pinned: Option<&Snapshot>,
    ) -> Result<(Batches, Vec<Snapshot>)> {
        let mut names = OutputNames::of(&mut parse_query(&query.tokens())?);
        let mut planner = Planner::new(&self.catalog, pinned)?;
        let plan = planner.plan(query, &[], name_expressions).await?;
        let batches = Batches::execute(&planner.state, &plan).await?;
        Ok((batches.renamed(|_, name| names.next(name)), planner.latest))
    }

    /// Runs `query`, and has `shape` make a source of it if it must run again.
    async fn repeatable(
        &self,
        query: Sql,
        pinned: Option<&Snapshot>,
        shape: impl Fn(Batches, &Snapshot) -> Result<Source> + Clone + Send + Sync + 'static,
    ) -> Result<Batches> {
        let ((batches, latest), session) = (self.query(&query, pinned).await?, self.clone());
        Ok(batches.repeatable(latest, move |snapshot| {
            let (session, query, shape) = (session.clone(), query.clone(), shape.clone());
            async move { shape(session.query(&query, Some(&snapshot)).await?.0, &snapshot) }
        }))
    }

    /// The rows of `query` in the shape that a statement needs for `table`.
    async fn source(
        &self,
        table: &Table,
        query: Sql,
        shape: impl Fn(Batches, &Snapshot) -> Result<Source> + Clone + Send + Sync + 'static,
    ) -> Result<Source> {
        let snapshot = table.snapshot().await?;
        let batches = self.repeatable(query, Some(&snapshot), shape.clone()).await?;
        table.log().named(shape(batches, &snapshot))
    }

    async fn create(&self, create: CreateTable) -> Result<WriteReport> {
        let table = self.table(&create.path)?;
        let mut write = match &create.query {
            None => table.define(Ok(Schema::new(create.columns))),
            Some(query) => {
                let rows = Source::from(self.query(query, None).await?.0);
                // That a column happens to hold no NULL is no reason to forbid them in the table.
                table
                    .write(Source { schema: rows.schema.map(|schema| schema.relaxed()), ..rows })
                    .operation("CREATE TABLE AS SELECT")
            }
        };
        write = create
            .properties
            .into_iter()
            .fold(write.partition_by(create.partition_by), |write, (key, value)| {
                write.property(key, value)
            });
        write = create.cluster_by.into_iter().fold(write, |write, paths| {
            write.cluster_by(paths.into_iter().map(|path| Column { path }))
        });
        write = create.comment.into_iter().fold(write, Write::description);
        write
            .mode(if create.if_not_exists { SaveMode::Ignore } else { SaveMode::ErrorIfExists })
            .await
    }

    async fn insert(&self, insert: Insert, prefix: Prefix) -> Result<WriteReport> {
        let Insert { path, columns, overwrite, replace_where, query } = insert;
        let table = self.table(&path)?;
        let (query, columns) = match query.has_default() {
            false => (query, Some(columns)),
            true => {
                let snapshot = table.snapshot().await?;
                let resolved = targets(&columns, snapshot.schema())
                    .and_then(|all| defaults::resolve(query, all));
                let (query, given) = table.log().named(resolved)?;
                (
                    query,
                    (!given.is_empty())
                        .then(|| given.into_iter().map(|field| field.name).collect()),
                )
            }
        };
        let shape = move |batches, table: &Snapshot| {
            let columns =
                columns.as_ref().map(|names| targets(names, table.schema())).transpose()?;
            by_position(batches, columns.unwrap_or_default())
        };
        let rows = self.source(&table, Sql::fill("? ?", [&prefix.with, &query]), shape).await?;
        let write =
            table.write(rows).mode(if overwrite { SaveMode::Overwrite } else { SaveMode::Append });
        let write = replace_where
            .into_iter()
            .fold(write, |write, condition| write.replacing(Ok(condition)));
        write.dry_run(prefix.is_explained).await
    }

    async fn change(&self, change: Change, prefix: Prefix) -> Result<ChangeReport> {
        let (table, Prefix { is_explained, with }) = (self.table(&change.path)?, prefix);
        let log = table.log();
        let names =
            Names { target: change.alias, with, catalog: self.catalog.clone(), ..Names::new(log) };
        let mut edit = match change.kind {
            ChangeKind::Truncate => Edit::truncate(names),
            ChangeKind::Delete(condition) => Edit::delete(names, condition),
            ChangeKind::Update(assignments, condition) => {
                Edit::update(names, condition, assignments)
            }
            ChangeKind::Merge(merge) => {
                let query = Sql::fill("? SELECT * FROM ?", [&names.with, &merge.source]);
                let shape = |batches, _: &_| {
                    Ok(Source { strings: Strings::Convert, ..Source::from(batches) })
                };
                let source = self.source(&table, query, shape).await?;
                let mut request = Request::new(Names { source: merge.source_alias, ..names });
                (request.condition, request.clauses) = (Some(merge.on), merge.clauses);
                let merge =
                    Merge::new(log.clone(), source, request).merge_schema(merge.evolves_schema);
                return merge.dry_run(is_explained).await;
            }
        };
        statement::run(log, &mut edit, Commit { app: None, dry_run: is_explained }).await
    }
}

/// The table's `columns`, or if that is empty all of them.
fn targets(columns: &[String], table: &Schema) -> Result<Vec<Field>> {
    match columns {
        [] => Ok(table.fields.clone()),
        _ => table.require_all(columns)?.iter().map(|name| table.require(name).cloned()).collect(),
    }
}

/// Names a query's columns after `columns`. With none of those, it only counts the rows.
fn by_position(batches: Batches, columns: Vec<Field>) -> Result<Source> {
    let (given, schema) = (batches.schema().fields().len(), Schema::new(columns));
    if given != schema.fields.len().max(1) {
        return Err(Error::invalid(format!(
            "INSERT gives {given} values for the {} columns {}",
            schema.fields.len(),
            schema.names()
        )));
    }
    let rows = match schema.fields.is_empty() {
        true => {
            let rows = Source::from(batches);
            Source { batches: rows.batches.map(|batch| Ok(batch?.project(&[])?)).boxed(), ..rows }
        }
        false => Source::from(batches.renamed(|position, _| schema.fields[position].name.clone())),
    };
    // SQL spells many values as strings, so each is checked when it is converted, not by its type.
    Ok(Source { schema: Ok(schema), strings: Strings::Convert, ..rows })
}
