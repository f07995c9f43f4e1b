//! Number literals with Spark's types: `1.5` is a decimal, and `1.5e0` a double.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    CastKind, DataType as SqlType, ExactNumberInfo, Expr, Query, SetExpr, Value, VisitMut,
    VisitorMut,
};

use super::dialect::delta_type;

pub(crate) fn give_types(node: &mut impl VisitMut) {
    let ControlFlow::Continue(()) = node.visit(&mut Literals);
}

struct Literals;

fn without_sign(expr: &mut Expr) -> &mut Expr {
    match expr {
        Expr::UnaryOp { expr: inner, .. } | Expr::Nested(inner) => without_sign(inner),
        other => other,
    }
}

/// Makes `expr` a double if it is a number whose digits pass `test`.
fn make_double(expr: &mut Expr, test: impl Fn(&str) -> bool) {
    if let Expr::Value(literal) = expr
        && let Value::Number(digits, _) = &literal.value
        && test(digits)
    {
        let text = Box::new(Expr::value(Value::SingleQuotedString(digits.clone())));
        *expr = Expr::Cast {
            kind: CastKind::Cast,
            expr: text,
            data_type: SqlType::Double(ExactNumberInfo::None),
            format: None,
        };
    }
}

impl VisitorMut for Literals {
    type Break = Infallible;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        make_double(expr, |digits| digits.contains(['e', 'E']));
        ControlFlow::Continue(())
    }

    /// DataFusion would round a column of `VALUES` to decimals if it has both these and doubles.
    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        let SetExpr::Values(values) = &mut *query.body else { return ControlFlow::Continue(()) };
        for column in 0..values.rows.first().map_or(0, |row| row.content.len()) {
            let mut cells: Vec<_> = values
                .rows
                .iter_mut()
                .filter_map(|row| row.content.get_mut(column))
                .map(without_sign)
                .collect();
            let is_float = |cell: &&mut Expr| matches!(cell, Expr::Cast { data_type, .. } if delta_type(data_type).is_ok_and(|t| t.is_float()));
            if cells.iter().any(is_float) {
                cells.iter_mut().for_each(|cell| make_double(cell, |digits| digits.contains('.')));
            }
        }
        ControlFlow::Continue(())
    }
}
