//! The functions that mean here what they mean in Spark. Only these may stand in an expression that
//! a table stores, as every engine must compute the same values from it.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::error::Result as DfResult;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult};
use datafusion::logical_expr::{Expr as EngineExpr, ScalarUDF};
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, JsonPath, JsonPathElem, Value,
    VisitMut, visit_expressions_mut,
};
use datafusion_spark::function::{array, collection, conditional, datetime, hash, math, string};

use super::{dialect, variant_functions};
use crate::error::{Error, Result};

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

/// Each name, with what it stands for. `$1` is the first argument.
const SHORTHANDS: &[(&str, usize, &str)] = &[
    ("add_months", 2, "add_months(CAST($1 AS DATE), CAST($2 AS INT))"),
    ("date", 1, "CAST($1 AS DATE)"),
    ("date_add", 2, "date_add(CAST($1 AS DATE), CAST($2 AS INT))"),
    ("date_format", 2, "to_char(CAST($1 AS TIMESTAMP), $2)"),
    ("date_sub", 2, "date_sub(CAST($1 AS DATE), CAST($2 AS INT))"),
    ("date_trunc", 2, "date_trunc($1, CAST($2 AS TIMESTAMP))"),
    ("day", 1, "date_part('day', CAST($1 AS DATE))"),
    ("dayofmonth", 1, "date_part('day', CAST($1 AS DATE))"),
    ("dayofweek", 1, "CAST(date_part('dow', CAST($1 AS DATE)) + 1 AS INT)"),
    ("dayofyear", 1, "date_part('doy', CAST($1 AS DATE))"),
    ("endswith", 2, "ends_with($1, $2)"),
    ("isnan", 1, "isnan($1) IS TRUE"),
    ("isnotnull", 1, "$1 IS NOT NULL"),
    ("isnull", 1, "$1 IS NULL"),
    ("lcase", 1, "lower($1)"),
    ("ltrim", 1, "ltrim($1)"),
    ("mod", 2, "$1 % $2"),
    ("month", 1, "date_part('month', CAST($1 AS DATE))"),
    ("quarter", 1, "date_part('quarter', CAST($1 AS DATE))"),
    ("rand", 0, "random()"),
    ("rtrim", 1, "rtrim($1)"),
    ("size", 1, "CASE WHEN $1 IS NOT NULL THEN size($1) END"),
    ("startswith", 2, "starts_with($1, $2)"),
    ("to_date", 1, "CAST($1 AS DATE)"),
    ("ucase", 1, "upper($1)"),
    ("weekofyear", 1, "date_part('week', CAST($1 AS DATE))"),
    ("year", 1, "date_part('year', CAST($1 AS DATE))"),
];

/// Spark's date patterns, each with chrono's.
const PATTERNS: &[(&str, &str)] = &[
    ("yyyy", "%Y"),
    ("yy", "%y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("M", "%-m"),
    ("dd", "%d"),
    ("d", "%-d"),
    ("HH", "%H"),
    ("H", "%-H"),
    ("hh", "%I"),
    ("h", "%-I"),
    ("mm", "%M"),
    ("m", "%-M"),
    ("ss", "%S"),
    ("s", "%-S"),
    ("SSS", "%3f"),
    ("SSSSSS", "%6f"),
    ("a", "%p"),
    ("EEEE", "%A"),
    ("EEE", "%a"),
    ("E", "%a"),
    ("DDD", "%j"),
    ("D", "%-j"),
];

/// They take the place of any that DataFusion has of the same name.
pub(super) fn functions() -> Vec<Arc<ScalarUDF>> {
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

/// `SUBSTRING` has a syntax of its own, which does not go by the function's name.
#[derive(Debug)]
pub(super) struct Substring;

impl ExprPlanner for Substring {
    fn plan_substring(&self, args: Vec<EngineExpr>) -> DfResult<PlannerResult<Vec<EngineExpr>>> {
        Ok(PlannerResult::Planned(string::substring().call(args)))
    }
}

fn name_and_arguments(call: &Function) -> (String, Vec<&Expr>) {
    let arguments = match &call.args {
        FunctionArguments::List(list) => &list.args[..],
        _ => &[],
    };
    let arguments = arguments.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    });
    (call.name.to_string().to_ascii_lowercase(), arguments.collect())
}

fn shorthand(name: &str, arguments: usize) -> Option<&'static str> {
    SHORTHANDS.iter().find(|known| (known.0, known.1) == (name, arguments)).map(|known| known.2)
}

pub(super) fn is_known(call: &Function) -> bool {
    let (name, arguments) = name_and_arguments(call);
    let is_named =
        |function: &Arc<ScalarUDF>| function.name() == name || function.aliases().contains(&name);
    SHARED.contains(&name.as_str())
        || shorthand(&name, arguments.len()).is_some()
        || functions().iter().any(is_named)
}

/// Replaces each shorthand with what it stands for.
pub(super) fn expand(node: &mut impl VisitMut) -> Result<()> {
    let outcome = visit_expressions_mut(node, |expr| match expansion(expr) {
        Ok(None) => ControlFlow::Continue(()),
        Ok(Some(expanded)) => {
            *expr = expanded;
            ControlFlow::Continue(())
        }
        Err(error) => ControlFlow::Break(error),
    });
    outcome.break_value().map_or(Ok(()), Err)
}

fn expansion(expr: &Expr) -> Result<Option<Expr>> {
    let constant;
    let (template, arguments) = match expr {
        Expr::RLike { negated: false, expr, pattern, .. } => {
            ("regexp_like($1, $2)", vec![&**expr, &**pattern])
        }
        Expr::RLike { expr, pattern, .. } => ("NOT regexp_like($1, $2)", vec![&**expr, &**pattern]),
        Expr::JsonAccess { value, path } => {
            constant = Expr::value(Value::SingleQuotedString(variant_path(path)));
            ("variant_get($1, $2)", vec![&**value, &constant])
        }
        Expr::Function(call) if call.over.is_none() => {
            let (name, mut arguments) = name_and_arguments(call);
            let Some(template) = shorthand(&name, arguments.len()) else { return Ok(None) };
            if name == "date_format" {
                constant = Expr::value(Value::SingleQuotedString(translated(arguments[1])?));
                arguments[1] = &constant;
            }
            (template, arguments)
        }
        _ => return Ok(None),
    };
    let mut expanded =
        dialect::parse(&dialect::tokenize(template)?, |parser| Ok(parser.parse_expr()?))?;
    let _ = visit_expressions_mut(&mut expanded, |part| {
        if let Expr::Value(value) = part
            && let Value::Placeholder(number) = &value.value
        {
            *part = arguments[usize::from(number.as_bytes()[1] - b'1')].clone();
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(Some(expanded))
}

/// What follows the colon in `v:a.b[0]`, as `variant_get` takes it.
fn variant_path(path: &JsonPath) -> String {
    let step = |step: &JsonPathElem| match step {
        JsonPathElem::Dot { key, .. } => format!("['{key}']"),
        JsonPathElem::Bracket { key } | JsonPathElem::ColonBracket { key } => format!("[{key}]"),
    };
    ["$".to_owned()].into_iter().chain(path.path.iter().map(step)).collect()
}

fn translated(pattern: &Expr) -> Result<String> {
    let text =
        if let Expr::Value(value) = pattern { value.value.clone().into_string() } else { None };
    let text = text.ok_or_else(|| {
        Error::unsupported("the pattern of date_format must be a string constant")
    })?;
    let mut translated = String::new();
    for (index, part) in text.split('\'').enumerate() {
        let is_quoted = index % 2 == 1;
        translated.extend((is_quoted && part.is_empty()).then_some('\''));
        for run in part.chars().collect::<Vec<_>>().chunk_by(|a, b| a == b).map(String::from_iter) {
            if is_quoted || !run.starts_with(|c: char| c.is_ascii_alphabetic() || "[]".contains(c))
            {
                translated += &run.replace('%', "%%");
                continue;
            }
            let known = PATTERNS.iter().find(|(spark, _)| *spark == run);
            translated += known
                .ok_or_else(|| {
                    Error::unsupported(format!("date_format does not know '{run}' in '{text}'"))
                })?
                .1;
        }
    }
    Ok(translated)
}
