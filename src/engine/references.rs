//! Finds the tables that a query names, and the versions that it asks for.

use std::collections::HashSet;
use std::ops::ControlFlow;

use chrono::{DateTime, Utc};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::cast;
use datafusion::sql::sqlparser::ast::{
    self, ExprWithAlias, FunctionArg, FunctionArgExpr, Ident, ObjectName, Query, Spanned,
    TableFactor, TableVersion, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::{dialect, session};
use crate::error::{Error, Result};
use crate::format::schema::{DataType, fold_case};
use crate::format::text::parse_timestamp;
use crate::log::AsOf;

/// The word before the path in ``delta.`path` ``.
pub(super) const PATH_PREFIX: &str = "delta";
const TABLE_CHANGES: &str = "table_changes";

/// The path in ``delta.`path` ``.
pub(crate) fn table_path(name: &ObjectName) -> Result<&Ident> {
    match name.0.iter().map(|part| part.as_ident()).collect::<Vec<_>>()[..] {
        [Some(prefix), Some(path)] if prefix.value.eq_ignore_ascii_case(PATH_PREFIX) => Ok(path),
        _ => Err(Error::not_found(format!(
            "there is no table {name}; name one by its path, as in delta.`data/orders`"
        ))),
    }
}

pub(super) enum Wanted {
    Rows(Option<Box<TableVersion>>),
    /// From the first version or time, to the second if there is one.
    Changes(Vec<ast::Expr>),
}

/// A table as a query names it.
pub(super) struct Reference {
    pub path: String,
    pub span: Span,
    pub wanted: Wanted,
    /// Its name in the statement's catalog, where each version of a table is a table of its own.
    pub key: String,
}

/// Collects the tables of a query, and renames each to its key. DataFusion would ignore `AS OF`.
struct Tables {
    found: Vec<Reference>,
    /// By the caller, or by a WITH.
    defined: HashSet<String>,
}

impl VisitorMut for Tables {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let defined = query.with.iter().flat_map(|with| &with.cte_tables);
        self.defined.extend(defined.map(|table| fold_case(&table.alias.name.value)));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        self.collect(factor).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

impl Tables {
    fn collect(&mut self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { name, version, args, sample, partitions, .. } = factor else {
            return Ok(());
        };
        if sample.is_some() || !partitions.is_empty() {
            return Err(Error::unsupported("TABLESAMPLE and PARTITION are not supported in FROM"));
        }
        let word = match &name.0[..] {
            [only] => only.as_ident().map(|word| fold_case(&word.value)).unwrap_or_default(),
            _ => String::new(),
        };
        let reference = match args.take_if(|_| word == TABLE_CHANGES && version.is_none()) {
            Some(call) => changes(&call.args)?,
            None if args.is_some() || (version.is_none() && self.defined.contains(&word)) => {
                return Ok(());
            }
            None => {
                let (Ident { value: path, span, .. }, version) =
                    (table_path(name)?.clone(), version.take());
                let key =
                    version.as_ref().map_or_else(|| path.clone(), |at| format!("{path} {at}"));
                Reference { path, span, wanted: Wanted::Rows(version.map(Box::new)), key }
            }
        };
        *name =
            ObjectName::from(vec![Ident::new(PATH_PREFIX), Ident::with_quote('`', &reference.key)]);
        self.found.push(reference);
        Ok(())
    }
}

/// The arguments of `table_changes`. The table is ``delta.`path` ``, that as a string, or a path.
fn changes(arguments: &[FunctionArg]) -> Result<Reference> {
    let usage = || {
        Error::invalid(
            "table_changes takes a table, the first version or time, and optionally the last, as \
             in table_changes('data/orders', 2, 5)",
        )
    };
    let value = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(value.clone()),
        _ => Err(usage()),
    };
    let mut bounds = arguments.iter().map(value).collect::<Result<Vec<_>>>()?;
    if !(2..=3).contains(&bounds.len()) {
        return Err(usage());
    }
    let (path, span) = match bounds.remove(0) {
        ast::Expr::CompoundIdentifier(parts) => {
            let name = ObjectName::from(parts);
            table_path(&name).map(|path| (path.value.clone(), path.span))?
        }
        ast::Expr::Value(literal) => {
            let (span, text) = (literal.span(), literal.into_string().ok_or_else(usage)?);
            let name = dialect::tokenize(&text)
                .and_then(|words| dialect::parse(&words, |p| Ok(p.parse_object_name(false)?)));
            let named = name.and_then(|name| table_path(&name).cloned());
            (named.ok().filter(|path| path.quote_style.is_some()).map_or(text, |p| p.value), span)
        }
        _ => return Err(usage()),
    };
    let range: Vec<_> = bounds.iter().map(ToString::to_string).collect();
    let key = format!("{TABLE_CHANGES}({path}, {})", range.join(", "));
    Ok(Reference { path, span, wanted: Wanted::Changes(bounds), key })
}

/// The tables of `query` other than those `defined` already.
pub(super) fn collect(query: &mut ast::Statement, defined: &[&str]) -> Result<Vec<Reference>> {
    let defined = defined.iter().map(|name| fold_case(name)).collect();
    let mut tables = Tables { found: Vec::new(), defined };
    query.visit(&mut tables).break_value().map_or(Ok(tables.found), Err)
}

pub(super) fn as_of(version: Option<&TableVersion>, state: &SessionState) -> Result<AsOf> {
    match version {
        None => Ok(AsOf::Latest),
        Some(TableVersion::VersionAsOf(number)) => {
            let invalid = |_| Error::invalid(format!("{number} is not a version number"));
            number.to_string().parse().map(AsOf::Version).map_err(invalid)
        }
        Some(TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time)) => {
            constant_time(time, state).map(AsOf::Timestamp)
        }
        Some(other) => Err(Error::unsupported(format!(
            "{other} is not supported; use VERSION AS OF or TIMESTAMP AS OF"
        ))),
    }
}

/// A number is a version, and anything else a time.
pub(super) fn version_or_time(bound: &ast::Expr, state: &SessionState) -> Result<AsOf> {
    let version = match bound.to_string().parse::<f64>() {
        Ok(_) => TableVersion::VersionAsOf,
        Err(_) => TableVersion::TimestampAsOf,
    };
    as_of(Some(&version(bound.clone())), state)
}

fn constant_time(written: &ast::Expr, state: &SessionState) -> Result<DateTime<Utc>> {
    let (sql, no_columns) =
        (ExprWithAlias { expr: written.clone(), alias: None }, DFSchema::empty());
    let expr = state.create_logical_expr_from_sql_expr(sql, &no_columns)?;
    if let Some(text) = expr.as_literal().and_then(|value| value.try_as_str()?) {
        return parse_timestamp(text);
    }
    let simplifier = session::simplifier(state, no_columns.clone().into());
    let typed = simplifier.coerce(cast(expr, DataType::Timestamp.to_arrow()), &no_columns)?;
    let time = match simplifier.simplify(typed)?.as_literal() {
        Some(ScalarValue::TimestampMicrosecond(Some(micros), _)) => {
            DateTime::from_timestamp_micros(*micros)
        }
        _ => None,
    };
    time.ok_or_else(|| Error::invalid(format!("{written} is not a constant time")))
}
