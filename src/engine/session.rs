//! DataFusion sessions with Spark's meaning.

use std::sync::{Arc, LazyLock};

use chrono::SubsecRound;
use datafusion::common::DFSchemaRef;

use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};

use datafusion::logical_expr::simplify::SimplifyContext;

use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::prelude::SessionConfig;

use super::last_rewrites::LastRewrites;
use super::sieve::SieveJoins;
use super::stand_ins::StandIns;
use super::{joins, spark};
use crate::error::Result;

pub(super) const CATALOG: &str = "lakebed";
pub(super) const DEFAULT_SCHEMA: &str = "default";

/// A session whose sorts, joins and aggregates stay within `memory_limit`.
pub(crate) fn state(memory_limit: Option<usize>) -> Result<SessionState> {
    // Registering DataFusion's functions takes longer than a lookup does.
    static UNLIMITED: LazyLock<SessionState> = LazyLock::new(unlimited);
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

/// Its joins and aggregates spend memory to save time.
fn unlimited() -> SessionState {
    /// Whole keys within this span index an array, which is several times faster than hashing them.
    const ARRAY_KEYS: usize = 1 << 20;
    /// Few cores gain less from building a hash table in parts than splitting both sides costs.
    const SHARED_ROWS_BY_CORES: usize = 4 << 20;

    let mut state = builder(false).build();
    let options = state.config_mut().options_mut();
    options.execution.perfect_hash_join_small_build_threshold = ARRAY_KEYS;
    let (rows, optimizer) =
        (SHARED_ROWS_BY_CORES / options.execution.target_partitions, &mut options.optimizer);
    if rows > optimizer.hash_join_single_partition_threshold_rows {
        optimizer.hash_join_single_partition_threshold_rows = rows;
        optimizer.hash_join_single_partition_threshold = rows * 32;
    }
    state
}

fn limited(bytes: usize) -> Result<SessionState> {
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(FairSpillPool::new(bytes)))
        .build_arc()?;
    let mut state = builder(true).with_runtime_env(runtime).build();
    let execution = &mut state.config_mut().options_mut().execution;
    execution.sort_spill_reservation_bytes =
        execution.sort_spill_reservation_bytes.min(bytes / 8 / execution.target_partitions);
    Ok(state)
}

fn builder(has_memory_limit: bool) -> SessionStateBuilder {
    let config = SessionConfig::new()
        .with_default_catalog_and_schema(CATALOG, DEFAULT_SCHEMA)
        // `names` gives every identifier its stored spelling instead.
        .set_bool("datafusion.sql_parser.enable_ident_normalization", false)
        .set_bool("datafusion.sql_parser.parse_float_as_decimal", true)
        .set_str("datafusion.sql_parser.default_null_ordering", "nulls_min")
        .set_bool("datafusion.sql_parser.enable_subquery_sort_elimination", false)
        // As `joins` takes a pattern to be. A join is built of the side that seems smaller.
        .set_str("datafusion.optimizer.default_filter_selectivity", "10")
        .set_str("datafusion.execution.time_zone", "UTC")
        .set_bool("datafusion.execution.enable_ansi_mode", true)
        .set_str("datafusion.explain.format", "indent");
    spark::configure(
        SessionStateBuilder::new()
            .with_config(config)
            .with_default_features()
            .with_optimizer_rules(joins::rules())
            .with_query_planner(Arc::new(LastRewrites))
            .with_physical_optimizer_rule(Arc::new(SieveJoins))
            .with_physical_optimizer_rule(Arc::new(StandIns { has_memory_limit })),
    )
}
