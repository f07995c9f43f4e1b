//! The functions that a session has, and those of them that may stand in an expression that a table
//! stores. Every engine must compute the same values from that.

use std::sync::Arc;

use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion::sql::sqlparser::ast::Function;
use datafusion_spark::function::{array, collection, conditional, datetime, hash, math, string};

use super::{collect, elements, json, planner, shorthands, strings, times};
use crate::engine::variant_functions;

/// Those of DataFusion's own that agree with Spark's.
const SHARED: &[&str] = &[
    "abs",
    "btrim",
    "cbrt",
    "coalesce",
    "contains",
    "cos",
    "current_date",
    "current_timestamp",
    "exp",
    "greatest",
    "ifnull",
    "instr",
    "least",
    "left",
    "lower",
    "lpad",
    "md5",
    "named_struct",
    "now",
    "nullif",
    "nvl",
    "nvl2",
    "octet_length",
    "pow",
    "power",
    "rand",
    "random",
    "regexp_like",
    "repeat",
    "replace",
    "reverse",
    "right",
    "rpad",
    "sin",
    "sqrt",
    "substring_index",
    "translate",
    "upper",
    "uuid",
];

/// Those of other libraries that have been compared with Spark.
fn storable() -> Vec<Arc<ScalarUDF>> {
    let library = [
        array::array(),
        array::spark_array_contains(),
        collection::size(),
        conditional::r#if(),
        datetime::add_months(),
        datetime::date_add(),
        datetime::date_diff(),
        datetime::date_sub(),
        datetime::date_trunc(),
        datetime::hour(),
        datetime::last_day(),
        datetime::minute(),
        datetime::second(),
        datetime::trunc(),
        hash::crc32(),
        hash::sha1(),
        hash::sha2(),
        math::pmod(),
        math::round(),
        string::concat(),
        string::concat_ws(),
        string::length(),
        string::substring(),
    ];
    library.into_iter().chain(variant_functions::all()).collect()
}

/// They take the place of any that DataFusion has of the same name.
pub(super) fn scalars() -> Vec<Arc<ScalarUDF>> {
    // Its `date_part` only wraps DataFusion's, which shorthands are written with.
    let library = datafusion_spark::all_default_scalar_functions()
        .into_iter()
        .filter(|function| function.name() != "date_part");
    let own = strings::all()
        .into_iter()
        .chain(json::all())
        .chain(times::all())
        .chain(elements::all())
        .chain(planner::lenient_operators());
    library.chain(variant_functions::all()).chain(own).collect()
}

/// Its `avg` would give a double for decimals.
pub(super) fn aggregates() -> impl Iterator<Item = Arc<AggregateUDF>> {
    datafusion_spark::all_default_aggregate_functions()
        .into_iter()
        .filter(|function| function.name() != "avg")
        .map(collect::by_groups)
}

/// Whether a call may stand in an expression that a table stores.
pub(in crate::engine) fn is_known(call: &Function) -> bool {
    let (name, arguments) = shorthands::name_and_arguments(call);
    let is_named =
        |function: &Arc<ScalarUDF>| function.name() == name || function.aliases().contains(&name);
    SHARED.contains(&name.as_str())
        || shorthands::is_storable(&name, arguments.len())
        || storable().iter().any(is_named)
}
