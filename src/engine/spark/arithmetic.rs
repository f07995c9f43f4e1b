//! The types that arithmetic works in, and decimal results that DataFusion would truncate.

use std::sync::Arc;

use arrow::array::{Array, ArrowNativeTypeOp, AsArray, Decimal128Array};
use arrow::datatypes::{DataType as ArrowType, Decimal128Type, i256};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{
    Cast, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, binary_expr, cast,
};

use super::times;
use crate::error::Error;
use crate::format::schema::DataType;

const MAX_PRECISION: i32 = 38;
/// What a result's scale is cut to, at the least, when it has too many digits.
const MIN_SCALE: i32 = 6;

/// An operand's precision and scale as a decimal. An integer literal has just its own digits.
fn digits_of(operand: &Expr, data_type: &ArrowType) -> Option<(i32, i32)> {
    Some(match (whole_literal(operand), data_type) {
        (Some(number), ArrowType::Int32 | ArrowType::Int64) => {
            (number.unsigned_abs().to_string().len() as i32, 0)
        }
        (_, ArrowType::Decimal128(precision, scale)) => ((*precision).into(), (*scale).into()),
        (_, ArrowType::Int8) => (3, 0),
        (_, ArrowType::Int16) => (5, 0),
        (_, ArrowType::Int32) => (10, 0),
        (_, ArrowType::Int64) => (20, 0),
        _ => return None,
    })
}

fn whole_literal(operand: &Expr) -> Option<i64> {
    match operand {
        Expr::Cast(Cast { expr, field }) if *field.data_type() == ArrowType::Int32 => {
            whole_literal(expr)
        }
        Expr::Literal(ScalarValue::Int64(number), _) => *number,
        _ => None,
    }
}

/// What a decimal becomes when it is rounded to a constant number of digits.
pub(super) fn rounded_type(own: &ArrowType, digits: Option<&Expr>) -> Option<ArrowType> {
    let ArrowType::Decimal128(precision, scale) = *own else { return None };
    let digits = digits.map_or(Some(0), whole_literal)?.clamp(-37, 38) as i32;
    let (whole, kept) =
        (i32::from(precision) - i32::from(scale) + 1, digits.clamp(0, scale.into()));
    Some(decimal(((whole + kept).max(1 - digits).min(MAX_PRECISION), kept)))
}

fn decimal((precision, scale): (i32, i32)) -> ArrowType {
    ArrowType::Decimal128(precision as u8, scale as i8)
}

fn within_bounds((precision, scale): (i32, i32)) -> (i32, i32) {
    (precision.min(MAX_PRECISION), scale.min((MAX_PRECISION - (precision - scale)).max(MIN_SCALE)))
}

/// `left op right`, if DataFusion must not be left to plan it. `Operator::IntegerDivide` is `DIV`.
pub(super) fn plan(left: &Expr, op: Operator, right: &Expr, schema: &DFSchema) -> Option<Expr> {
    let (a, b) = (left.get_type(schema).ok()?, right.get_type(schema).ok()?);
    let as_type = |operand: &Expr, own: &ArrowType, to: &ArrowType| {
        if own == to { operand.clone() } else { cast(operand.clone(), to.clone()) }
    };
    let both_as =
        |to: ArrowType, op| binary_expr(as_type(left, &a, &to), op, as_type(right, &b, &to));
    if op == Operator::IntegerDivide {
        let quotient =
            || plan(left, Operator::Divide, right, schema).unwrap_or(left.clone() / right.clone());
        return Some(if a.is_integer() && b.is_integer() {
            both_as(ArrowType::Int64, Operator::Divide)
        } else {
            cast(quotient(), ArrowType::Int64)
        });
    }
    let is_plain = |one: &ArrowType| one.is_integer() || one.is_null();
    if (a.is_string() && (b.is_numeric() || b.is_string())) || (b.is_string() && a.is_numeric()) {
        let is_whole = (a.is_integer() || b.is_integer()) && op != Operator::Divide;
        return Some(both_as(if is_whole { ArrowType::Int64 } else { ArrowType::Float64 }, op));
    }
    if op == Operator::Divide && is_plain(&a) && is_plain(&b) {
        return Some(both_as(ArrowType::Float64, op));
    }
    match (&a, op, &b) {
        (ArrowType::Interval(_), Operator::Multiply, _) if b.is_integer() => {
            return Some(times::multiple().call(vec![left.clone(), right.clone()]));
        }
        (_, Operator::Multiply, ArrowType::Interval(_)) if a.is_integer() => {
            return plan(right, op, left, schema);
        }
        _ => {}
    }
    // A date would drop the hours.
    let has_time = |operand: &Expr| !matches!(operand.as_literal(), Some(ScalarValue::IntervalMonthDayNano(Some(interval))) if interval.nanoseconds == 0);
    if a == ArrowType::Date32 && matches!(b, ArrowType::Interval(_)) && has_time(right) {
        return Some(binary_expr(
            cast(left.clone(), DataType::Timestamp.to_arrow()),
            op,
            right.clone(),
        ));
    }
    let (first @ (p1, s1), second @ (p2, s2)) = digits_of(left, &a)
        .zip(digits_of(right, &b))
        .filter(|_| a.is_decimal() || b.is_decimal())?;
    let operands = vec![as_type(left, &a, &decimal(first)), as_type(right, &b, &decimal(second))];
    let exact = match op {
        Operator::Divide => (p1 - s1 + s2 + MIN_SCALE.max(s1 + p2 + 1), MIN_SCALE.max(s1 + p2 + 1)),
        Operator::Multiply if within_bounds((p1 + p2 + 1, s1 + s2)).1 < s1 + s2 => {
            (p1 + p2 + 1, s1 + s2)
        }
        _ => return operands.into_iter().reduce(|left, right| binary_expr(left, op, right)),
    };
    let function = Rounded {
        op,
        result: decimal(within_bounds(exact)),
        signature: Signature::any(2, Volatility::Immutable),
    };
    Some(ScalarUDF::from(function).call(operands))
}

/// A product or a quotient of decimals, with a half rounded away from zero.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Rounded {
    op: Operator,
    result: ArrowType,
    signature: Signature,
}

/// `a * shift / b` or `a * b / shift`, unless that overflows `T` on the way.
fn rounded<T: ArrowNativeTypeOp>([a, b, shift]: [T; 3], is_division: bool) -> Option<T> {
    let (factor, divisor) = if is_division { (shift, b) } else { (b, shift) };
    let dividend = a.mul_checked(factor).ok()?;
    let size = |x: T| if x.is_lt(T::ZERO) { x.neg_checked().ok() } else { Some(x) };
    let quotient = dividend.div_checked(divisor).ok()?;
    let rest = size(dividend.sub_wrapping(quotient.mul_wrapping(divisor)))?;
    match dividend.is_lt(T::ZERO) == divisor.is_lt(T::ZERO) {
        _ if rest.is_lt(size(divisor)?.sub_wrapping(rest)) => Some(quotient),
        true => quotient.add_checked(T::ONE).ok(),
        false => quotient.sub_checked(T::ONE).ok(),
    }
}

impl ScalarUDFImpl for Rounded {
    fn name(&self) -> &str {
        if self.op == Operator::Divide { "divide" } else { "multiply" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[ArrowType]) -> DfResult<ArrowType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        let [left, right] = [0, 1].map(|at| {
            call.args[at].to_array(call.number_rows).and_then(|values| {
                let to = DataType::from_arrow(values.data_type())?.to_arrow();
                Ok(arrow::compute::cast(&values, &to)?.as_primitive::<Decimal128Type>().clone())
            })
        });
        let (left, right, shape) =
            (left?, right?, Decimal128Array::new_null(0).with_data_type(self.result.clone()));
        let power = |exponent: i8| i256::from_i128(10).checked_pow(exponent.unsigned_abs().into());
        let (is_division, limit) =
            (self.op == Operator::Divide, 10u128.pow(shape.precision().into()));
        let shift = power(if is_division {
            shape.scale() - left.scale() + right.scale()
        } else {
            left.scale() + right.scale() - shape.scale()
        });
        let narrow_shift = shift.and_then(i256::to_i128);
        let compute = |(a, b): (i128, i128)| {
            let wide = || {
                rounded([i256::from_i128(a), i256::from_i128(b), shift?], is_division)?.to_i128()
            };
            let result =
                narrow_shift.and_then(|shift| rounded([a, b, shift], is_division)).or_else(wide);
            let fault = if b == 0 { "a division by zero" } else { "a decimal overflow" };
            result
                .filter(|result| result.unsigned_abs() < limit)
                .ok_or_else(|| Error::invalid(format!("there is {fault} in {}", self.name())))
        };
        let results = left
            .iter()
            .zip(&right)
            .map(|(a, b)| a.zip(b).map(compute).transpose())
            .collect::<Result<Decimal128Array, _>>()?;
        Ok(ColumnarValue::Array(Arc::new(results.with_data_type(shape.data_type().clone()))))
    }
}
