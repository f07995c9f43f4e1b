//! `JOIN ... USING` has one column for each key, which comes first and holds the value of whichever
//! side has one. DataFusion leaves the left side's in its place.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    ExceptSelectItem, Expr, Ident, Join, JoinConstraint, JoinOperator, OrderBy, Query, Select,
    SelectItem, SelectItemQualifiedWildcardKind, TableFactor, TableWithJoins, VisitMut, VisitorMut,
    WildcardAdditionalOptions,
};

use super::selects::relation_name;
use super::shorthands::fill;
use crate::error::{Error, Result};
use crate::format::schema::fold_case;

struct Key {
    name: Ident,
    value: Expr,
    /// The columns that it stands for.
    sources: Vec<Expr>,
    /// Whether its value may come from another table than the first.
    is_merged: bool,
}

fn is_same(a: &Ident, b: &Ident) -> bool {
    fold_case(&a.value) == fold_case(&b.value)
}

#[derive(Clone, Copy, PartialEq)]
enum Kept {
    Left,
    Right,
    Both,
}

fn constraint_of(join: &mut JoinOperator) -> Option<(&mut JoinConstraint, Kept)> {
    use JoinOperator::*;
    // DataFusion knows these only with their side.
    match join {
        Semi(on) => *join = LeftSemi(on.clone()),
        Anti(on) => *join = LeftAnti(on.clone()),
        _ => {}
    }
    match join {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) => Some((on, Kept::Left)),
        Right(on) | RightOuter(on) => Some((on, Kept::Right)),
        FullOuter(on) => Some((on, Kept::Both)),
        _ => None,
    }
}

fn needs_on() -> Error {
    Error::unsupported(
        "this outer join needs ON: USING and NATURAL cannot tell here which table has the column",
    )
}

/// The keys of a chain of joins, those of the last join first.
fn keys_of(from: &mut TableWithJoins) -> Result<Vec<Key>> {
    let mut keys: Vec<Key> = Vec::new();
    for (position, Join { relation, join_operator, .. }) in from.joins.iter_mut().enumerate() {
        let Some((constraint, kept)) = constraint_of(join_operator) else { continue };
        let names = match constraint {
            JoinConstraint::Using(names) => names,
            JoinConstraint::Natural
                if kept != Kept::Left || keys.iter().any(|key| key.is_merged) =>
            {
                return Err(needs_on());
            }
            _ => continue,
        };
        let column = |table: &mut TableFactor, number, name: &Ident| {
            let table = relation_name(table, &format!("joined_{number}"))?;
            Some(Expr::CompoundIdentifier(vec![table, name.clone()]))
        };
        let (mut own, mut equalities, mut follows_merge) = (Vec::new(), Vec::new(), false);
        for name in names.iter().filter_map(|name| name.0.last()?.as_ident()) {
            let earlier = keys.iter().position(|key| is_same(&key.name, name));
            let earlier = earlier.map(|at| keys.remove(at));
            let was_merged = earlier.as_ref().is_some_and(|key| key.is_merged);
            let first = if position == 0 { column(&mut from.relation, 0, name) } else { None };
            let first = first.unwrap_or_else(|| Expr::Identifier(name.clone()));
            let (left, mut sources) =
                earlier.map_or((first.clone(), vec![first]), |key| (key.value, key.sources));
            let right = column(relation, position + 1, name);
            let value = match (kept, &right) {
                (Kept::Left, _) => left.clone(),
                (Kept::Right, Some(right)) => right.clone(),
                (Kept::Both, Some(right)) if !matches!(left, Expr::Identifier(_)) => {
                    fill("coalesce($1, $2)", &[&left, right])?
                }
                _ => return Err(needs_on()),
            };
            sources.push(right.clone().unwrap_or_else(|| Expr::Identifier(name.clone())));
            follows_merge |= was_merged;
            equalities.push((left, right));
            own.push(Key {
                name: name.clone(),
                value,
                sources,
                is_merged: was_merged || kept != Kept::Left,
            });
        }
        if follows_merge {
            let all = equalities.iter().try_fold(fill("true", &[])?, |all, (left, right)| {
                fill("$1 AND $2 = $3", &[&all, left, right.as_ref().ok_or_else(needs_on)?])
            });
            *constraint = JoinConstraint::On(all?);
        }
        keys.splice(0..0, own);
    }
    Ok(keys)
}

/// Puts each key's value in the place of its name, outside subqueries.
struct Substitute<'a> {
    keys: &'a [Key],
    depth: usize,
}

impl VisitorMut for Substitute<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let (Expr::Identifier(name), 0) = (&*expr, self.depth)
            && let Some(key) = self.keys.iter().find(|key| is_same(&key.name, name))
        {
            *expr = key.value.clone();
        }
        ControlFlow::Continue(())
    }
}

fn named(key: &Key) -> SelectItem {
    if key.is_merged {
        SelectItem::ExprWithAlias { expr: key.value.clone(), alias: key.name.clone() }
    } else {
        SelectItem::UnnamedExpr(key.value.clone())
    }
}

/// `t.* EXCEPT (its keys)` for each table, if it is known which tables have the keys.
fn other_columns(from: &mut [TableWithJoins], keys: &[Key]) -> Option<Vec<SelectItem>> {
    let sources: Vec<_> = keys.iter().flat_map(|key| &key.sources).collect();
    let parts = |source: &&Expr| match source {
        Expr::CompoundIdentifier(parts) => Some((parts[0].clone(), parts[1].clone())),
        _ => None,
    };
    let sources = sources.iter().map(parts).collect::<Option<Vec<_>>>()?;
    let [TableWithJoins { relation, joins }] = from else { return None };
    let mut tables = vec![relation];
    for join in joins {
        constraint_of(&mut join.join_operator)?;
        tables.push(&mut join.relation);
    }
    let wildcard = |(number, table)| {
        let table = relation_name(table, &format!("joined_{number}"))?;
        let mut own = sources.iter().filter(|(of, _)| *of == table).map(|(_, key)| key.clone());
        let opt_except = own.next().map(|first_element| ExceptSelectItem {
            first_element,
            additional_elements: own.collect(),
        });
        Some(SelectItem::QualifiedWildcard(
            SelectItemQualifiedWildcardKind::ObjectName(vec![table].into()),
            WildcardAdditionalOptions { opt_except, ..Default::default() },
        ))
    };
    tables.into_iter().enumerate().map(wildcard).collect()
}

fn spell_out(select: &mut Select, keys: &[Key]) -> Result<()> {
    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::UnnamedExpr(Expr::Identifier(ref name))
                if let Some(key) =
                    keys.iter().find(|key| key.is_merged && is_same(&key.name, name)) =>
            {
                select.projection.push(named(key))
            }
            SelectItem::Wildcard(ref options)
                if options.to_string().is_empty()
                    && let Some(others) = other_columns(&mut select.from, keys) =>
            {
                select.projection.extend(keys.iter().map(named).chain(others))
            }
            SelectItem::Wildcard(_) if keys.iter().any(|key| key.is_merged) => {
                return Err(needs_on());
            }
            other => select.projection.push(other),
        }
    }
    Ok(())
}

pub(super) fn merge_keys(select: &mut Select, order: Option<&mut OrderBy>) -> Result<()> {
    let mut keys = Vec::new();
    for from in &mut select.from {
        keys.extend(keys_of(from)?);
    }
    if keys.is_empty() {
        return Ok(());
    }
    spell_out(select, &keys)?;
    let _ = select.visit(&mut Substitute { keys: &keys, depth: 0 });
    // A name in ORDER BY is first that of a result column.
    keys.retain(|key| {
        !select.projection.iter().any(|item| {
            matches!(item, SelectItem::ExprWithAlias { alias, .. } if is_same(alias, &key.name))
        })
    });
    if let Some(order) = order {
        let _ = order.visit(&mut Substitute { keys: &keys, depth: 0 });
    }
    Ok(())
}
