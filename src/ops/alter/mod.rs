//! ALTER TABLE: changes to a table's columns, constraints and properties.

pub(crate) mod alteration;
mod fields;
mod stored_rows;

use std::future::IntoFuture;
use std::sync::Arc;

use futures::future::BoxFuture;

use self::alteration::{Alteration, ColumnChange, Position};
use crate::commit::run::{self, Outcome, Statement};
use crate::commit::staged::Staged;
use crate::error::{Error, Result};
use crate::format::draft::Draft;
use crate::format::features::Change;
use crate::format::schema::{DataType, Field};
use crate::log::snapshot::Snapshot;
use crate::log::{Log, no_table};
use crate::scan::predicate::Column;

/// Changes a table's definition, in one commit and without rewriting any file. Made by
/// [`Table::alter`](crate::Table::alter). The changes apply in the order given.
///
/// A field within a list or a map is reached through `element`, `key` or `value`.
///
/// ```
/// # use lakebed::{DataType, Field, Schema, Table, col};
/// # #[tokio::main] async fn main() -> lakebed::Result<()> {
/// # let directory = tempfile::tempdir()?;
/// # let table = Table::create(directory.path(), Schema::from_ddl("id INT, address STRUCT<zip: STRING>")?).await?;
/// table
///     .alter()
///     .set_property("delta.columnMapping.mode", "name")
///     .rename_column(col("address").field("zip"), "postcode")
///     .add_column(Field::new("total", DataType::Double))
///     .add_constraint("positive", "id > 0")
///     .await?;
/// # Ok(()) }
/// ```
#[must_use = "nothing changes until this is awaited"]
pub struct Alter {
    log: Arc<Log>,
    alterations: Vec<Alteration>,
}

impl Alter {
    pub(crate) fn new(log: Arc<Log>, alterations: Vec<Alteration>) -> Self {
        Self { log, alterations }
    }

    fn with(mut self, alteration: Alteration) -> Self {
        self.alterations.push(alteration);
        self
    }

    fn change(self, column: impl Into<Column>, change: ColumnChange) -> Self {
        self.with(Alteration::Column(column.into().path, change))
    }

    /// Adds a last column, which is NULL in the rows that are there.
    pub fn add_column(self, field: Field) -> Self {
        self.with(Alteration::Add { parent: Vec::new(), field, position: None })
    }

    /// Adds a last field to a struct.
    pub fn add_field(self, parent: impl Into<Column>, field: Field) -> Self {
        self.with(Alteration::Add { parent: parent.into().path, field, position: None })
    }

    /// Renames a column or field. The table needs column mapping.
    pub fn rename_column(self, column: impl Into<Column>, name: impl Into<String>) -> Self {
        self.change(column, ColumnChange::Rename(name.into()))
    }

    /// Drops a column or field, whose values stay in the files. The table needs column mapping.
    pub fn drop_column(self, column: impl Into<Column>) -> Self {
        self.with(Alteration::Drop { path: column.into().path, if_exists: false })
    }

    /// Moves a column, or a field within its struct.
    pub fn move_column(self, column: impl Into<Column>, position: Position) -> Self {
        self.change(column, ColumnChange::Move(position))
    }

    /// Describes a column or field.
    pub fn comment_column(self, column: impl Into<Column>, text: impl Into<String>) -> Self {
        self.change(column, ColumnChange::Comment(Some(text.into())))
    }

    /// Gives a column or field a wider type. The table needs `delta.enableTypeWidening`.
    pub fn widen_column(self, column: impl Into<Column>, data_type: DataType) -> Self {
        self.change(column, ColumnChange::Retype(data_type))
    }

    /// Lets a column or field be NULL.
    pub fn drop_not_null(self, column: impl Into<Column>) -> Self {
        self.change(column, ColumnChange::Nullable(true))
    }

    /// Makes a column or field NOT NULL, if no row has NULL in it.
    pub fn set_not_null(self, column: impl Into<Column>) -> Self {
        self.change(column, ColumnChange::Nullable(false))
    }

    /// Gives later rows that lack the column the value of a SQL expression.
    pub fn set_default(self, column: impl Into<Column>, expression: impl Into<String>) -> Self {
        self.change(column, ColumnChange::Default(Some(expression.into())))
    }

    /// Makes the column NULL again in rows that lack it.
    pub fn drop_default(self, column: impl Into<Column>) -> Self {
        self.change(column, ColumnChange::Default(None))
    }

    /// Moves an identity column's counter past the values that another engine has stored in it.
    pub fn sync_identity(self, column: impl Into<Column>) -> Self {
        self.change(column, ColumnChange::SyncIdentity)
    }

    /// Adds a CHECK constraint, if its SQL condition is true for every row.
    pub fn add_constraint(self, name: impl Into<String>, condition: impl Into<String>) -> Self {
        self.with(Alteration::AddConstraint { name: name.into(), condition: condition.into() })
    }

    /// Drops a CHECK constraint.
    pub fn drop_constraint(self, name: impl Into<String>) -> Self {
        self.with(Alteration::DropConstraint { name: name.into(), if_exists: false })
    }

    /// Sets a property. One that switches a feature on raises the protocol as far as that needs.
    pub fn set_property(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(Alteration::SetProperty { key: key.into(), value: value.into() })
    }

    /// Removes a property. The protocol stays as it is.
    pub fn unset_property(self, key: impl Into<String>) -> Self {
        self.with(Alteration::UnsetProperty { key: key.into(), if_exists: false })
    }

    /// Sets the clustering columns, which may be none. The files stay as they are.
    pub fn cluster_by(self, columns: impl IntoIterator<Item = impl Into<Column>>) -> Self {
        self.with(Alteration::ClusterBy(
            columns.into_iter().map(|column| column.into().path).collect(),
        ))
    }

    /// Sets the table's description.
    pub fn description(self, text: impl Into<String>) -> Self {
        self.with(Alteration::Describe(Some(text.into())))
    }

    async fn stage_on(&self, snapshot: &Snapshot) -> Result<Option<Staged>> {
        let (before, storage) = (snapshot.definition(), snapshot.storage());
        let Some(last) = self.alterations.last() else {
            return Err(Error::invalid("there is no change to make"));
        };
        before.check_write(Change::Append)?;
        let mut draft = Draft::of(before);
        for alteration in &self.alterations {
            alteration.apply(&mut draft, &storage.name)?;
        }
        let after = Arc::new(draft.finish(|| storage.unique_id())?);
        let mut staged = Staged::new(Some(snapshot.clone()), after, last.operation());
        staged.parameters = alteration::parameters(&self.alterations);
        stored_rows::check(snapshot, &self.alterations, &mut staged).await?;
        let after = &staged.definition;
        let is_same = (&after.protocol, &after.schema, &after.clustering)
            == (&before.protocol, &before.schema, &before.clustering)
            && (&after.metadata.configuration, &after.metadata.description)
                == (&before.metadata.configuration, &before.metadata.description);
        Ok((!is_same).then_some(staged))
    }
}

struct Altering(Alter);

impl Statement for Altering {
    fn stage<'a>(
        &'a mut self,
        snapshot: Option<Snapshot>,
        _conflict: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Option<Staged>>> {
        Box::pin(async move { self.0.stage_on(&snapshot.ok_or_else(no_table)?).await })
    }
}

impl IntoFuture for Alter {
    type Output = Result<Outcome>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let log = self.log.clone();
        Box::pin(async move { log.named(run::on_latest(&log, None, &mut Altering(self)).await) })
    }
}
