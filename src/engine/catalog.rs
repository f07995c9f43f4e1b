//! What the names in a statement stand for.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::catalog::TableProvider;
use datafusion::datasource::ViewTable;
use datafusion::logical_expr::LogicalPlan;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::fragment::Sql;
use super::table_name::{DELTA, TableName};
use crate::error::{Error, Result};
use crate::format::schema::{DataType, Field, Schema};
use crate::log::Log;
use crate::storage::Storage;
use crate::storage::options::Options;

/// A table that a query can read.
#[derive(Clone)]
pub(crate) struct Relation {
    pub table: Arc<dyn TableProvider>,
    /// Those of its columns that users may name.
    pub columns: Schema,
}

impl Relation {
    pub fn of_plan(plan: LogicalPlan) -> Self {
        let field = |field: &FieldRef| {
            Field::new(
                field.name(),
                DataType::from_arrow(field.data_type()).unwrap_or(DataType::Void),
            )
        };
        Self {
            columns: Schema::new(plan.schema().fields().iter().map(field)),
            table: Arc::new(ViewTable::new(plan, None)),
        }
    }
}

/// Where the names of a query are looked up: by default, as its session stands now.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub database: Option<String>,
    /// What relative paths start from.
    pub directory: Option<PathBuf>,
    /// It is kept in the warehouse, so it cannot see temporary views.
    pub is_stored: bool,
    /// The views that it is part of, from the outermost.
    pub views: Vec<String>,
}

impl Origin {
    pub fn locate(&self, path: &str) -> String {
        match &self.directory {
            Some(directory) if !path.contains("://") => directory.join(path).display().to_string(),
            _ => path.to_owned(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct View {
    pub name: String,
    pub query: Sql,
    /// The query's columns when the view was made, each with the view's name for it.
    pub columns: Vec<(String, String)>,
    pub origin: Origin,
}

#[derive(Clone)]
pub(crate) enum Found {
    /// Its location.
    Table(String),
    View(View),
    Files(Relation),
    /// A DataFrame that has been given a name.
    Plan(Arc<LogicalPlan>),
}

/// The warehouse, views and files, which belong to higher layers.
pub(crate) trait Namespace: Send + Sync {
    fn find<'a>(
        &'a self,
        name: &'a TableName,
        options: &'a [(String, String)],
        origin: &'a Origin,
    ) -> BoxFuture<'a, Result<Found>>;

    fn database(&self) -> String;
}

/// Keeps each table's log, and so its caches. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Catalog {
    pub options: Options,
    pub namespace: Option<Arc<dyn Namespace>>,
    logs: Arc<Mutex<HashMap<String, Arc<Log>>>>,
}

impl Catalog {
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    pub async fn find(
        &self,
        name: &TableName,
        options: &[(String, String)],
        origin: &Origin,
    ) -> Result<Found> {
        let found = match (name, &self.namespace) {
            (TableName::Path { format, path }, _) if format == DELTA => {
                Found::Table(origin.locate(path))
            }
            (_, Some(namespace)) => namespace.find(name, options, origin).await?,
            (_, None) => {
                return Err(Error::not_found(format!(
                    "there is no table {name} outside a SQL session; name one by its path, as in delta.`data/orders`"
                )));
            }
        };
        match (&found, options) {
            (Found::Files(_), _) | (_, []) => Ok(found),
            _ => Err(Error::invalid(format!("{name} is not files, so it takes no options"))),
        }
    }

    pub fn log(&self, path: &str) -> Result<Arc<Log>> {
        let mut logs = self.logs.lock();
        if !logs.contains_key(path) {
            let storage = Storage::new(path, self.options.clone())?;
            logs.insert(path.to_owned(), Arc::new(Log::new(storage)));
        }
        Ok(logs[path].clone())
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.logs.lock().keys()).finish()
    }
}
