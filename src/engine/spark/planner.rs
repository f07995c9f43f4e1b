//! The choices that depend on types, made as DataFusion plans each expression.

use std::sync::Arc;

use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, FieldRef};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result as DfResult;
use datafusion::functions_nested::expr_fn::{array_concat, array_reverse};
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr, RawScalarExpr, TypePlanner,
};
use datafusion::logical_expr::{
    Expr, ExprSchemable, GetFieldAccess, Operator, ScalarUDF, binary_expr, cast, lit, try_cast,
    when,
};
use datafusion::sql::sqlparser::ast::{BinaryOperator, DataType as SqlType};
use datafusion_spark::function::string;

use super::builtin::function;
use super::{arithmetic, elements, json};
use crate::engine::dialect::delta_type;
use crate::format::variant;

const LENIENT: [(&str, Operator); 3] = [
    ("try_add", Operator::Plus),
    ("try_subtract", Operator::Minus),
    ("try_multiply", Operator::Multiply),
];

/// Only names: [`Spark`] puts arithmetic in their place.
pub(super) fn lenient_operators() -> [Arc<ScalarUDF>; 3] {
    LENIENT.map(|(name, _)| {
        function(
            name,
            0..=0,
            |_| Ok(ArrowType::Null),
            |_| Err(crate::Error::invalid("it takes two numbers")),
        )
    })
}

#[derive(Debug)]
pub(super) struct Spark;

impl TypePlanner for Spark {
    fn plan_type_field(&self, sql_type: &SqlType) -> DfResult<Option<FieldRef>> {
        // DataFusion's own strings are views, which are faster.
        let data_type =
            delta_type(sql_type).ok().map(|t| t.to_arrow()).filter(|t| *t != ArrowType::Utf8);
        Ok(data_type.map(|data_type| Arc::new(ArrowField::new("", data_type, true))))
    }
}

impl ExprPlanner for Spark {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> DfResult<PlannerResult<RawBinaryExpr>> {
        let op = match expr.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Modulo => Operator::Modulo,
            BinaryOperator::MyIntegerDivide => Operator::IntegerDivide,
            _ => return Ok(PlannerResult::Original(expr)),
        };
        Ok(arithmetic::plan(&expr.left, op, &expr.right, schema)
            .map_or(PlannerResult::Original(expr), PlannerResult::Planned))
    }

    fn plan_field_access(
        &self,
        access: RawFieldAccessExpr,
        _: &DFSchema,
    ) -> DfResult<PlannerResult<RawFieldAccessExpr>> {
        Ok(match access.field_access {
            GetFieldAccess::ListIndex { key } => {
                PlannerResult::Planned(elements::subscript().call(vec![access.expr, *key]))
            }
            _ => PlannerResult::Original(access),
        })
    }

    /// `SUBSTRING` has a syntax of its own, which does not go by the function's name.
    fn plan_substring(&self, args: Vec<Expr>) -> DfResult<PlannerResult<Vec<Expr>>> {
        Ok(PlannerResult::Planned(string::substring().call(args)))
    }

    fn plan_scalar(
        &self,
        call: RawScalarExpr,
        schema: &DFSchema,
    ) -> DfResult<PlannerResult<RawScalarExpr>> {
        let lenient = LENIENT.iter().find(|(name, _)| *name == call.func.name());
        let is_list = |value: &Expr| matches!(value.get_type(schema), Ok(ArrowType::List(_)));
        Ok(PlannerResult::Planned(match (call.func.name(), &call.args[..], lenient) {
            ("to_json", [value], _)
                if value
                    .get_type(schema)
                    .is_ok_and(|own| own.is_nested() && !variant::is_marked(&own)) =>
            {
                json::of_nested().call(call.args)
            }
            ("reverse", [list], _) if is_list(list) => array_reverse(list.clone()),
            ("generate_series", [first, last], _) if first.get_type(schema)?.is_temporal() => {
                let a_day = lit(ScalarValue::new_interval_mdn(0, 1, 0));
                call.func.call(vec![first.clone(), last.clone(), a_day])
            }
            ("concat", [list, ..], _) if is_list(list) => {
                let is_whole = call.args.iter().map(|list| list.clone().is_not_null());
                let is_whole = is_whole.fold(lit(true), Expr::and);
                when(is_whole, array_concat(call.args)).end()?
            }
            ("round", [value, digits @ ..], _)
                if let Some(to) =
                    arithmetic::rounded_type(&value.get_type(schema)?, digits.first()) =>
            {
                cast(call.func.call(call.args), to)
            }
            (_, [left, right], Some((_, op))) => {
                let plain = arithmetic::plan(left, *op, right, schema).unwrap_or(binary_expr(
                    left.clone(),
                    *op,
                    right.clone(),
                ));
                // No product of two longs overflows a decimal.
                let wide = |operand: &Expr| cast(operand.clone(), ArrowType::Decimal128(19, 0));
                match plain.get_type(schema)? {
                    whole if whole.is_integer() => {
                        try_cast(binary_expr(wide(left), *op, wide(right)), whole)
                    }
                    _ => plain,
                }
            }
            _ => return Ok(PlannerResult::Original(call)),
        }))
    }
}
