//! Brings a plan that was made earlier up to the latest version of each table that it follows.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{LogicalPlan, TableScan};

use super::mapped::Mapped;
use super::provider::Provider;
use crate::error::{Error, Result};
use crate::log::Log;
use crate::log::snapshot::Snapshot;

pub(super) fn scanned(node: &LogicalPlan) -> Option<Arc<dyn TableProvider>> {
    if let LogicalPlan::TableScan(scan) = node {
        source_as_provider(&scan.source).ok()
    } else {
        None
    }
}

/// The tables whose latest version `plan` reads.
pub(crate) fn followed(plan: &LogicalPlan) -> Result<Vec<Arc<Log>>> {
    let mut logs = Vec::new();
    plan.apply_with_subqueries(|node| {
        let Some(table) = scanned(node) else { return Ok(TreeNodeRecursion::Continue) };
        if let Some(mapped) = table.downcast_ref::<Mapped>() {
            logs.extend(followed(&mapped.input)?);
        }
        logs.extend(table.downcast_ref::<Provider>().and_then(|table| table.follows.clone()));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(logs)
}

/// `plan` on the `latest` version of the tables that it has [`followed`].
pub(super) fn advanced(
    plan: LogicalPlan,
    latest: &[(Arc<Log>, Snapshot)],
) -> DfResult<LogicalPlan> {
    let advance = |node: LogicalPlan| {
        let (Some(table), LogicalPlan::TableScan(scan)) = (scanned(&node), &node) else {
            return Ok(Transformed::no(node));
        };
        let is_its = |(log, _): &&(Arc<Log>, Snapshot), own: &Provider| {
            own.follows.as_ref().is_some_and(|own| Arc::ptr_eq(own, log))
        };
        let scan = if let Some(mapped) = table.downcast_ref::<Mapped>() {
            let mapped =
                Mapped { input: advanced(mapped.input.clone(), latest)?, ..mapped.clone() };
            TableScan { source: provider_as_source(Arc::new(mapped)), ..scan.clone() }
        } else if let Some(own) = table.downcast_ref::<Provider>()
            && let Some((log, snapshot)) = latest.iter().find(|pair| is_its(pair, own))
        {
            log.named(rescan(scan, own.at(snapshot.clone())))?
        } else {
            return Ok(Transformed::no(node));
        };
        Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
    };
    Ok(plan.transform_down_with_subqueries(advance)?.data)
}

/// The table may have gained columns, but must still have those that the plan was made for.
fn rescan(scan: &TableScan, table: Provider) -> Result<TableScan> {
    let schema = table.schema();
    let position = |wanted: &arrow::datatypes::FieldRef| {
        schema.fields().iter().position(|field| field == wanted).ok_or_else(|| {
            Error::invalid(format!(
                "its column '{}' has been changed or dropped since the DataFrame was made; make that again",
                wanted.name()
            ))
        })
    };
    let projection = match schema == scan.source.schema() {
        true => scan.projection.clone(),
        false => Some(scan.projected_schema.fields().iter().map(position).collect::<Result<_>>()?),
    };
    Ok(TableScan { source: provider_as_source(Arc::new(table)), projection, ..scan.clone() })
}
