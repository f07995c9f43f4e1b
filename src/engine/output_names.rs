//! The names of a query's result columns: as they were typed, and each different.

use std::collections::{HashMap, HashSet};

use datafusion::sql::sqlparser::ast::{self, Expr, Ident, Select, SelectItem, SetExpr};

use super::spark::generated;
use crate::format::schema::fold_case;

/// The SELECTs whose columns are the result's. The first gives the names.
fn outermost(body: &mut SetExpr) -> Vec<&mut Select> {
    match body {
        SetExpr::Select(select) => vec![select],
        SetExpr::Query(inner) => outermost(&mut inner.body),
        SetExpr::SetOperation { left, right, .. } => {
            outermost(left).into_iter().chain(outermost(right)).collect()
        }
        _ => Vec::new(),
    }
}

fn selects(statement: &mut ast::Statement) -> Vec<&mut Select> {
    match statement {
        ast::Statement::Query(query) => outermost(&mut query.body),
        ast::Statement::Explain { statement, .. } => selects(statement),
        _ => Vec::new(),
    }
}

/// `name`, with a number after it if it is taken.
fn unused(name: &str, taken: &mut HashSet<String>) -> String {
    let numbered = (1..).map(|number| format!("{name}_{number}"));
    [name.to_owned()]
        .into_iter()
        .chain(numbered)
        .find(|name| taken.insert(fold_case(name)))
        .expect("there is no last number")
}

/// Names each expression by its SQL text. DataFusion's own names show its internals, and it refuses
/// `id, CAST(id AS STRING)` because they are the same.
pub(super) fn name_expressions(statement: &mut ast::Statement) {
    for select in selects(statement) {
        let mut taken = HashSet::new();
        for item in &mut select.projection {
            let SelectItem::UnnamedExpr(expr) = item else { continue };
            let name = match &*expr {
                Expr::Identifier(name) if taken.insert(fold_case(&name.value)) => continue,
                Expr::Identifier(name) => name.value.clone(),
                Expr::CompoundIdentifier(parts) => match &parts[parts.len() - 1].value {
                    name if taken.insert(fold_case(name)) => continue,
                    name => name.clone(),
                },
                Expr::Function(call) if matches!(generated(call), Ok(Some(_))) => continue,
                other => other.to_string(),
            };
            *item = SelectItem::ExprWithAlias {
                expr: expr.clone(),
                alias: Ident::with_quote('`', unused(&name, &mut taken)),
            };
        }
    }
}

/// Gives the result's columns their final names, from first to last.
pub(super) struct OutputNames {
    /// The `AS` names as they were typed, by their folded form.
    aliases: HashMap<String, String>,
    /// The last part of each name with dots, which DataFusion spells `t.s[field]` for a struct.
    fields: Vec<String>,
    taken: HashSet<String>,
}

impl OutputNames {
    pub fn of(statement: &mut ast::Statement) -> Self {
        let alias = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { alias, .. } => {
                Some((fold_case(&alias.value), alias.value.clone()))
            }
            _ => None,
        };
        let items =
            selects(statement).first().map(|select| select.projection.clone()).unwrap_or_default();
        let aliases = items.iter().filter_map(alias).collect();
        let field = |item: &SelectItem| match item {
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => {
                Some(fold_case(&parts.last()?.value))
            }
            _ => None,
        };
        let fields = items.iter().filter_map(field).collect();
        Self { aliases, fields, taken: HashSet::new() }
    }

    pub fn next(&mut self, planned: &str) -> String {
        let field = planned
            .strip_suffix(']')
            .and_then(|path| path.rsplit_once('['))
            .map(|(_, field)| field);
        let field = field.filter(|field| self.fields.contains(&fold_case(field)));
        let alias = self.aliases.get(&fold_case(planned)).map(String::as_str);
        unused(alias.or(field).unwrap_or(planned), &mut self.taken)
    }
}
