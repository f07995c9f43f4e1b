//! Spells out Spark's shorthands in a syntax tree, most of them by [`super::templates`].

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, DateTimeField, DuplicateTreatment, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident, JsonPath, JsonPathElem,
    ObjectName, UnaryOperator, Value, ValueWithSpan, VisitMut, visit_expressions_mut,
};

use super::templates::{AGGREGATES, CASTS, OTHERS, RENAMED, STORABLE, Shorthand};
use crate::engine::dialect;
use crate::engine::table_name::CATALOG;
use crate::error::{Error, Result};
use crate::format::time_pattern::TimePattern;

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
