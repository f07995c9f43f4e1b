//! Runs SQL statements.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use futures::TryStreamExt;

use super::namespace::Names;
use super::parameters::Parameters;
use super::parse::Command;
use super::statement::Statement;
use crate::engine::batches::Batches;
use crate::engine::catalog::{Catalog, Origin};
use crate::engine::dialect;
use crate::engine::table_name::TableName;
use crate::error::{Error, Result};
use crate::ops::alter::Alter;
use crate::storage::options::Options;
use crate::table::Table;

/// Runs SQL on tables, views and files. It keeps each table's handle, and so its caches. Clones
/// share those, the temporary views and the current database.
///
/// ```
/// # #[tokio::main] async fn main() -> lakebed::Result<()> {
/// # let directory = tempfile::tempdir()?;
/// let session = lakebed::Session::default().warehouse(directory.path());
/// let script = "
///     CREATE TABLE orders PARTITIONED BY (day) AS SELECT * FROM csv.`examples/orders.csv`;
///     DELETE FROM orders WHERE id > 1;
///     SELECT city FROM orders";
/// let batches = session.sql(script).await?.collect().await?;
/// assert_eq!(batches[0].num_rows(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Session {
    pub(super) catalog: Catalog,
    pub(super) names: Arc<Names>,
}

impl Session {
    /// A session that opens its tables with `options`. Its warehouse is the one that
    /// `LAKEBED_WAREHOUSE` names, or else `./warehouse`.
    pub fn new(options: Options) -> Self {
        let named = std::env::var("LAKEBED_WAREHOUSE").ok().filter(|location| !location.is_empty());
        Self::at(named.unwrap_or("warehouse".into()), options)
    }

    /// A new session with its warehouse at this path or URL. That is created when it is first
    /// written to.
    pub fn warehouse(self, location: impl AsRef<Path>) -> Self {
        Self::at(location.as_ref().to_string_lossy().into_owned(), self.catalog.options)
    }

    fn at(warehouse: String, options: Options) -> Self {
        let (names, mut catalog) =
            (Arc::new(Names::new(warehouse, options.clone())), Catalog::new(options));
        catalog.namespace = Some(names.clone());
        Self { catalog, names }
    }

    /// Runs a script, and gives the result of its last statement. Each statement commits alone, and
    /// the first error stops the script.
    pub async fn sql(&self, script: &str) -> Result<Batches> {
        self.sql_with(script, &Parameters::new()).await
    }

    /// The same for a script with `?` or `:name` in place of values.
    pub async fn sql_with(&self, script: &str, parameters: &Parameters) -> Result<Batches> {
        let last = self.run_up_to_last(script, parameters).await?;
        self.execute(&last).await.map_err(|error| last.locate(error))
    }

    pub(crate) async fn run_up_to_last(
        &self,
        script: &str,
        parameters: &Parameters,
    ) -> Result<Statement> {
        let mut earlier = Statement::parse_script_with(script, parameters)?;
        let last =
            earlier.pop().ok_or_else(|| Error::invalid("there is no SQL statement to run"))?;
        for statement in &earlier {
            let run =
                async { self.execute(statement).await?.try_for_each(|_| async { Ok(()) }).await };
            run.await.map_err(|error| statement.locate(error))?;
        }
        Ok(last)
    }

    /// Runs one statement. One that commits to a table gives a row with the version and its counts,
    /// and one that only edits names gives no columns.
    pub async fn execute(&self, statement: &Statement) -> Result<Batches> {
        let report = match Command::parse(&statement.tokens)? {
            Command::Query(query) => {
                return Ok(self
                    .repeatable(query, None, |batches, _| Ok(batches.into()))
                    .await?
                    .without_views());
            }
            Command::Explain(query) => self.explain(&query).await?,
            Command::Create(create) => Box::pin(self.create(create)).await?,
            Command::Alter(alter) => {
                Alter::new(self.table(&alter.table).await?.log().clone(), alter.alterations)
                    .await?
                    .to_batch()
            }
            Command::Insert(insert, prefix) => Box::pin(self.insert(insert, prefix)).await?,
            Command::Change(change, prefix) => {
                Box::pin(self.change(change, prefix)).await?.to_batch()
            }
            Command::Admin(table, admin) => Box::pin(self.administer(&table, admin)).await?,
            Command::Edit(edit) => {
                Box::pin(self.edit(edit)).await.map(|()| super::run::no_result())?
            }
            Command::Show(show) => Box::pin(self.show(show)).await?,
        };
        Ok(report.into())
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub(crate) fn overwrites_dynamically(&self) -> bool {
        self.names.state.lock().overwrites_dynamically
    }

    /// A copy whose temporary views are its own from here on.
    pub(super) fn detached(&self) -> Self {
        let names = Arc::new(Names::new(
            self.names.warehouse.location.clone(),
            self.catalog.options.clone(),
        ));
        *names.state.lock() = self.names.state.lock().clone();
        let mut catalog = self.catalog.clone();
        catalog.namespace = Some(names.clone());
        Self { catalog, names }
    }

    /// The session's own handle on a location, which shares its caches with the session's queries.
    pub fn table_at(&self, location: &str) -> Result<Table> {
        self.catalog.log(location).map(Table::of_log)
    }

    /// The path or URL of the Delta table that has this name in SQL.
    pub async fn location_of(&self, name: &str) -> Result<String> {
        let name = dialect::parse(&dialect::tokenize(name)?, TableName::parse)?;
        Ok(self.table(&name).await?.log().storage.name.clone())
    }

    /// The Delta table of that name.
    pub(super) async fn table(&self, name: &TableName) -> Result<Table> {
        let named = self.names.require(name, &Origin::default()).await?;
        let location = self.names.location(&named.entry)?;
        self.table_at(&location.ok_or_else(|| {
            Error::invalid(format!("{name} is a view or files, and this needs a Delta table"))
        })?)
    }
}

impl Default for Session {
    fn default() -> Self {
        Self::new(Options::default())
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("tables", &self.catalog).finish_non_exhaustive()
    }
}
