//! The forms of SELECT that DataFusion spells otherwise, such as `LATERAL VIEW` and `WITH ROLLUP`.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    CastKind, DataType as SqlType, Expr, Function, FunctionArg, FunctionArgExpr, GroupByExpr,
    GroupByWithModifier, Ident, LateralView, Query, Select, SelectItem, SetExpr, SetOperator,
    TableAlias, TableAliasColumnDef, TableFactor, TableWithJoins, Value, VisitMut, VisitorMut,
    visit_expressions, visit_expressions_mut,
};

use super::joins::merge_keys;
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
            TableFactor::Table { name, args: Some(call), alias, .. }
                if name.to_string().eq_ignore_ascii_case("range") =>
            {
                call.args.iter_mut().for_each(widen_arithmetic);
                name_columns(alias, "range", ["id".to_owned()].into_iter())
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        // DataFusion would pair their elements, where Spark crosses them.
        let explodes = |item: &&SelectItem| {
            matches!(item, SelectItem::UnnamedExpr(Expr::Function(call)) | SelectItem::ExprWithAlias { expr: Expr::Function(call), .. } | SelectItem::ExprWithAliases { expr: Expr::Function(call), .. }
                if call.name.to_string().to_ascii_lowercase().contains("explode"))
        };
        if select.projection.iter().filter(explodes).count() > 1 {
            return ControlFlow::Break(Error::unsupported(
                "a SELECT can explode one array; use a LATERAL VIEW, or a select, for each",
            ));
        }
        let views = std::mem::take(&mut select.lateral_views);
        flow(
            views
                .into_iter()
                .try_for_each(|view| explode(select, view))
                .and_then(|()| spread_generators(select))
                .and_then(|()| apply_modifier(&mut select.group_by))
                .map(|()| resolve_having(select)),
        )
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(match &mut *query.body {
            SetExpr::Select(select) => merge_keys(select, query.order_by.as_mut()),
            body => adapt_operands(body),
        })
    }
}

fn flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

fn adapt_operands(body: &mut SetExpr) -> Result<()> {
    match body {
        SetExpr::Select(select) => merge_keys(select, None),
        SetExpr::SetOperation { op, left, right, .. } => {
            if *op == SetOperator::Minus {
                *op = SetOperator::Except;
            }
            adapt_operands(left).and_then(|()| adapt_operands(right))
        }
        _ => Ok(()),
    }
}

/// DataFusion would pass over `WITH ROLLUP` and its like.
fn apply_modifier(group_by: &mut GroupByExpr) -> Result<()> {
    let (GroupByExpr::Expressions(_, modifiers) | GroupByExpr::All(modifiers)) = group_by;
    let modifiers = std::mem::take(modifiers);
    let sets = |keys: &[Expr]| keys.iter().map(|key| vec![key.clone()]).collect();
    match (group_by, &modifiers[..]) {
        (_, []) => {}
        (GroupByExpr::Expressions(keys, _), [GroupByWithModifier::Rollup]) => {
            *keys = vec![Expr::Rollup(sets(keys))]
        }
        (GroupByExpr::Expressions(keys, _), [GroupByWithModifier::Cube]) => {
            *keys = vec![Expr::Cube(sets(keys))]
        }
        (GroupByExpr::Expressions(keys, _), [GroupByWithModifier::GroupingSets(sets)]) => {
            *keys = vec![sets.clone()]
        }
        (_, [modifier, ..]) => {
            return Err(Error::unsupported(format!("GROUP BY cannot take {modifier} here")));
        }
    }
    Ok(())
}

/// In `SELECT sum(x) AS x ... HAVING x > 1`, the name is the alias. DataFusion takes it for the column.
fn resolve_having(select: &mut Select) {
    fn resolve(expr: &mut Expr, alias_of: &impl Fn(&Ident) -> Option<Expr>) {
        match expr {
            Expr::Identifier(name) => alias_of(name).into_iter().for_each(|value| *expr = value),
            Expr::BinaryOp { left, right, .. } => {
                [left, right].into_iter().for_each(|side| resolve(side, alias_of))
            }
            Expr::Nested(inner)
            | Expr::UnaryOp { expr: inner, .. }
            | Expr::IsNull(inner)
            | Expr::IsNotNull(inner)
            | Expr::InList { expr: inner, .. }
            | Expr::Between { expr: inner, .. } => resolve(inner, alias_of),
            _ => {}
        }
    }
    let Select { projection, group_by, having: Some(having), .. } = select else { return };
    let is_key = |name: &Ident| {
        let is_it = |key: &Expr| {
            matches!(key, Expr::Identifier(key) if key.value == name.value)
                || matches!(key, Expr::CompoundIdentifier(parts) if parts[parts.len() - 1].value == name.value)
        };
        matches!(&*group_by, GroupByExpr::Expressions(keys, _) if keys.iter().any(is_it))
    };
    resolve(having, &|name| {
        projection.iter().filter(|_| !is_key(name)).find_map(|item| match item {
            SelectItem::ExprWithAlias { expr, alias } if alias.value == name.value => {
                Some(expr.clone())
            }
            _ => None,
        })
    })
}

/// Spells out the functions that give several columns.
fn spread_generators(select: &mut Select) -> Result<()> {
    for item in std::mem::take(&mut select.projection) {
        let (call, aliases) = match &item {
            SelectItem::UnnamedExpr(Expr::Function(call)) => (Some(call), &[][..]),
            SelectItem::ExprWithAliases { expr: Expr::Function(call), aliases } => {
                (Some(call), &aliases[..])
            }
            _ => (None, &[][..]),
        };
        let Some(columns) = call.map(generated).transpose()?.flatten() else {
            select.projection.push(item);
            continue;
        };
        if !aliases.is_empty() && aliases.len() != columns.len() {
            return Err(Error::invalid(format!("{item} needs {} names", columns.len())));
        }
        for (position, (name, expr)) in columns.into_iter().enumerate() {
            let alias = aliases.get(position).cloned().unwrap_or(Ident::new(name));
            select.projection.push(SelectItem::ExprWithAlias { expr, alias });
        }
    }
    Ok(())
}

/// The columns that `call` gives, with their names, if it is a generator.
pub(crate) fn generated(call: &Function) -> Result<Option<Vec<(String, Expr)>>> {
    let (name, arguments) = name_and_arguments(call);
    let column = |name: &str, template| Ok((name.to_owned(), fill(template, &arguments)?));
    match (name.as_str(), &arguments[..]) {
        ("explode", [_]) => vec![column("col", "explode($1)")],
        ("explode_outer", [_]) => vec![column("col", "explode_outer($1)")],
        ("posexplode", [_]) => vec![
            column("pos", "unnest(CAST(range(size($1)) AS ARRAY<INT>))"),
            column("col", "explode($1)"),
        ],
        ("json_tuple", [json, keys @ ..]) => {
            let member = |(number, key): (usize, &&Expr)| {
                let value = fill(r#"get_json_object($1, concat("$['", $2, "']"))"#, &[json, key])?;
                Ok((format!("c{number}"), value))
            };
            keys.iter().enumerate().map(member).collect()
        }
        _ => return Ok(None),
    }
    .into_iter()
    .collect::<Result<_>>()
    .map(Some)
}

/// What qualifies the columns of `relation`. A subquery without a name is given `unused`.
pub(super) fn relation_name(relation: &mut TableFactor, unused: &str) -> Option<Ident> {
    if let TableFactor::Derived { alias, .. } = relation {
        name_columns(alias, unused, [].into_iter());
    }
    match relation {
        TableFactor::Table { alias: Some(own), .. }
        | TableFactor::Derived { alias: Some(own), .. } => Some(own.name.clone()),
        TableFactor::Table { name, .. } => name.0.last()?.as_ident().cloned(),
        _ => None,
    }
}

/// `FROM t LATERAL VIEW explode(a) e AS x` is `FROM (SELECT *, explode(a) AS x FROM t) AS t`.
fn explode(select: &mut Select, view: LateralView) -> Result<()> {
    let unsupported = || {
        Error::unsupported(
            "LATERAL VIEW takes explode or posexplode of an array, or json_tuple, after one table or subquery",
        )
    };
    let (Expr::Function(call), [TableWithJoins { relation, joins }]) =
        (&view.lateral_view, &mut select.from[..])
    else {
        return Err(unsupported());
    };
    let (name, _) = name_and_arguments(call);
    let name = if view.outer { format!("{name}_outer") } else { name };
    let call = Function { name: vec![Ident::new(name)].into(), ..call.clone() };
    let columns = generated(&call)?.filter(|_| joins.is_empty()).ok_or_else(unsupported)?;
    let mut derived = dialect::parse(&dialect::tokenize("(SELECT * FROM t) AS t")?, |parser| {
        Ok(parser.parse_table_factor()?)
    })?;
    if let TableFactor::Derived { subquery, alias: Some(alias), .. } = &mut derived
        && let SetExpr::Select(inner) = &mut *subquery.body
    {
        alias.name = relation_name(relation, "exploded").unwrap_or(Ident::new("exploded"));
        for (position, (name, expr)) in columns.into_iter().enumerate() {
            let alias = view.lateral_col_alias.get(position).cloned().unwrap_or(Ident::new(name));
            inner.projection.push(SelectItem::ExprWithAlias { expr, alias });
        }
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

/// Arithmetic on literals gives an INT, which DataFusion's `range` does not take.
fn widen_arithmetic(argument: &mut FunctionArg) {
    let FunctionArg::Unnamed(FunctionArgExpr::Expr(bound)) = argument else { return };
    let on_numbers = visit_expressions(&*bound, |part| match part {
        Expr::BinaryOp { .. } | Expr::UnaryOp { .. } | Expr::Nested(_) => ControlFlow::Continue(()),
        Expr::Value(own) if matches!(own.value, Value::Number(..)) => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    });
    if on_numbers.is_continue() && !matches!(bound, Expr::Value(_)) {
        let (expr, data_type) = (Box::new(bound.clone()), SqlType::BigInt(None));
        *bound = Expr::Cast { kind: CastKind::Cast, expr, data_type, format: None };
    }
}
