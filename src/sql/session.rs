//! Runs SQL statements.

use super::ddl::{CreateTable, SetProperties};
use super::dml::{Change, ChangeKind, Insert};
use super::output_names::{OutputNames, name_expressions};
use super::statement::{Command, Prefix, Statement};
use crate::engine::batches::Batches;
use crate::engine::catalog::Catalog;
use crate::engine::fragment::Sql;
use crate::engine::planner::{Planner, parse_query};
use crate::error::{Error, Result};
use crate::format::cast::Strings;
use crate::format::schema::Schema;
use crate::log::snapshot::Snapshot;
use crate::ops::change::scope::Names;
use crate::ops::change::statement::{self, ChangeReport, Commit};
use crate::ops::edit::Edit;
use crate::ops::merge::{Merge, Request};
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
            Command::SetProperties(set) => self.set_properties(set).await?.to_batch(),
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
        write = with_properties(write.partition_by(create.partition_by), create.properties);
        write = create.comment.into_iter().fold(write, Write::description);
        write
            .mode(if create.if_not_exists { SaveMode::Ignore } else { SaveMode::ErrorIfExists })
            .await
    }

    async fn set_properties(&self, set: SetProperties) -> Result<WriteReport> {
        let table = self.table(&set.path)?;
        table.snapshot().await?;
        with_properties(table.append(Vec::new()), set.properties)
            .operation("SET TBLPROPERTIES")
            .await
    }

    async fn insert(&self, insert: Insert, prefix: Prefix) -> Result<WriteReport> {
        let Insert { path, columns, overwrite, replace_where, query } = insert;
        let table = self.table(&path)?;
        let shape = move |batches, table: &Snapshot| by_position(batches, &columns, table.schema());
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

fn with_properties(write: Write, properties: Vec<(String, String)>) -> Write {
    properties.into_iter().fold(write, |write, (key, value)| write.property(key, value))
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
