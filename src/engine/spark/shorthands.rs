//! Spark's functions that are other functions put together.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, DateTimeField, DuplicateTreatment, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident, JsonPath, JsonPathElem,
    ObjectName, UnaryOperator, Value, ValueWithSpan, VisitMut, visit_expressions_mut,
};

use crate::engine::dialect;
use crate::engine::table_name::CATALOG;
use crate::error::{Error, Result};
use crate::format::time_pattern::TimePattern;

type Shorthand = (&'static str, usize, &'static str);

/// Each name and number of arguments, with what it stands for. `$1` is the first argument. These may
/// stand in an expression that a table stores.
const STORABLE: &[Shorthand] = &[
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
    ("last_day", 1, "last_day(CAST($1 AS DATE))"),
    ("lcase", 1, "lower($1)"),
    ("ltrim", 1, "ltrim($1)"),
    ("mod", 2, "$1 % $2"),
    ("month", 1, "date_part('month', CAST($1 AS DATE))"),
    ("quarter", 1, "date_part('quarter', CAST($1 AS DATE))"),
    ("rand", 0, "random()"),
    ("rtrim", 1, "rtrim($1)"),
    ("size", 1, "CASE WHEN $1 IS NOT NULL THEN size($1) END"),
    (
        "sqrt",
        1,
        "CASE WHEN $1 < 0 THEN CAST('NaN' AS DOUBLE) ELSE sqrt(abs(CAST($1 AS DOUBLE))) END",
    ),
    ("startswith", 2, "starts_with($1, $2)"),
    ("to_date", 1, "CAST($1 AS DATE)"),
    ("ucase", 1, "upper($1)"),
    ("weekofyear", 1, "date_part('week', CAST($1 AS DATE))"),
    ("year", 1, "date_part('year', CAST($1 AS DATE))"),
];

const OTHERS: &[Shorthand] = &[
    ("array_append", 2, "CASE WHEN $1 IS NOT NULL THEN array_append($1, $2) END"),
    (
        "arrays_overlap",
        2,
        "CASE WHEN array_has_any(array_compact($1), array_compact($2)) THEN true WHEN size($1) = 0 OR size($2) = 0 OR size(array_compact($1)) + size(array_compact($2)) = size($1) + size($2) THEN CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN false END END",
    ),
    ("chr", 1, "char(CAST($1 AS BIGINT))"),
    ("flatten", 1, "CASE WHEN size(array_compact($1)) = size($1) THEN flatten($1) END"),
    ("ltrim", 2, "ltrim($2, $1)"),
    ("position", 2, "instr($2, $1)"),
    ("rtrim", 2, "rtrim($2, $1)"),
    (
        "array_position",
        2,
        "CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN CAST(coalesce(array_position($1, $2), 0) AS BIGINT) END",
    ),
    ("array_prepend", 2, "CASE WHEN $1 IS NOT NULL THEN array_prepend($2, $1) END"),
    ("array_size", 1, "CASE WHEN $1 IS NOT NULL THEN size($1) END"),
    ("array_sort", 1, "array_sort($1, 'ASC', 'NULLS LAST')"),
    ("cardinality", 1, "CASE WHEN $1 IS NOT NULL THEN size($1) END"),
    ("current_timezone", 0, "'UTC'"),
    ("date_diff", 2, "date_diff(CAST($1 AS DATE), CAST($2 AS DATE))"),
    ("date_from_unix_date", 1, "date_add(DATE '1970-01-01', CAST($1 AS INT))"),
    ("datediff", 2, "date_diff(CAST($1 AS DATE), CAST($2 AS DATE))"),
    ("explode", 1, "unnest($1)"),
    ("explode_outer", 1, "unnest(CASE WHEN size($1) > 0 THEN $1 ELSE make_array(get($1, 0)) END)"),
    (
        "format_number",
        2,
        "CASE WHEN $1 IS NOT NULL AND $2 >= 0 THEN group_digits(format_string(concat('%.', $2, 'f'), CAST($1 AS DOUBLE))) END",
    ),
    ("from_unixtime", 1, "to_char(CAST(CAST($1 AS BIGINT) AS TIMESTAMP), '%Y-%m-%d %H:%M:%S')"),
    ("from_unixtime", 2, "to_char(CAST(CAST($1 AS BIGINT) AS TIMESTAMP), $2)"),
    ("from_utc_timestamp", 2, "from_utc_timestamp(CAST($1 AS TIMESTAMP), $2)"),
    ("left", 2, "substring($1, 1, $2)"),
    ("ln", 1, "ln(nullif(greatest(CAST($1 AS DOUBLE), 0), 0))"),
    ("locate", 2, "instr($2, $1)"),
    (
        "locate",
        3,
        "CASE WHEN $3 < 1 OR instr(substring($2, $3), $1) = 0 THEN 0 ELSE instr(substring($2, $3), $1) + $3 - 1 END",
    ),
    ("log", 1, "ln(nullif(greatest(CAST($1 AS DOUBLE), 0), 0))"),
    (
        "log",
        2,
        "ln(nullif(greatest(CAST($2 AS DOUBLE), 0), 0)) / ln(nullif(greatest(CAST($1 AS DOUBLE), 0), 0))",
    ),
    ("log10", 1, "log10(nullif(greatest(CAST($1 AS DOUBLE), 0), 0))"),
    ("log2", 1, "log2(nullif(greatest(CAST($1 AS DOUBLE), 0), 0))"),
    (
        "make_timestamp",
        6,
        "CAST(CAST(make_date($1, $2, $3) AS TIMESTAMP) + make_interval(0, 0, 0, 0, $4, $5, $6) AS TIMESTAMP)",
    ),
    ("map_contains_key", 2, "array_has(map_keys($1), $2)"),
    ("regexp_replace", 3, "regexp_replace_all($1, $2, $3)"),
    ("regexp_substr", 2, "nullif(regexp_extract($1, $2, 0), '')"),
    ("replace", 2, "replace($1, $2, '')"),
    ("right", 2, "right($1, CASE WHEN $2 < 0 THEN 0 ELSE $2 END)"),
    (
        "sequence",
        2,
        "CASE WHEN $1 <= $2 THEN generate_series($1, $2) ELSE array_reverse(generate_series($2, $1)) END",
    ),
    ("sequence", 3, "generate_series($1, $2, $3)"),
    ("sign", 1, "signum(CAST($1 AS DOUBLE))"),
    ("sort_array", 1, "array_sort($1, 'ASC', 'NULLS FIRST')"),
    (
        "sort_array",
        2,
        "CASE WHEN $2 THEN array_sort($1, 'ASC', 'NULLS FIRST') ELSE array_sort($1, 'DESC', 'NULLS LAST') END",
    ),
    ("timestamp_micros", 1, "CAST(to_timestamp_micros($1) AS TIMESTAMP)"),
    ("timestamp_millis", 1, "CAST(to_timestamp_millis($1) AS TIMESTAMP)"),
    ("timestamp_seconds", 1, "CAST($1 AS TIMESTAMP)"),
    ("to_date", 2, "CAST(parse_time($1, $2) AS DATE)"),
    ("to_timestamp", 1, "CAST($1 AS TIMESTAMP)"),
    ("to_timestamp", 2, "parse_time($1, $2)"),
    ("to_utc_timestamp", 2, "to_utc_timestamp(CAST($1 AS TIMESTAMP), $2)"),
    ("try_divide", 2, "CASE WHEN $2 <> 0 THEN $1 / $2 END"),
    ("try_to_timestamp", 1, "TRY_CAST($1 AS TIMESTAMP)"),
    ("try_to_timestamp", 2, "try_parse_time($1, $2)"),
    ("unix_timestamp", 0, "CAST(now() AS BIGINT)"),
    ("unix_timestamp", 1, "CAST(CAST($1 AS TIMESTAMP) AS BIGINT)"),
    ("unix_timestamp", 2, "CAST(parse_time($1, $2) AS BIGINT)"),
];

/// The first call in each gets the original's OVER and FILTER.
const AGGREGATES: &[Shorthand] = &[
    ("approx_count_distinct", 1, "CAST(approx_distinct($1) AS BIGINT)"),
    ("count_if", 1, "count(nullif($1, false))"),
    ("dense_rank", 0, "CAST(dense_rank() AS INT)"),
    ("max_by", 2, "last_value($1 ORDER BY $2) FILTER (WHERE $2 IS NOT NULL)"),
    ("median", 1, "percentile_cont(CAST($1 AS DOUBLE), 0.5)"),
    ("min_by", 2, "first_value($1 ORDER BY $2) FILTER (WHERE $2 IS NOT NULL)"),
    ("ntile", 1, "CAST(ntile($1) AS INT)"),
    ("percentile", 2, "percentile_cont(CAST($1 AS DOUBLE), $2)"),
    ("rank", 0, "CAST(rank() AS INT)"),
    ("row_number", 0, "CAST(row_number() AS INT)"),
];

/// Spark's name for a function that takes the same arguments, and DataFusion's.
const RENAMED: &[(&str, &str)] = &[
    ("any", "bool_or"),
    ("any_value", "first_value"),
    ("array_agg", "collect_list"),
    ("array_remove", "array_remove_all"),
    ("ceiling", "ceil"),
    ("every", "bool_and"),
    ("filter", "array_filter"),
    ("first", "first_value"),
    ("last", "last_value"),
    ("listagg", "string_agg"),
    ("printf", "format_string"),
    ("some", "bool_or"),
    ("std", "stddev"),
    ("transform", "array_transform"),
    ("variance", "var_samp"),
];

/// Each of these as a function is a cast.
const CASTS: [&str; 12] = [
    "bigint",
    "binary",
    "boolean",
    "decimal",
    "double",
    "float",
    "int",
    "smallint",
    "string",
    "timestamp",
    "tinyint",
    "long",
];

pub(super) fn name_and_arguments(call: &Function) -> (String, Vec<&Expr>) {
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

fn find(table: &[Shorthand], name: &str, arguments: usize) -> Option<&'static str> {
    table.iter().find(|known| (known.0, known.1) == (name, arguments)).map(|known| known.2)
}

pub(super) fn is_storable(name: &str, arguments: usize) -> bool {
    find(STORABLE, name, arguments).is_some()
}

/// Replaces each shorthand with what it stands for.
pub(super) fn expand(node: &mut impl VisitMut, database: Option<&str>) -> Result<()> {
    let outcome = visit_expressions_mut(node, |expr| match expansion(expr, database) {
        Ok(expanded) => {
            expanded.into_iter().for_each(|expanded| *expr = expanded);
            ControlFlow::Continue(())
        }
        Err(error) => ControlFlow::Break(error),
    });
    outcome.break_value().map_or(Ok(()), Err)
}

fn string(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

fn text_of(expr: &Expr) -> Option<String> {
    if let Expr::Value(value) = expr { value.value.clone().into_string() } else { None }
}

/// An argument that is named twice is copied, so nested calls could grow without bound.
const MAX_COPIED_CHARS: usize = 1 << 20;

pub(super) fn fill(template: &str, arguments: &[&Expr]) -> Result<Expr> {
    let is_too_long = |(argument, number): (&&Expr, usize)| {
        template.matches(&format!("${number}")).count() > 1
            && argument.to_string().len() > MAX_COPIED_CHARS
    };
    if arguments.iter().zip(1..).any(is_too_long) {
        return Err(Error::invalid("the SQL is nested too deeply"));
    }
    let mut filled =
        dialect::parse(&dialect::tokenize(template)?, |parser| Ok(parser.parse_expr()?))?;
    let _ = visit_expressions_mut(&mut filled, |part| {
        if let Expr::Value(value) = part
            && let Value::Placeholder(number) = &value.value
        {
            *part = arguments[usize::from(number.as_bytes()[1] - b'1')].clone();
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(filled)
}

fn expansion(expr: &Expr, database: Option<&str>) -> Result<Option<Expr>> {
    match expr {
        Expr::RLike { negated: false, expr, pattern, .. } => {
            fill("regexp_like($1, $2)", &[expr, pattern])
        }
        Expr::RLike { expr, pattern, .. } => fill("NOT regexp_like($1, $2)", &[expr, pattern]),
        Expr::UnaryOp { op: UnaryOperator::BangNot, expr } => fill("NOT $1", &[expr]),
        Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr } => fill("bitwise_not($1)", &[expr]),
        Expr::JsonAccess { value, path } => {
            fill("variant_get($1, $2)", &[value, &string(variant_path(path))])
        }
        Expr::Extract { field: DateTimeField::Dow | DateTimeField::DayOfWeek, expr, .. } => {
            fill(find(STORABLE, "dayofweek", 1).unwrap_or_default(), &[expr])
        }
        Expr::Extract { field: DateTimeField::Second, expr, .. } => fill(SECONDS, &[expr]),
        Expr::Struct { values, fields } if fields.is_empty() => {
            Ok(struct_of(values.iter().cloned()))
        }
        Expr::Like { any: true, negated, expr, pattern, escape_char }
            if let Expr::Tuple(patterns) = &**pattern =>
        {
            let like = |pattern: &Expr| Expr::Like {
                any: false,
                negated: *negated,
                expr: expr.clone(),
                pattern: Box::new(pattern.clone()),
                escape_char: escape_char.clone(),
            };
            patterns
                .iter()
                .try_fold(fill("false", &[])?, |any, one| fill("$1 OR $2", &[&any, &like(one)]))
        }
        Expr::CompoundFieldAccess { root, access_chain } => {
            Ok(with_quoted_fields(root, access_chain))
        }
        Expr::Function(call) => return of_call(call, database),
        _ => return Ok(None),
    }
    .map(Some)
}

/// After a call or a subscript, DataFusion takes a field's name only as a string.
fn with_quoted_fields(root: &Expr, chain: &[AccessExpr]) -> Expr {
    let is_dot = |step: &&AccessExpr| matches!(step, AccessExpr::Dot(_));
    let is_name = matches!(root, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
    let of_name = if is_name { chain.iter().take_while(is_dot).count() } else { 0 };
    let quoted = |(position, step): (usize, &AccessExpr)| match step {
        AccessExpr::Dot(Expr::Identifier(name)) if position >= of_name => {
            AccessExpr::Dot(string(&name.value))
        }
        other => other.clone(),
    };
    let access_chain = chain.iter().enumerate().map(quoted).collect();
    Expr::CompoundFieldAccess { root: Box::new(root.clone()), access_chain }
}

const SECONDS: &str = "CAST(date_part('microsecond', $1) * 0.000001 AS DECIMAL(8, 6))";

fn of_call(call: &Function, database: Option<&str>) -> Result<Option<Expr>> {
    let (name, arguments) = name_and_arguments(call);
    if let Some(template) = find(AGGREGATES, &name, arguments.len()) {
        return like_original(fill(template, &arguments)?, call).map(Some);
    }
    if let Some(renamed) = renamed(call, &name, &arguments) {
        return Ok(Some(Expr::Function(renamed)));
    }
    if name == "count" && arguments.len() > 1 {
        return count_of_rows(call, &arguments).map(Some);
    }
    let template = find(STORABLE, &name, arguments.len()).or(find(OTHERS, &name, arguments.len()));
    let constant = |argument: &Expr| {
        text_of(argument).ok_or_else(|| {
            Error::unsupported(format!("the second argument of {name} must be a string constant"))
        })
    };
    match (name.as_str(), &arguments[..], template) {
        _ if call.over.is_some() => return Ok(None),
        ("current_database" | "current_schema", [], _) if let Some(database) = database => {
            Ok(string(database))
        }
        ("current_catalog", [], _) => Ok(string(CATALOG)),
        ("date_format" | "from_unixtime", [time, pattern], Some(template)) => {
            let pattern =
                TimePattern::new(&constant(pattern)?).map_err(|error| error.context(&name))?;
            fill(template, &[time, &string(pattern.printed)])
        }
        ("to_char", [time, pattern], _)
            if let Some(pattern) = text_of(pattern).filter(|text| !text.contains('%')) =>
        {
            let pattern = TimePattern::new(&pattern).map_err(|error| error.context(&name))?;
            fill(
                find(STORABLE, "date_format", 2).unwrap_or_default(),
                &[time, &string(pattern.printed)],
            )
        }
        ("stack", ..)
        | (
            "regexp_replace",
            [_, _, _, Expr::Value(ValueWithSpan { value: Value::Number(..), .. })],
            _,
        ) => Err(Error::unsupported(format!(
            "{name} with {} arguments is not supported",
            arguments.len()
        ))),
        // DataFusion's own forms, with a pattern of chrono's.
        ("to_date" | "to_timestamp", [_, pattern], _)
            if text_of(pattern).is_some_and(|text| text.contains('%')) =>
        {
            return Ok(None);
        }
        ("date_part" | "datepart", [part, time], _) => {
            match text_of(part).unwrap_or_default().to_ascii_lowercase().as_str() {
                "dow" | "dayofweek" => {
                    fill(find(STORABLE, "dayofweek", 1).unwrap_or_default(), &[time])
                }
                "second" | "seconds" => fill(SECONDS, &[time]),
                _ => return Ok(None),
            }
        }
        ("timestampadd" | "dateadd" | "date_add", [Expr::Identifier(unit), count, time], _) => {
            fill(&time_added(unit)?, &[count, time])
        }
        ("timestampdiff" | "datediff" | "date_diff", [Expr::Identifier(unit), start, end], _) => {
            fill(&time_between(unit)?, &[start, end])
        }
        ("encode", [value, charset], _) if is_utf8(charset) => fill("CAST($1 AS BINARY)", &[value]),
        ("decode", [value, charset], _) if is_utf8(charset) => fill("CAST($1 AS STRING)", &[value]),
        ("map_concat", [_, ..], _) => {
            let entries = arguments.iter().map(|map| call_of("map_entries", [(*map).clone()]));
            Ok(call_of("map_from_entries", [call_of("concat", entries)]))
        }
        ("from_json", [text, schema], _) => fill(&from_json(&constant(schema)?)?, &[text]),
        (_, [value], _) if CASTS.contains(&name.as_str()) => {
            fill(&format!("CAST($1 AS {name})"), &[value])
        }

        ("map", [_, _, ..], _) if arguments.len() % 2 == 0 && !is_of_arrays(&arguments) => {
            let part = |first: usize| {
                call_of(
                    "make_array",
                    arguments.iter().skip(first).step_by(2).map(|argument| (*argument).clone()),
                )
            };
            Ok(call_of("map_from_arrays", [part(0), part(1)]))
        }
        (.., Some(template)) => fill(template, &arguments),
        _ => return Ok(None),
    }
    .map(Some)
}

fn is_utf8(charset: &Expr) -> bool {
    text_of(charset).is_some_and(|name| name.eq_ignore_ascii_case("utf-8"))
}

/// `count(a, b)` counts the rows that have both.
fn count_of_rows(call: &Function, arguments: &[&Expr]) -> Result<Expr> {
    let row = struct_of(arguments.iter().map(|argument| (*argument).clone()));
    let whole = arguments.iter().try_fold(row, |row, argument| {
        fill("CASE WHEN $1 IS NOT NULL THEN $2 END", &[argument, &row])
    })?;
    let mut count = call.clone();
    if let FunctionArguments::List(list) = &mut count.args {
        list.args = vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(whole))];
    }
    Ok(Expr::Function(count))
}

/// DataFusion's `map` takes the keys and the values as two arrays.
fn is_of_arrays(arguments: &[&Expr]) -> bool {
    matches!(arguments, [Expr::Array(_), Expr::Array(_)])
}

fn call_of(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let mut call = fill(&format!("{name}()"), &[]).expect("it is a name");
    if let Expr::Function(Function { args: FunctionArguments::List(list), .. }) = &mut call {
        list.args = arguments
            .into_iter()
            .map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)))
            .collect();
    }
    call
}

/// A field is named after its column or alias, or else `col1`, `col2` and so on.
fn struct_of(values: impl Iterator<Item = Expr>) -> Expr {
    let pair = |(value, number): (Expr, usize)| match value {
        Expr::Named { expr, name } => [string(name.value), *expr],
        Expr::Identifier(ref name) => [string(&name.value), value],
        Expr::CompoundIdentifier(ref parts) => [string(&parts[parts.len() - 1].value), value],
        _ => [string(format!("col{number}")), value],
    };
    call_of("named_struct", values.zip(1..).flat_map(pair))
}

fn renamed(call: &Function, name: &str, arguments: &[&Expr]) -> Option<Function> {
    let own = RENAMED.iter().find(|(spark, _)| *spark == name).map_or(name, |(_, own)| own);
    let is_distinct = matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment == Some(DuplicateTreatment::Distinct) && list.clauses.is_empty());
    // `collect_list` would pass over DISTINCT.
    let own = if own == "collect_list" && is_distinct { "collect_set" } else { own };
    let skips_nulls = matches!(arguments, [_, Expr::Value(flag)] if matches!(flag.value, Value::Boolean(_)))
        && own.ends_with("st_value");
    let is_ordered = name == "array_agg"
        && matches!(&call.args, FunctionArguments::List(list) if !list.clauses.is_empty());
    if (own == name && !skips_nulls) || is_ordered {
        return None;
    }
    let mut renamed = Function { name: ObjectName::from(vec![Ident::new(own)]), ..call.clone() };
    if name == "listagg"
        && let FunctionArguments::List(list) = &mut renamed.args
    {
        let order = std::mem::take(&mut renamed.within_group);
        list.clauses.extend((!order.is_empty()).then_some(FunctionArgumentClause::OrderBy(order)));
    }
    if skips_nulls && let FunctionArguments::List(list) = &mut renamed.args {
        let is_true =
            list.args.pop().is_some_and(|flag| flag.to_string().eq_ignore_ascii_case("true"));
        renamed.null_treatment =
            is_true.then_some(datafusion::sql::sqlparser::ast::NullTreatment::IgnoreNulls);
    }
    Some(renamed)
}

fn like_original(mut expanded: Expr, original: &Function) -> Result<Expr> {
    let inner = match &mut expanded {
        Expr::Cast { expr, .. } => &mut **expr,
        other => other,
    };
    let Expr::Function(call) = inner else { unreachable!("each is a call") };
    if matches!(&original.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some())
    {
        return Err(Error::unsupported(format!("{} does not take DISTINCT", original.name)));
    }
    let both = |left, right| Box::new(Expr::BinaryOp { left, op: BinaryOperator::And, right });
    call.filter = call.filter.take().into_iter().chain(original.filter.clone()).reduce(both);
    call.over = original.over.clone();
    Ok(expanded)
}

/// Each unit's place among the arguments of `make_interval`, and its microseconds if those are fixed.
fn unit_of(unit: &Ident) -> Result<(usize, Option<i64>)> {
    let units = [
        ("year", None),
        ("month", None),
        ("week", Some(604_800)),
        ("day", Some(86_400)),
        ("hour", Some(3_600)),
        ("minute", Some(60)),
        ("second", Some(1)),
    ];
    let place = units.iter().position(|(name, _)| name.eq_ignore_ascii_case(&unit.value));
    place.map(|place| (place, units[place].1.map(|seconds| seconds * 1_000_000))).ok_or_else(|| {
        Error::unsupported(format!("{unit} is not YEAR, MONTH, WEEK, DAY, HOUR, MINUTE or SECOND"))
    })
}

fn time_added(unit: &Ident) -> Result<String> {
    Ok(format!(
        "CAST($2 AS TIMESTAMP) + make_interval({}CAST($1 AS INT))",
        "0, ".repeat(unit_of(unit)?.0)
    ))
}

fn time_between(unit: &Ident) -> Result<String> {
    let micros = unit_of(unit)?.1.ok_or_else(|| {
        Error::unsupported("a difference in months or years is not supported; use months_between")
    })?;
    Ok(format!(
        "(unix_micros(CAST($2 AS TIMESTAMP)) - unix_micros(CAST($1 AS TIMESTAMP))) DIV {micros}"
    ))
}

/// `schema` is a type, or the fields of a struct.
fn from_json(schema: &str) -> Result<String> {
    let as_type = |text: &str| {
        dialect::parse(&dialect::tokenize(text)?, |parser| Ok(parser.parse_data_type()?))
    };
    let data_type =
        dialect::delta_type(&as_type(schema).or_else(|_| as_type(&format!("STRUCT<{schema}>")))?)?;
    Ok(format!("TRY_CAST(try_parse_json($1) AS {})", super::type_name(&data_type.to_arrow())))
}

/// What follows the colon in `v:a.b[0]`, as `variant_get` takes it.
fn variant_path(path: &JsonPath) -> String {
    let step = |step: &JsonPathElem| match step {
        JsonPathElem::Dot { key, .. } => format!("['{key}']"),
        JsonPathElem::Bracket { key } | JsonPathElem::ColonBracket { key } => format!("[{key}]"),
    };
    ["$".to_owned()].into_iter().chain(path.path.iter().map(step)).collect()
}
