//! Stable row ids and commit versions: those that a file stores, or else its defaults.

use std::sync::Arc;

use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, FieldRef};
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::functions::core::expr_fn::named_struct;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, ident, lit, when};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;

use super::catalog::Relation;
use super::file_scan::ROW_INDEX;
use super::provider::Provider;
use crate::error::Result;
use crate::format::schema::{DataType, Field, Schema};

/// The struct column under which queries find them, as in Spark.
pub(crate) const METADATA: &str = "_metadata";
const FIELDS: [&str; 2] = ["row_id", "row_commit_version"];
/// A scan's columns for its file's first id and its version.
pub(super) const DEFAULTS: [&str; 2] = ["__lakebed_base_row_id", "__lakebed_default_version"];

pub(super) fn default_fields() -> [FieldRef; 2] {
    DEFAULTS.map(|name| Arc::new(ArrowField::new(name, ArrowType::Int64, true)))
}

/// The first `wanted` columns of `scan`, with the gaps in the `hidden` ones filled.
pub(super) fn completed(
    scan: Arc<dyn ExecutionPlan>,
    wanted: usize,
    hidden: &[Field; 2],
    session: &dyn Session,
) -> Result<Arc<dyn ExecutionPlan>> {
    let (schema, mut columns) = (DFSchema::try_from(scan.schema())?, Vec::new());
    let defaults = [ident(DEFAULTS[0]) + ident(ROW_INDEX), ident(DEFAULTS[1])];
    for name in schema.fields()[..wanted].iter().map(|field| field.name()) {
        let value = match hidden.iter().position(|field| field.name == *name) {
            Some(at) => {
                when(ident(name).is_not_null(), ident(name)).otherwise(defaults[at].clone())?
            }
            None => ident(name),
        };
        columns.push((session.create_physical_expr(value, &schema)?, name.clone()));
    }
    Ok(Arc::new(ProjectionExec::try_new(columns, scan)?))
}

/// The table, and if `with_metadata` and it tracks its rows, [`METADATA`] after its columns.
pub(crate) fn relation(provider: Provider, with_metadata: bool) -> Result<Relation> {
    let mut columns = provider.definition().schema.clone();
    let hidden = provider.definition().row_tracking_fields();
    let Some(hidden) = hidden.filter(|_| with_metadata && columns.field(METADATA).is_none()) else {
        return Ok(Relation { table: Arc::new(provider), columns });
    };
    let pairs =
        FIELDS.into_iter().zip(&hidden).flat_map(|(name, field)| [lit(name), ident(&field.name)]);
    let metadata = named_struct(pairs.collect()).alias(METADATA);
    let values: Vec<Expr> =
        columns.fields.iter().map(|field| ident(&field.name)).chain([metadata]).collect();
    let scan = LogicalPlanBuilder::scan(
        "stored",
        provider_as_source(Arc::new(provider.with_hidden(hidden))),
        None,
    )?;
    let fields = Schema::new(FIELDS.map(|name| Field::new(name, DataType::Long)));
    columns.fields.push(Field::new(METADATA, DataType::Struct(fields)));
    Ok(Relation { table: Arc::new(ViewTable::new(scan.project(values)?.build()?, None)), columns })
}
