//! What makes DataFusion's SQL mean what Spark's does, at each stage from tokens to kernels.

mod arithmetic;
mod bags;
mod builtin;
mod coercion;
mod collect;
mod elements;
pub(super) mod functions;
mod joins;
mod json;
mod kernels;
mod literals;
mod overflow;
mod planner;
mod retype;
mod selects;
mod shorthands;
mod spelling;
mod strings;
mod substitutes;
mod templates;
mod times;
pub(super) mod tokens;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::optimizer::Analyzer;
use datafusion::sql::sqlparser::ast::VisitMut;

pub(crate) use self::selects::generated;
pub(crate) use self::spelling::type_name;
use crate::error::Result;

pub(super) fn configure(builder: SessionStateBuilder) -> SessionStateBuilder {
    let rules = [Arc::new(coercion::SparkCoercion) as _].into_iter().chain(Analyzer::new().rules);
    let mut builder =
        builder.with_type_planner(Arc::new(planner::Spark)).with_analyzer_rules(rules.collect());
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(planner::Spark));
    builder.scalar_functions().get_or_insert_default().extend(functions::scalars());
    builder.aggregate_functions().get_or_insert_default().extend(functions::aggregates());
    builder
}

/// Rewrites a syntax tree into one that DataFusion plans. `database` is the session's, if any.
pub(super) fn adapt(node: &mut impl VisitMut, database: Option<&str>) -> Result<()> {
    selects::adapt(node)?;
    shorthands::expand(node, database)?;
    literals::give_types(node);
    Ok(())
}
