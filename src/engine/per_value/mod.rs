//! Computes a costly function of one column once for each of its values, not for each row. Most
//! columns of dates have few values, and many of strings.

mod function;
mod numbering;

use std::collections::HashMap;

use arrow::datatypes::{DataType as ArrowType, Schema as ArrowSchema};
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, ScalarUDF};

use self::function::PerValue;

/// These take less time than looking their result up does.
const CHEAP: &[&str] = &[
    "coalesce",
    "date_add",
    "date_diff",
    "date_sub",
    "greatest",
    "least",
    "nullif",
    "nvl",
    "octet_length",
    "starts_with",
    "text_length",
];

/// It hides the calls from the optimizer, so it comes after that.
pub(super) fn rewrite(plan: LogicalPlan, session: &dyn Session) -> DfResult<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|step| {
        if !matches!(
            step,
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Aggregate(_)
        ) {
            return Ok(Transformed::no(step));
        }
        let (schema, names) = (step.inputs()[0].schema().clone(), NamePreserver::new(&step));
        step.map_expressions(|whole| {
            // Its keys are told apart by their names.
            if matches!(whole, Expr::GroupingSet(_)) {
                return Ok(Transformed::no(whole));
            }
            let rewritten = whole.clone().transform_down(|part| {
                Ok(match per_value(&part, &schema, session) {
                    Some(call) => Transformed::new(call, true, TreeNodeRecursion::Jump),
                    None => Transformed::no(part),
                })
            })?;
            // That a CASE is never NULL may be known only from what the call would hide.
            if !rewritten.transformed
                || rewritten.data.nullable(&schema)? != whole.nullable(&schema)?
            {
                return Ok(Transformed::no(whole));
            }
            Ok(Transformed::yes(names.save(&whole).restore(rewritten.data)))
        })
    });
    Ok(rewritten?.data)
}

fn is_costly(expr: &Expr) -> bool {
    match expr {
        Expr::ScalarFunction(call) => !CHEAP.contains(&call.name()),
        Expr::Cast(cast) => {
            cast.field.data_type().is_string() && matches!(*cast.expr, Expr::Column(_))
        }
        _ => false,
    }
}

/// Whether the same arguments give it the same result in any row.
fn is_pure(expr: &Expr) -> bool {
    use Expr::*;
    match expr {
        ScalarFunction(call) => !call.args.is_empty() && !expr.is_volatile_node(),
        Column(_) | Literal(..) | Cast(_) | TryCast(_) | BinaryExpr(_) | Case(_) | Like(_) => true,
        InList(_) | Not(_) | Negative(_) | IsNull(_) | IsNotNull(_) => true,
        _ => false,
    }
}

fn per_value(expr: &Expr, schema: &DFSchema, session: &dyn Session) -> Option<Expr> {
    if !is_costly(expr) || expr.exists(|part| Ok(!is_pure(part))).ok()? {
        return None;
    }
    let [column] = Vec::from_iter(expr.column_refs())[..] else { return None };
    let (table, field) = schema.qualified_field_from_column(column).ok()?;
    match field.data_type() {
        ArrowType::Date32 => {}
        ArrowType::Utf8View if !matches!(expr, Expr::Cast(_)) => {}
        _ => return None,
    }
    let alone = vec![(table.cloned(), field.clone())];
    let alone = DFSchema::new_with_metadata(alone, HashMap::new()).ok()?;
    let compiled = session.create_physical_expr(expr.clone(), &alone).ok()?;
    let result = expr.to_field(schema).ok()?.1;
    if compiled.data_type(alone.as_arrow()).ok()? != *result.data_type() {
        return None;
    }
    let input = ArrowSchema::new(vec![field.as_ref().clone().with_nullable(true)]);
    let function = PerValue::new(expr, compiled, input.into(), result);
    Some(ScalarUDF::from(function).call(vec![Expr::Column(column.clone())]))
}
