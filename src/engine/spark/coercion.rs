//! Common types for mixed operands, where DataFusion's own choice changes values.
//!
//! It compares a double with a decimal as `decimal(30,15)`, and a timestamp with a string or a date
//! in nanoseconds, which end in 2262. This rule runs first, and casts as Spark does.

use arrow::datatypes::{DataType as ArrowType, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast, Union, cast, lit,
};
use datafusion::optimizer::AnalyzerRule;

use super::retype::with_types;
use super::{bags, overflow, substitutes};
use crate::format::value::Value;

/// Functions whose arguments all take one type.
const UNIFORM_FUNCTIONS: [&str; 6] =
    ["coalesce", "nvl", "nullif", "greatest", "least", "make_array"];

#[derive(Debug)]
pub(super) struct SparkCoercion;

impl AnalyzerRule for SparkCoercion {
    fn name(&self) -> &str {
        "spark_coercion"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> DfResult<LogicalPlan> {
        let mut changed = false;
        let coerce_node = |plan: LogicalPlan| {
            let plan = match plan {
                LogicalPlan::Union(union) => coerce_union(union)?,
                other => {
                    let (schema, names) =
                        (merge_schema(&other.inputs()), NamePreserver::new(&other));
                    other.map_expressions(|expr| {
                        let name = names.save(&expr);
                        let coerced = expr.transform_up(|expr| coerce_expr(expr, &schema))?;
                        Ok(if coerced.transformed {
                            coerced.update_data(|expr| name.restore(expr))
                        } else {
                            coerced
                        })
                    })?
                }
            };
            changed |= plan.transformed;
            let plan = if changed { plan.map_data(LogicalPlan::recompute_schema)? } else { plan };
            plan.transform_data(overflow::with_checked_sums)?
                .transform_data(bags::with_counted_copies)
        };
        plan.transform_up_with_subqueries(coerce_node).data()
    }
}

/// The type that values of these types should meet in, if DataFusion must not be left to choose.
fn common_type(types: &[ArrowType]) -> Option<ArrowType> {
    let mut known = types.iter().filter(|data_type| !data_type.is_null());
    if known.clone().all(|data_type| Some(data_type) == known.clone().next()) {
        return None;
    }
    if known.clone().all(ArrowType::is_numeric) {
        return known.any(ArrowType::is_floating).then_some(ArrowType::Float64);
    }
    if known.clone().all(|data_type| data_type.is_string() || *data_type == ArrowType::Boolean) {
        return known.find(|data_type| !data_type.is_string()).cloned();
    }
    let is_micros = |data_type: &&ArrowType| {
        matches!(data_type, ArrowType::Timestamp(TimeUnit::Microsecond, _))
    };
    let timestamp = known.clone().find(is_micros)?;
    known
        .all(|other| other == timestamp || other.is_string() || *other == ArrowType::Date32)
        .then(|| timestamp.clone())
}

fn cast_to(expr: Expr, data_type: &ArrowType) -> Expr {
    // By way of its digits, a literal becomes the very double that the same text is stored as.
    if let (Some(ScalarValue::Decimal128(Some(unscaled), _, scale @ 0..)), ArrowType::Float64) =
        (expr.as_literal(), data_type)
        && let Ok(double) =
            (Value::Decimal { unscaled: *unscaled, scale: *scale as u8 }).to_string().parse::<f64>()
    {
        return lit(double);
    }
    cast(expr, data_type.clone())
}

/// Casts `operands` to their common type with each other and with `fixed`.
fn unify(operands: Vec<&mut Expr>, fixed: Option<ArrowType>, schema: &DFSchema) -> bool {
    let Ok(mut types) =
        operands.iter().map(|operand| operand.get_type(schema)).collect::<DfResult<Vec<_>>>()
    else {
        return false;
    };
    types.extend(fixed);
    let Some(common) = common_type(&types) else { return false };
    for (operand, _) in
        operands.into_iter().zip(types).filter(|(_, data_type)| *data_type != common)
    {
        *operand = cast_to(std::mem::take(operand), &common);
    }
    true
}

fn coerce_expr(mut expr: Expr, schema: &DFSchema) -> DfResult<Transformed<Expr>> {
    if let Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field }) =
        &expr
        && *field.data_type() == ArrowType::Date32
        && value.get_type(schema).is_ok_and(|from| from.is_numeric())
    {
        return plan_err!(
            "a number is not a date; use to_date(string(n), 'yyyyMMdd') or date_from_unix_date(n)"
        );
    }
    if let Expr::ScalarFunction(call) = &expr
        && call.name() == "to_char"
        && call.args[0].get_type(schema).is_ok_and(|value| value.is_numeric())
    {
        return plan_err!("to_char formats only dates and times; for a number use format_string");
    }
    if let Some(substitute) = substitutes::of(&expr, schema) {
        return Ok(Transformed::yes(substitute));
    }
    let changed = match &mut expr {
        Expr::BinaryExpr(binary) if is_comparison(binary.op) => {
            unify(vec![&mut binary.left, &mut binary.right], None, schema)
        }
        Expr::Between(between) => {
            unify(vec![&mut between.expr, &mut between.low, &mut between.high], None, schema)
        }
        Expr::InList(list) => {
            unify([&mut *list.expr].into_iter().chain(&mut list.list).collect(), None, schema)
        }
        Expr::InSubquery(within) => {
            let listed = within
                .subquery
                .subquery
                .schema()
                .fields()
                .first()
                .map(|field| field.data_type().clone());
            let changed = unify(vec![&mut within.expr], listed, schema);
            if changed {
                let common = Some(within.expr.get_type(schema)?);
                within.subquery.subquery = with_types(within.subquery.subquery.clone(), &[common])?;
            }
            changed
        }
        Expr::Case(case) => {
            let (whens, thens): (Vec<_>, Vec<_>) = case
                .when_then_expr
                .iter_mut()
                .map(|(when, then)| (&mut **when, &mut **then))
                .unzip();
            let tested = case.expr.as_deref_mut().is_some_and(|value| {
                unify([value].into_iter().chain(whens).collect(), None, schema)
            });
            tested
                | unify(
                    thens.into_iter().chain(case.else_expr.as_deref_mut()).collect(),
                    None,
                    schema,
                )
        }
        Expr::ScalarFunction(call) if UNIFORM_FUNCTIONS.contains(&call.name()) => {
            unify(call.args.iter_mut().collect(), None, schema)
        }
        Expr::BinaryExpr(binary) if binary.op.is_numerical_operators() => {
            let is_single =
                |operand: &Expr| operand.get_type(schema).ok() == Some(ArrowType::Float32);
            (is_single(&binary.left) || is_single(&binary.right))
                && unify(vec![&mut binary.left, &mut binary.right], None, schema)
        }
        _ => false,
    };
    let checked = overflow::checked(expr, schema);
    Ok(Transformed::new_transformed(checked.data, changed || checked.transformed))
}

fn is_comparison(op: Operator) -> bool {
    use Operator::*;
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

/// Strings that meet numbers become numbers, where DataFusion makes strings of those.
fn union_type(types: &[ArrowType]) -> Option<ArrowType> {
    let mut others = types.iter().filter(|one| !one.is_string() && !one.is_null()).peekable();
    if !(types.iter().any(ArrowType::is_string)
        && others.peek().is_some()
        && others.clone().all(ArrowType::is_numeric))
    {
        return common_type(types);
    }
    Some(if others.all(ArrowType::is_integer) { ArrowType::Int64 } else { ArrowType::Float64 })
}

fn coerce_union(union: Union) -> DfResult<Transformed<LogicalPlan>> {
    let types_at = |position| {
        union
            .inputs
            .iter()
            .map(|input| input.schema().field(position).data_type().clone())
            .collect::<Vec<_>>()
    };
    let common: Vec<_> =
        (0..union.schema.fields().len()).map(|position| union_type(&types_at(position))).collect();
    if common.iter().all(Option::is_none) {
        return Ok(Transformed::no(LogicalPlan::Union(union)));
    }
    let inputs = union
        .inputs
        .into_iter()
        .map(|input| with_types(input, &common))
        .collect::<DfResult<_>>()?;
    Ok(Transformed::yes(LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?)))
}
