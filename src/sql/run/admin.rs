//! OPTIMIZE, REORG, VACUUM, RESTORE, CONVERT, FSCK and CLONE.

use arrow::array::RecordBatch;
use datafusion::sql::sqlparser::ast::TableVersion;

use crate::engine::catalog::Origin;
use crate::engine::table_name::TableName;
use crate::engine::{session, time_travel};
use crate::error::{Error, Result};
use crate::format::schema::Schema;
use crate::log::AsOf;
use crate::ops::write::SaveMode;
use crate::scan::predicate::Column;
use crate::sql::namespace::Named;
use crate::sql::parse::admin::Admin;
use crate::sql::parse::ddl::{CloneOf, CreateTable, Existing};
use crate::sql::session::Session;
use crate::sql::warehouse::{Entries, Entry};

fn as_of(version: Option<&TableVersion>) -> Result<AsOf> {
    time_travel::as_of(version, &session::state(None)?)
}

impl Session {
    pub(in crate::sql) async fn administer(
        &self,
        name: &TableName,
        admin: Admin,
    ) -> Result<RecordBatch> {
        let table = self.table(name);
        Ok(match admin {
            Admin::Optimize { condition, zorder_by, is_full, is_purge } => {
                let optimize = table.await?.optimize().full(is_full).purge(is_purge);
                let optimize =
                    optimize.zorder_by(zorder_by.into_iter().map(|path| Column { path }));
                condition
                    .iter()
                    .fold(optimize, |all, condition| all.filter(condition.to_stored_text()))
                    .await?
                    .to_batch()
            }
            Admin::Vacuum { retention, is_dry_run } => {
                let is_forced = self.names.state.lock().allows_short_retention;
                let vacuum = table.await?.vacuum().force(is_forced).dry_run(is_dry_run);
                let report = retention
                    .into_iter()
                    .fold(vacuum, |vacuum, period| vacuum.retain(period))
                    .await?;
                if is_dry_run { report.files_to_batch()? } else { report.to_batch() }
            }
            Admin::Restore(version) => {
                table.await?.restore(as_of(Some(&version))?).await?.to_batch()
            }
            Admin::Convert(partitions) => self.convert(name, partitions).await?,
            Admin::Repair { is_dry_run } => {
                let report = table.await?.repair().dry_run(is_dry_run).await?;
                if is_dry_run { report.files_to_batch()? } else { report.to_batch() }
            }
        })
    }

    async fn convert(&self, name: &TableName, partitions: Option<Schema>) -> Result<RecordBatch> {
        let Named { key, entry } = self.names.require(name, &Origin::default()).await?;
        let location = match &entry {
            Entry::Files { format, location, .. } if format == "parquet" => Some(location.clone()),
            other => self.names.location(other)?,
        };
        let location = location.ok_or_else(|| {
            Error::invalid(format!("{name} is not Parquet files; use CREATE TABLE AS SELECT"))
        })?;
        let report = partitions
            .into_iter()
            .fold(self.table_at(&location)?.convert(), |convert, columns| {
                convert.partitioned_by(columns)
            })
            .await?;
        if let (TableName::Named { .. }, Entry::Files { .. }) = (name, &entry) {
            let rename = |entries: &mut Entries| {
                let own = entries.get_mut(&key).filter(|own| **own == entry);
                own.into_iter()
                    .for_each(|own| *own = Entry::External { location: location.clone() });
                Ok(())
            };
            self.edit_entries(!key.contains('.'), rename).await?;
        }
        Ok(report.to_batch())
    }

    pub(super) async fn clone_at(
        &self,
        location: &str,
        create: &CreateTable,
        of: &CloneOf,
        mode: SaveMode,
    ) -> Result<RecordBatch> {
        let target = self.table_at(location)?;
        if create.existing == Existing::MustReplace {
            target.snapshot().await?;
        }
        let clone =
            self.table(&of.source).await?.clone_to(&target).shallow(of.is_shallow).mode(mode);
        let clone =
            create.properties.iter().fold(clone, |clone, (key, value)| clone.property(key, value));
        Ok(clone.as_of(as_of(of.version.as_deref())?).await?.to_batch())
    }
}
