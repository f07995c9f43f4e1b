//! Number literals with Spark's types: `1` is an INT, `1.5` a decimal, and `1.5e0` a double.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator as Op, CastKind, DataType as SqlType, ExactNumberInfo, Expr, Function,
    FunctionArg, FunctionArgExpr, FunctionArguments, Query, Select, SelectItem, SetExpr,
    TableFactor, UnaryOperator, Value, VisitMut, VisitorMut,
};

use crate::engine::dialect::delta_type;

pub(super) fn give_types(node: &mut impl VisitMut) {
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

/// Functions whose result has the type of an argument. Others may need a plain literal.
const TYPE_KEEPERS: [&str; 24] = [
    "abs",
    "array",
    "array_append",
    "array_prepend",
    "array_repeat",
    "bitwise_not",
    "coalesce",
    "first_value",
    "greatest",
    "hash",
    "if",
    "ifnull",
    "least",
    "make_array",
    "max",
    "min",
    "named_struct",
    "nullif",
    "nvl",
    "nvl2",
    "typeof",
    "try_add",
    "try_multiply",
    "try_subtract",
];

/// Where only its value counts, as in a comparison or after LIMIT, a literal can stay a BIGINT.
fn make_integer(expr: &mut Expr) {
    let (sign, number) = match &*expr {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => ("-", &**expr),
        other => ("", other),
    };
    if let Expr::Value(literal) = number
        && let Value::Number(digits, _) = &literal.value
        && format!("{sign}{digits}").parse::<i32>().is_ok()
    {
        *expr = Expr::Cast {
            kind: CastKind::Cast,
            expr: Box::new(expr.clone()),
            data_type: SqlType::Int(None),
            format: None,
        };
    } else if let Expr::Nested(inner) = expr {
        make_integer(inner)
    }
}

impl VisitorMut for Literals {
    type Break = Infallible;

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
                make_integer(expr);
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Derived { subquery, .. } = factor
            && let SetExpr::Values(values) = &mut *subquery.body
        {
            values.rows.iter_mut().flat_map(|row| &mut row.content).for_each(make_integer);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        make_double(expr, |digits| digits.contains(['e', 'E']));
        match expr {
            Expr::BinaryOp {
                left,
                op:
                    Op::Plus
                    | Op::Minus
                    | Op::Multiply
                    | Op::Modulo
                    | Op::BitwiseAnd
                    | Op::BitwiseOr
                    | Op::BitwiseXor,
                right,
            } => [left, right].into_iter().for_each(|side| make_integer(side)),
            Expr::Case { conditions, else_result, .. } => conditions
                .iter_mut()
                .map(|case| &mut case.result)
                .chain(else_result.as_deref_mut())
                .for_each(make_integer),
            Expr::Function(Function { name, args: FunctionArguments::List(list), .. })
                if TYPE_KEEPERS
                    .iter()
                    .any(|keeper| name.to_string().eq_ignore_ascii_case(keeper)) =>
            {
                for argument in &mut list.args {
                    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument {
                        make_integer(value);
                    }
                }
            }
            _ => {}
        }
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
