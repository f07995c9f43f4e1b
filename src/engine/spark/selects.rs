//! The forms of SELECT that DataFusion spells otherwise: `LATERAL VIEW`, `VALUES` and `range`.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, LateralView, Select, SelectItem, SetExpr, TableAlias, TableAliasColumnDef,
    TableFactor, TableWithJoins, VisitMut, VisitorMut, visit_expressions_mut,
};

use super::shorthands::{fill, name_and_arguments};
use crate::engine::dialect;
use crate::error::{Error, Result};

pub(super) fn adapt(node: &mut impl VisitMut) -> Result<()> {
    node.visit(&mut Selects).break_value().map_or(Ok(()), Err)
}

struct Selects;

fn name_columns(alias: &mut Option<TableAlias>, table: &str, names: impl Iterator<Item = String>) {
    let alias = alias.get_or_insert_with(|| TableAlias {
        explicit: true,
        name: Ident::new(table),
        columns: Vec::new(),
        at: None,
    });
    if alias.columns.is_empty() {
        alias.columns = names.map(TableAliasColumnDef::from_name).collect();
    }
}

impl VisitorMut for Selects {
    type Break = Error;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        match factor {
            TableFactor::Derived { subquery, alias, .. } => {
                if let SetExpr::Values(values) = &*subquery.body {
                    let width = values.rows.first().map_or(0, |row| row.content.len());
                    name_columns(alias, "inline", (1..=width).map(|number| format!("col{number}")));
                }
            }
            TableFactor::Table { name, args: Some(_), alias, .. }
                if name.to_string().eq_ignore_ascii_case("range") =>
            {
                name_columns(alias, "range", ["id".to_owned()].into_iter())
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        let views = std::mem::take(&mut select.lateral_views);
        views
            .into_iter()
            .try_for_each(|view| explode(select, view))
            .map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

/// `FROM t LATERAL VIEW explode(a) e AS x` is `FROM (SELECT *, explode(a) AS x FROM t) AS t`.
fn explode(select: &mut Select, view: LateralView) -> Result<()> {
    let unsupported = || {
        Error::unsupported("LATERAL VIEW takes explode of an array, after one table or subquery")
    };
    let (Expr::Function(call), [TableWithJoins { relation, joins }]) =
        (&view.lateral_view, &mut select.from[..])
    else {
        return Err(unsupported());
    };
    let (name, arguments) = name_and_arguments(call);
    let template = match (name.as_str(), &view.lateral_col_alias[..]) {
        _ if !joins.is_empty() || arguments.len() != 1 => return Err(unsupported()),
        ("explode", [] | [_]) if !view.outer => "explode($1)",
        ("explode" | "explode_outer", [] | [_]) => "explode_outer($1)",
        _ => return Err(unsupported()),
    };
    let column = view.lateral_col_alias.first().cloned().unwrap_or(Ident::new("col"));
    let mut derived = dialect::parse(&dialect::tokenize("(SELECT * FROM t) AS t")?, |parser| {
        Ok(parser.parse_table_factor()?)
    })?;
    if let TableFactor::Derived { subquery, alias: Some(alias), .. } = &mut derived
        && let SetExpr::Select(inner) = &mut *subquery.body
    {
        alias.name = match &*relation {
            TableFactor::Table { alias: Some(own), .. }
            | TableFactor::Derived { alias: Some(own), .. } => own.name.clone(),
            TableFactor::Table { name, .. } => {
                name.0.last().and_then(|part| part.as_ident()).cloned().ok_or_else(unsupported)?
            }
            _ => Ident::new("exploded"),
        };
        inner
            .projection
            .push(SelectItem::ExprWithAlias { expr: fill(template, &arguments)?, alias: column });
        inner.from[0].relation = relation.clone();
    }
    *relation = derived;
    let view_name = view
        .lateral_view_name
        .0
        .last()
        .and_then(|part| part.as_ident())
        .map(|name| name.value.clone());
    let _ = visit_expressions_mut(select, |expr| {
        if let Expr::CompoundIdentifier(parts) = expr
            && Some(&parts[0].value) == view_name.as_ref()
        {
            *expr = if let [_, only] = &parts[..] {
                Expr::Identifier(only.clone())
            } else {
                Expr::CompoundIdentifier(parts.split_off(1))
            };
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(())
}
