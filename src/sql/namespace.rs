//! A session's names: its temporary views, its current database, the warehouse, and files.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::file_table;
use super::warehouse::{DEFAULT_DATABASE, Entries, Entry, Warehouse};
use crate::engine::catalog::{Found, Namespace, Origin, View};
use crate::engine::dialect;
use crate::engine::fragment::Sql;
use crate::engine::table_name::{FORMATS, TableName};
use crate::error::{Error, Result};
use crate::files::read::FileReader;
use crate::files::read::dataset::Dataset;
use crate::format::schema::Schema;
use crate::storage::options::Options;

pub(super) struct Names {
    pub warehouse: Warehouse,
    pub state: Mutex<State>,
    options: Options,
}

#[derive(Clone)]
pub(super) struct State {
    pub database: String,
    pub temporary: Entries,
    pub overwrites_dynamically: bool,
    pub allows_short_retention: bool,
}

/// An entry, and where it is kept.
pub(super) struct Named {
    /// `database.name`, or for a temporary view just its name.
    pub key: String,
    pub entry: Entry,
}

impl Named {
    pub fn is_temporary(&self) -> bool {
        !self.key.contains('.')
    }
}

/// It becomes part of a folder's name, and a dot would make its key ambiguous.
pub(super) fn check_name(name: &str) -> Result<()> {
    match (1..=128).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "'{name}' cannot be a name in the warehouse, which has only letters, digits and underscores; a path is named as in delta.`data/orders`"
        ))),
    }
}

pub(super) fn check_database(entries: &Entries, database: &str) -> Result<()> {
    match entries.get(database) {
        Some(Entry::Database { .. }) => Ok(()),
        _ if FORMATS.contains(&database) => Err(Error::invalid(format!(
            "'{database}' stands before paths, so no database has that name"
        ))),
        _ => Err(Error::not_found(format!(
            "there is no database {database}; SHOW DATABASES lists them"
        ))),
    }
}

impl Names {
    pub fn new(warehouse: String, options: Options) -> Self {
        let state = State {
            database: DEFAULT_DATABASE.into(),
            temporary: BTreeMap::new(),
            overwrites_dynamically: false,
            allows_short_retention: false,
        };
        Self {
            warehouse: Warehouse::new(warehouse, options.clone()),
            state: Mutex::new(state),
            options,
        }
    }

    /// The database and the name that `table` has, or would have, in the warehouse.
    pub fn place(&self, table: &TableName) -> Result<(String, String)> {
        let TableName::Named { database, name } = table else {
            return Err(Error::unsupported(format!(
                "{table} is a path, and this needs a name in the warehouse"
            )));
        };
        check_name(name)?;
        Ok((database.clone().unwrap_or_else(|| self.database()), name.clone()))
    }

    /// Files by their path are an entry too.
    pub async fn lookup(&self, table: &TableName, origin: &Origin) -> Result<Option<Named>> {
        let (database, name) = match table {
            TableName::Named { database, name } => (database, name),
            TableName::Path { format, path } => {
                let (options, schema, partition_by) = Default::default();
                let entry = Entry::Files {
                    format: format.clone(),
                    location: origin.locate(path),
                    options,
                    schema,
                    partition_by,
                };
                return Ok(Some(Named { key: table.to_string(), entry }));
            }
        };
        let temporary = self
            .state
            .lock()
            .temporary
            .get(name)
            .cloned()
            .filter(|_| database.is_none() && !origin.is_stored);
        if let Some(entry) = temporary {
            return Ok(Some(Named { key: name.clone(), entry }));
        }
        let key = format!(
            "{}.{name}",
            database.clone().or(origin.database.clone()).unwrap_or_else(|| self.database())
        );
        Ok(self.warehouse.get(&key).await?.map(|entry| Named { key, entry }))
    }

    pub async fn require(&self, table: &TableName, origin: &Origin) -> Result<Named> {
        self.lookup(table, origin).await?.ok_or_else(|| {
            let is_temporary = self.state.lock().temporary.contains_key(table.last());
            let why = if origin.is_stored && is_temporary { "; a view that is kept cannot use a temporary one" } else { "" };
            Error::not_found(format!("there is no table or view {table} in the warehouse at {}{why}; SHOW TABLES lists them, and a path is named as in delta.`data/orders`", self.warehouse.location))
        })
    }

    /// `None` if it is not a Delta table.
    pub fn location(&self, entry: &Entry) -> Result<Option<String>> {
        Ok(match entry {
            Entry::Managed { folder } => Some(self.warehouse.locate(folder)?),
            Entry::External { location } => Some(location.clone()),
            Entry::Files { format, location, .. } if format == "delta" => Some(location.clone()),
            _ => None,
        })
    }

    /// `more_options` come after the entry's own.
    pub async fn files(
        &self,
        entry: &Entry,
        more_options: &[(String, String)],
    ) -> Result<Arc<Dataset>> {
        let Entry::Files { format, location, options, schema, .. } = entry else {
            unreachable!("it is files")
        };
        let mut reader =
            FileReader::new([location]).format(format.parse()?).storage(self.options.clone());
        reader = schema
            .as_deref()
            .map(Schema::from_json)
            .transpose()?
            .into_iter()
            .fold(reader, FileReader::schema);
        for (key, value) in options.iter().chain(more_options) {
            reader = if key.eq_ignore_ascii_case("schema") {
                reader.schema(Schema::from_ddl(value)?)
            } else {
                reader.option(key, value)
            };
        }
        reader.open().await?.certain().await
    }

    pub async fn open(&self, named: &Named, more_options: &[(String, String)]) -> Result<Found> {
        if let Some(location) = self.location(&named.entry)? {
            return Ok(Found::Table(location));
        }
        match &named.entry {
            files @ Entry::Files { .. } => {
                Ok(Found::Files(file_table::relation(self.files(files, more_options).await?)))
            }
            Entry::Plan(plan) => Ok(Found::Plan(plan.clone())),
            Entry::View { query, columns, database, directory, .. } => {
                let origin = Origin {
                    database: Some(database.clone()),
                    directory: Some(directory.into()),
                    is_stored: !named.is_temporary(),
                    views: Vec::new(),
                };
                Ok(Found::View(View {
                    name: named.key.clone(),
                    query: Sql::of_tokens(&dialect::tokenize(query)?),
                    columns: columns.clone(),
                    origin,
                }))
            }
            _ => Err(Error::corrupt(format!(
                "the warehouse has a database in place of {}",
                named.key
            ))),
        }
    }
}

impl Namespace for Names {
    fn find<'a>(
        &'a self,
        name: &'a TableName,
        options: &'a [(String, String)],
        origin: &'a Origin,
    ) -> BoxFuture<'a, Result<Found>> {
        Box::pin(async move { self.open(&self.require(name, origin).await?, options).await })
    }

    fn database(&self) -> String {
        self.state.lock().database.clone()
    }
}
