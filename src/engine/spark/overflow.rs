//! Makes integer overflow and division by zero errors, where DataFusion wraps around or gives
//! infinity.

use std::sync::Arc;

use arrow::array::{ArrayRef, Datum, Float64Array};
use arrow::compute::kernels::{cmp, numeric};
use arrow::datatypes::DataType as ArrowType;
use arrow::error::ArrowError;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast,
};
use datafusion::physical_expr_common::datum::apply;

use super::retype::with_types;

type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

fn checked_kernel(op: Operator) -> Option<(&'static str, Kernel)> {
    match op {
        Operator::Plus => Some(("add", numeric::add)),
        Operator::Minus => Some(("subtract", numeric::sub)),
        Operator::Multiply => Some(("multiply", numeric::mul)),
        Operator::Divide => Some(("divide", divide)),
        _ => None,
    }
}

fn divide(dividend: &dyn Datum, divisor: &dyn Datum) -> Result<ArrayRef, ArrowError> {
    let quotient = numeric::div(dividend, divisor)?;
    let is_zero = cmp::eq(divisor, &Float64Array::new_scalar(0.0))?;
    let by_zero =
        |row| quotient.is_valid(row) && is_zero.value(if divisor.get().1 { 0 } else { row });
    if is_zero.true_count() > 0 && (0..quotient.len()).any(by_zero) {
        Err(ArrowError::DivideByZero)
    } else {
        Ok(quotient)
    }
}

/// Adds longs up as decimals, which cannot overflow, and casts the totals back, which can fail.
pub(super) fn with_checked_sums(plan: LogicalPlan) -> DfResult<Transformed<LogicalPlan>> {
    let (LogicalPlan::Aggregate(_) | LogicalPlan::Window(_), [input]) = (&plan, &plan.inputs()[..])
    else {
        return Ok(Transformed::no(plan));
    };
    let (input, output, names) =
        (input.schema().clone(), plan.schema().clone(), NamePreserver::new(&plan));
    let widen = |mut expr: Expr| {
        let arguments = match &mut expr {
            Expr::AggregateFunction(call) if call.func.name() == "sum" => &mut call.params.args[..],
            Expr::WindowFunction(call) if call.fun.name() == "sum" => &mut call.params.args[..],
            _ => &mut [],
        };
        let [argument] = arguments else { return Ok(Transformed::no(expr)) };
        if argument.get_type(&input).ok() != Some(ArrowType::Int64) {
            return Ok(Transformed::no(expr));
        }
        *argument = cast(std::mem::take(argument), ArrowType::Decimal128(28, 0));
        Ok(Transformed::yes(expr))
    };
    let widened = plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(widen)?.update_data(|expr| name.restore(expr)))
    })?;
    if !widened.transformed {
        return Ok(widened);
    }
    let longs: Vec<_> = output
        .fields()
        .iter()
        .map(|field| Some(ArrowType::Int64).filter(|long| long == field.data_type()))
        .collect();
    with_types(Arc::new(widened.data.recompute_schema()?), &longs)
        .map(Arc::unwrap_or_clone)
        .map(Transformed::yes)
}

pub(super) fn checked(expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let is_integer =
        |operand: &Expr| operand.get_type(schema).is_ok_and(|data_type| data_type.is_integer());
    let result_type = match &expr {
        Expr::BinaryExpr(BinaryExpr { op: Operator::Divide, .. }) => {
            expr.get_type(schema).ok().filter(ArrowType::is_floating).map(|_| ArrowType::Float64)
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if checked_kernel(*op).is_some() && is_integer(right) && is_integer(left) =>
        {
            expr.get_type(schema).ok().filter(ArrowType::is_integer)
        }
        _ => None,
    };
    match (expr, result_type) {
        (Expr::BinaryExpr(BinaryExpr { left, op, right }), Some(result_type)) => {
            let widen = |operand: Expr| match operand.get_type(schema) {
                Ok(data_type) if data_type == result_type => operand,
                _ => cast(operand, result_type.clone()),
            };
            let function = Checked {
                op,
                result_type: result_type.clone(),
                signature: Signature::any(2, Volatility::Immutable),
            };
            Transformed::yes(ScalarUDF::from(function).call(vec![widen(*left), widen(*right)]))
        }
        (other, _) => Transformed::no(other),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    op: Operator,
    result_type: ArrowType,
    signature: Signature,
}

impl Checked {
    fn kernel(&self) -> (&'static str, Kernel) {
        checked_kernel(self.op).expect("only such operators are replaced")
    }
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        self.kernel().0
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[ArrowType]) -> DfResult<ArrowType> {
        Ok(self.result_type.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        apply(&call.args[0], &call.args[1], self.kernel().1)
    }
}
