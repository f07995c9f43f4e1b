//! DataFusion sessions with Spark's meaning.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, FieldRef};
use chrono::SubsecRound;
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::error::Result as DfResult;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, TypePlanner};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{ExprSchemable, cast};
use datafusion::optimizer::Analyzer;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::prelude::SessionConfig;
use datafusion::sql::sqlparser::ast::{BinaryOperator, DataType as SqlType};

use super::coercion::SparkCoercion;
use super::dialect::delta_type;
use super::spark_functions::{self, Substring};
use crate::error::Result;

pub(super) const CATALOG: &str = "lakebed";
pub(super) const DEFAULT_SCHEMA: &str = "default";

/// A session whose sorts, joins and aggregates stay within `memory_limit`.
pub(crate) fn state(memory_limit: Option<usize>) -> Result<SessionState> {
    // Registering DataFusion's functions takes longer than a lookup does.
    static UNLIMITED: LazyLock<SessionState> = LazyLock::new(|| builder().build());
    let mut state = memory_limit.map_or_else(|| Ok(UNLIMITED.clone()), limited)?;
    state.mark_start_execution();
    // A table could not store `now()` with its nanoseconds.
    let now = &mut state.execution_props_mut().query_execution_start_time;
    *now = now.map(|now| now.trunc_subsecs(6));
    Ok(state)
}

/// Folds the constants in expressions on `schema`, with `now()` the session's.
pub(super) fn simplifier(state: &SessionState, schema: DFSchemaRef) -> ExprSimplifier {
    let context = SimplifyContext::builder()
        .with_schema(schema)
        .with_config_options(state.config_options().clone())
        .with_query_execution_start_time(state.execution_props().query_execution_start_time);
    ExprSimplifier::new(context.build())
}

fn limited(bytes: usize) -> Result<SessionState> {
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(FairSpillPool::new(bytes)))
        .build_arc()?;
    let mut state = builder().with_runtime_env(runtime).build();
    let execution = &mut state.config_mut().options_mut().execution;
    execution.sort_spill_reservation_bytes =
        execution.sort_spill_reservation_bytes.min(bytes / 8 / execution.target_partitions);
    Ok(state)
}

fn builder() -> SessionStateBuilder {
    let config = SessionConfig::new()
        .with_default_catalog_and_schema(CATALOG, DEFAULT_SCHEMA)
        // `names` gives every identifier its stored spelling instead.
        .set_bool("datafusion.sql_parser.enable_ident_normalization", false)
        .set_bool("datafusion.sql_parser.parse_float_as_decimal", true)
        .set_str("datafusion.sql_parser.default_null_ordering", "nulls_min")
        .set_str("datafusion.execution.time_zone", "UTC")
        .set_str("datafusion.explain.format", "indent");
    let mut builder = SessionStateBuilder::new()
        .with_config(config)
        .with_default_features()
        .with_type_planner(Arc::new(Spark));
    let rules = [Arc::new(SparkCoercion) as _].into_iter().chain(Analyzer::new().rules);
    builder = builder.with_analyzer_rules(rules.collect());
    builder
        .expr_planners()
        .get_or_insert_default()
        .splice(..0, [Arc::new(Spark) as _, Arc::new(Substring) as _]);
    builder.scalar_functions().get_or_insert_default().extend(spark_functions::functions());
    builder
}

#[derive(Debug)]
struct Spark;

impl TypePlanner for Spark {
    fn plan_type_field(&self, sql_type: &SqlType) -> DfResult<Option<FieldRef>> {
        // DataFusion's own strings are views, which are faster.
        let data_type =
            delta_type(sql_type).ok().map(|t| t.to_arrow()).filter(|t| *t != ArrowType::Utf8);
        Ok(data_type.map(|data_type| Arc::new(ArrowField::new("", data_type, true))))
    }
}

impl ExprPlanner for Spark {
    /// `7 / 2` is 3.5.
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> DfResult<PlannerResult<RawBinaryExpr>> {
        if expr.op == BinaryOperator::Divide
            && [&expr.left, &expr.right]
                .iter()
                .all(|side| side.get_type(schema).is_ok_and(|t| t.is_integer()))
        {
            expr.left = cast(expr.left, ArrowType::Float64);
        }
        Ok(PlannerResult::Original(expr))
    }
}
