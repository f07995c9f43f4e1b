//! Puts Spark's casts and functions in the place of those for which DataFusion gives other values,
//! or gives up outside the years 1677 to 2262.

use arrow::datatypes::{DataType as ArrowType, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, TryCast, cast, lit};

use super::kernels::Kernel;
use super::spelling;
use super::strings::with_ascii_classes;
use crate::engine::variant_functions;
use crate::format::calendar::Unit;

/// Functions that compute in doubles whatever they are given.
const ON_DOUBLES: [&str; 7] = ["cbrt", "cos", "exp", "ln", "power", "sin", "sqrt"];

/// What should stand for `expr`, if not itself.
pub(super) fn of(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    match expr {
        Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field }) => {
            let is_lenient = matches!(expr, Expr::TryCast(_));
            of_cast(value, &value.get_type(schema).ok()?, field.data_type(), is_lenient)
        }
        Expr::ScalarFunction(call) => of_call(call, expr.get_type(schema).ok()?, schema),
        _ => None,
    }
}

fn of_cast(value: &Expr, from: &ArrowType, to: &ArrowType, is_lenient: bool) -> Option<Expr> {
    let is_micros =
        |time: &ArrowType| matches!(time, ArrowType::Timestamp(TimeUnit::Microsecond, _));
    let is_short = text(value).is_some_and(|text| text.len() <= "2000-01-01".len());
    let kernel = match to {
        // A number stands for seconds.
        _ if from.is_numeric() && is_micros(to) => Kernel::FromSeconds,
        _ if matches!(from, ArrowType::Timestamp(..)) && to.is_numeric() => Kernel::ToSeconds,
        _ if to.is_string() && spelling::is_own(from) => Kernel::Spell,
        ArrowType::Decimal128(..) if from.is_floating() => Kernel::ToDecimal,
        ArrowType::Date32 | ArrowType::Timestamp(_, None) if from.is_string() && !is_short => {
            Kernel::IgnoringZone
        }
        _ => return variant_functions::for_cast(value, from, to, is_lenient),
    };
    Some(kernel.call(value.clone(), to.clone(), is_lenient))
}

fn of_call(call: &ScalarFunction, result: ArrowType, schema: &DFSchema) -> Option<Expr> {
    let type_of = |value: &Expr| value.get_type(schema).unwrap_or(ArrowType::Null);
    let is_micros =
        |value: &Expr| matches!(type_of(value), ArrowType::Timestamp(TimeUnit::Microsecond, _));
    let with = |args| Expr::ScalarFunction(ScalarFunction { func: call.func.clone(), args });
    let is_single = |value: &Expr| type_of(value) == ArrowType::Float32;
    let (kernel, value) = match (call.name(), &call.args[..]) {
        (name, args) if ON_DOUBLES.contains(&name) && args.iter().any(is_single) => {
            return Some(with(args.iter().map(|a| cast(a.clone(), ArrowType::Float64)).collect()));
        }
        ("regexp_like", [value, pattern]) => {
            let ascii = with_ascii_classes(text(pattern)?)?;
            return Some(with(vec![value.clone(), lit(ascii)]));
        }
        ("round", [value, digits]) if type_of(value).is_floating() => {
            let digits = digits.as_literal()?.cast_to(&ArrowType::Int32).ok()?.try_into().ok()?;
            (Kernel::Round(digits), value)
        }
        ("length", [value]) if type_of(value) == ArrowType::Utf8View => (Kernel::Length, value),
        ("to_char", [value, pattern]) if is_micros(value) => {
            (Kernel::Format(text(pattern)?.to_owned()), value)
        }
        ("date_trunc", [unit, value]) if is_micros(value) => {
            (Kernel::Truncate(Unit::named(text(unit)?)?), value)
        }
        ("trunc", [value, unit]) if type_of(value) == ArrowType::Date32 => {
            (Kernel::Truncate(Unit::named(text(unit)?).filter(|unit| *unit < Unit::Day)?), value)
        }
        _ => return None,
    };
    Some(kernel.call(value.clone(), result, false))
}

fn text(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}
