//! The statements that edit names: databases, views, DROP, RENAME and USE.

use super::create::taken;
use crate::engine::catalog::{Namespace, Origin};
use crate::engine::planner::Planner;
use crate::engine::table_name::{CATALOG, FORMATS, TableName};
use crate::error::{Error, Result};
use crate::format::schema::{DataType, Field, Schema};
use crate::sql::namespace::{Named, check_database, check_name};
use crate::sql::parse::catalog::Edit;
use crate::sql::parse::ddl::{CreateTable, Existing};
use crate::sql::session::Session;
use crate::sql::warehouse::{DEFAULT_DATABASE, Entries, Entry};

impl Session {
    pub(in crate::sql) async fn edit(&self, edit: Edit) -> Result<()> {
        let warehouse = &self.names.warehouse;
        match edit {
            Edit::CreateDatabase { name, existing, comment } => {
                check_name(&name)?;
                if FORMATS.contains(&name.as_str()) || name == CATALOG {
                    return Err(Error::invalid(format!(
                        "'{name}' has a meaning of its own before a name; choose another"
                    )));
                }
                warehouse
                    .edit(|entries| {
                        put(entries, &name, Entry::Database { comment: comment.clone() }, existing)
                    })
                    .await
            }
            Edit::DropDatabase { name, if_exists, cascade } => {
                self.delete_data(
                    warehouse
                        .edit(|entries| drop_database(entries, &name, if_exists, cascade))
                        .await?,
                )
                .await
            }
            Edit::Use(database) => check_database(&warehouse.entries().await?, &database)
                .map(|()| self.names.state.lock().database = database),
            Edit::CreateView { view, column_names, is_temporary } => {
                self.create_view(*view, column_names, is_temporary).await
            }
            Edit::Drop { table, if_exists, only_view } => {
                self.drop(&table, if_exists, only_view).await
            }
            Edit::Rename(from, to) => self.rename(&from, &to).await,
            Edit::AllowShortRetention(on) => {
                self.names.state.lock().allows_short_retention = on;
                Ok(())
            }
            Edit::OverwriteDynamically(on) => {
                self.names.state.lock().overwrites_dynamically = on;
                Ok(())
            }
        }
    }

    /// The session's own entries for a temporary name, and else the warehouse's.
    pub(super) async fn edit_entries<T: Send>(
        &self,
        is_temporary: bool,
        mut edit: impl FnMut(&mut Entries) -> Result<T> + Send,
    ) -> Result<T> {
        if is_temporary {
            edit(&mut self.names.state.lock().temporary)
        } else {
            self.names.warehouse.edit(edit).await
        }
    }

    /// The key that a new table or view gets.
    pub(super) fn key_for(&self, table: &TableName, is_temporary: bool) -> Result<String> {
        match (table, self.names.place(table)?) {
            (TableName::Named { database: Some(_), .. }, _) if is_temporary => Err(Error::invalid(
                format!("a temporary view is in no database, so it cannot be {table}"),
            )),
            (_, (database, name)) => {
                Ok(if is_temporary { name } else { format!("{database}.{name}") })
            }
        }
    }

    async fn create_view(
        &self,
        view: CreateTable,
        column_names: Vec<String>,
        is_temporary: bool,
    ) -> Result<()> {
        let key = self.key_for(&view.table, is_temporary)?;
        let entry = match &view.query {
            None => {
                let named = Named {
                    key: key.clone(),
                    entry: view
                        .files_entry(self.absolute(view.location.as_deref().unwrap_or_default())?),
                };
                self.names.open(&named, &[]).await.map(|_| named.entry)?
            }
            Some(query) => {
                let mut planner = Planner::new(&self.catalog, None)?;
                planner.origin = Origin {
                    is_stored: !is_temporary,
                    views: vec![key.clone()],
                    ..Origin::default()
                };
                let own = planner.plan_result(query).await?.1;
                let shown = if column_names.is_empty() { own.clone() } else { column_names };
                if shown.len() != own.len() {
                    return Err(Error::invalid(format!(
                        "the view names {} columns, but its query has {}",
                        shown.len(),
                        own.len()
                    )));
                }
                Schema::new(shown.iter().map(|name| Field::new(name, DataType::Void)))
                    .check_distinct("")?;
                let directory = if self.catalog.options.store.is_some() {
                    String::new()
                } else {
                    self.absolute(".")?
                };
                Entry::View {
                    query: query.to_stored_text(),
                    columns: own.into_iter().zip(shown).collect(),
                    database: self.names.database(),
                    directory,
                    comment: view.comment,
                }
            }
        };
        self.edit_entries(is_temporary, |entries| {
            let is_table = !is_temporary
                && entries.get(&key).is_some_and(|old| !matches!(old, Entry::View { .. }));
            if is_table && view.existing != Existing::Keep {
                Err(taken(&key))
            } else {
                put(entries, &key, entry.clone(), view.existing)
            }
        })
        .await
    }

    async fn drop(&self, table: &TableName, if_exists: bool, only_view: bool) -> Result<()> {
        loop {
            let named = match if_exists {
                true => self.names.lookup(table, &Origin::default()).await?,
                false => Some(self.names.require(table, &Origin::default()).await?),
            };
            let Some(named) = named else { return Ok(()) };
            if only_view && !named.is_temporary() && !matches!(named.entry, Entry::View { .. }) {
                return Err(Error::invalid(format!(
                    "{table} is a table, not a view; use DROP TABLE"
                )));
            }
            let remove = |entries: &mut Entries| {
                Ok((entries.get(&named.key) == Some(&named.entry))
                    .then(|| entries.remove(&named.key))
                    .flatten())
            };
            // Only the process that took the name away deletes the files.
            if let Some(entry) = self.edit_entries(named.is_temporary(), remove).await? {
                return self.delete_data(vec![entry]).await;
            }
        }
    }

    async fn delete_data(&self, dropped: Vec<Entry>) -> Result<()> {
        for entry in dropped {
            if let Entry::Managed { folder } = entry {
                self.names.warehouse.delete_folder(&folder).await?;
            }
        }
        Ok(())
    }

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        self.names.place(from)?;
        let named = self.names.require(from, &Origin::default()).await?;
        let to = match (to, named.key.split_once('.')) {
            (TableName::Named { database: None, name }, Some((database, _))) => {
                &TableName::Named { database: Some(database.into()), name: name.clone() }
            }
            _ => to,
        };
        let key = self.key_for(to, named.is_temporary())?;
        self.edit_entries(named.is_temporary(), |entries| {
            let entry = entries.get(&named.key).cloned().ok_or_else(|| {
                Error::not_found(format!("{from} has just been dropped or renamed"))
            })?;
            put(entries, &key, entry, Existing::Fail).map(|()| drop(entries.remove(&named.key)))
        })
        .await
    }
}

pub(super) fn put(
    entries: &mut Entries,
    key: &str,
    entry: Entry,
    existing: Existing,
) -> Result<()> {
    key.split_once('.').map(|(database, _)| check_database(entries, database)).transpose()?;
    match (entries.contains_key(key), existing) {
        (true, Existing::Fail) => return Err(taken(key)),
        (true, Existing::Keep) => {}
        _ => drop(entries.insert(key.to_owned(), entry)),
    }
    Ok(())
}

/// Gives the tables and views that it had.
fn drop_database(
    entries: &mut Entries,
    name: &str,
    if_exists: bool,
    cascade: bool,
) -> Result<Vec<Entry>> {
    if name == DEFAULT_DATABASE {
        return Err(Error::invalid("the database default cannot be dropped"));
    }
    if let Err(missing) = check_database(entries, name) {
        return if if_exists { Ok(Vec::new()) } else { Err(missing) };
    }
    entries.remove(name);
    let within: Vec<_> = entries
        .extract_if(.., |key, _| key.split_once('.').is_some_and(|(database, _)| database == name))
        .collect();
    match within.first() {
        Some((key, _)) if !cascade => Err(Error::invalid(format!(
            "the database {name} still has {key}; add CASCADE to drop all that it has"
        ))),
        _ => Ok(within.into_iter().map(|(_, entry)| entry).collect()),
    }
}
