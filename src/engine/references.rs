//! Finds the tables that a query names, and the versions that it asks for.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, Query, Spanned,
    TableAlias, TableFactor, TableVersion, VisitMut, VisitorMut, visit_expressions_mut,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::dialect;
use super::table_name::{DELTA, TableName};
use crate::error::{Error, Result};
use crate::format::schema::{fold_case, same_name};

const TABLE_CHANGES: &str = "table_changes";

pub(super) enum Wanted {
    Rows(Option<Box<TableVersion>>),
    /// From the first version or time, to the second if there is one.
    Changes(Vec<Expr>),
}

/// A table as a query names it.
pub(super) struct Reference {
    pub name: TableName,
    /// From `WITH (key = value)`.
    pub options: Vec<(String, String)>,
    /// Of its path, whose letter case counts.
    pub span: Option<Span>,
    pub wanted: Wanted,
    /// Its name in the statement's catalog, where each version of a table is a table of its own.
    pub key: String,
}

/// The tables that a WITH defines, of which the first `visible` can be named yet.
struct Scope {
    names: Vec<String>,
    visible: usize,
}

/// Collects the tables of a query, and renames each to its key. DataFusion would ignore `AS OF`.
struct Tables {
    found: Vec<Reference>,
    scopes: Vec<Scope>,
}

impl VisitorMut for Tables {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let defined = query.with.iter().flat_map(|with| &with.cte_tables);
        let names = defined.map(|table| fold_case(&table.alias.name.value)).collect();
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        self.scopes.push(Scope { names, visible: is_recursive.into() });
        ControlFlow::Continue(())
    }

    /// The first queries within a query are those of its WITH, in order.
    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.scopes.pop();
        self.scopes.last_mut().into_iter().for_each(|outer| outer.visible += 1);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        self.collect(factor).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

impl Tables {
    fn collect(&mut self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Table {
            name, alias, version, args, sample, partitions, with_hints, ..
        } = factor
        else {
            return Ok(());
        };
        if sample.is_some() || !partitions.is_empty() {
            return Err(Error::unsupported("TABLESAMPLE and PARTITION are not supported in FROM"));
        }
        let word = match &name.0[..] {
            [only] => only.as_ident().map(|word| fold_case(&word.value)).unwrap_or_default(),
            _ => String::new(),
        };
        let is_defined = self
            .scopes
            .iter()
            .any(|scope| scope.names.iter().take(scope.visible).any(|name| *name == word));
        let reference = match args.take_if(|_| word == TABLE_CHANGES && version.is_none()) {
            Some(call) => changes(&call.args)?,
            None if args.is_some() || (version.is_none() && is_defined) => return Ok(()),
            None => {
                let (table, version, last) = (
                    TableName::of(name)?,
                    version.take(),
                    name.0.last().and_then(|part| part.as_ident()),
                );
                let options = with_hints.drain(..).map(option).collect::<Result<Vec<_>>>()?;
                let mut key = match &table {
                    TableName::Path { format, path } if format == DELTA => path.clone(),
                    other => {
                        let own = last.map(|last| TableAlias {
                            explicit: true,
                            name: last.clone(),
                            columns: Vec::new(),
                            at: None,
                        });
                        *alias = alias.take().or(own);
                        other.to_string()
                    }
                };
                key.extend(
                    version
                        .iter()
                        .map(|at| format!(" {at}"))
                        .chain(options.iter().map(|option| format!(" {option:?}"))),
                );
                let span =
                    last.map(|path| path.span).filter(|_| matches!(table, TableName::Path { .. }));
                Reference {
                    name: table,
                    options,
                    span,
                    wanted: Wanted::Rows(version.map(Box::new)),
                    key,
                }
            }
        };
        *name = ObjectName::from(vec![Ident::new(DELTA), Ident::with_quote('`', &reference.key)]);
        self.found.push(reference);
        Ok(())
    }
}

fn option(hint: Expr) -> Result<(String, String)> {
    match hint {
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
            Ok((dialect::plain_text(*left), dialect::plain_text(*right)))
        }
        other => Err(Error::invalid(format!("{other} is not an option such as header = false"))),
    }
}

/// The arguments of `table_changes`. The table is a name, that as a string, or a path.
fn changes(arguments: &[FunctionArg]) -> Result<Reference> {
    let usage = || {
        Error::invalid(
            "table_changes takes a table, the first version or time, and optionally the last, as in table_changes('data/orders', 2, 5)",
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
    let mut options = Vec::new();
    let (name, span) = match bounds.remove(0) {
        Expr::Identifier(name) => (TableName::of_parts(&[name.value])?, name.span),
        Expr::CompoundIdentifier(parts) => {
            (TableName::of(&ObjectName::from(parts.clone()))?, parts[parts.len() - 1].span)
        }
        Expr::Value(literal) => {
            let (span, path) = (literal.span(), literal.into_string().ok_or_else(usage)?);
            let name = match dialect::tokenize(&path)
                .and_then(|words| dialect::parse(&words, TableName::parse))
            {
                Ok(name @ TableName::Path { .. }) if path.contains('`') => name,
                Ok(name @ TableName::Named { .. }) => {
                    options.push((OR_PATH.to_owned(), path));
                    name
                }
                _ => TableName::Path { format: DELTA.into(), path },
            };
            (name, span)
        }
        _ => return Err(usage()),
    };
    let range: Vec<_> = bounds.iter().map(ToString::to_string).collect();
    let key = format!("{TABLE_CHANGES}({name}, {})", range.join(", "));
    Ok(Reference { name, options, span: Some(span), wanted: Wanted::Changes(bounds), key })
}

/// The option of a reference whose text may be a path as well as a name.
pub(super) const OR_PATH: &str = "or the path";

/// The tables of `query` other than those `defined` already.
pub(super) fn collect(query: &mut ast::Statement, defined: &[&str]) -> Result<Vec<Reference>> {
    let names: Vec<_> = defined.iter().map(|name| fold_case(name)).collect();
    let mut tables =
        Tables { found: Vec::new(), scopes: vec![Scope { visible: names.len(), names }] };
    query.visit(&mut tables).break_value().map_or(Ok(()), Err)?;
    // DataFusion knows `sales.orders.id` only as `orders.id`.
    let _ = visit_expressions_mut(query, |expr| {
        if let Expr::CompoundIdentifier(parts) = expr
            && let [database, table, _, ..] = &parts[..]
        {
            let is_it = |found: &Reference| matches!(&found.name, TableName::Named { database: Some(own), name } if same_name(own, &database.value) && same_name(name, &table.value));
            if tables.found.iter().any(is_it) {
                parts.remove(0);
            }
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(tables.found)
}
