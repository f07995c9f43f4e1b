//! SQL's functions on variants, and the casts to and from them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, lit,
};
use parquet_variant::{VariantPath, VariantPathElement};
use parquet_variant_compute::{GetOptions, cast_to_variant, variant_get};
use parquet_variant_json::VariantToJson;

use super::dialect::{self, delta_type};
use super::json_path::{self, Step};
use super::variant_cast::{cast_variants, json_nulls, texts_of};
use crate::error::{Error, Result};
use crate::format::cast::brief;
use crate::format::schema::DataType;
use crate::format::variant::{self, assemble};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Parse,
    Get,
    IsNull,
    ToJson,
    FromValue,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    name: &'static str,
    kind: Kind,
    signature: Signature,
}

fn function(name: &'static str, kind: Kind) -> Arc<ScalarUDF> {
    Arc::new(
        Function { name, kind, signature: Signature::variadic_any(Volatility::Immutable) }.into(),
    )
}

pub(super) fn all() -> [Arc<ScalarUDF>; 6] {
    [
        function("parse_json", Kind::Parse),
        function("try_parse_json", Kind::Parse),
        function("variant_get", Kind::Get),
        function("try_variant_get", Kind::Get),
        function("is_variant_null", Kind::IsNull),
        function("to_json", Kind::ToJson),
    ]
}

/// What does the work of a cast to or from a variant, which Arrow would take for a struct.
pub(super) fn for_cast(
    value: &Expr,
    from: &ArrowType,
    to: &ArrowType,
    is_lenient: bool,
) -> Option<Expr> {
    match (variant::is_marked(from), variant::is_marked(to)) {
        (false, true) if !from.is_null() => {
            Some(function("to_variant", Kind::FromValue).call(vec![value.clone()]))
        }
        (true, false) => {
            let name = if is_lenient { "try_variant_get" } else { "variant_get" };
            let target = DataType::from_arrow(to).ok()?.to_string();
            Some(function(name, Kind::Get).call(vec![value.clone(), lit("$"), lit(target)]))
        }
        _ => None,
    }
}

impl Function {
    fn is_lenient(&self) -> bool {
        self.name.starts_with("try_")
    }

    fn result_type(
        &self,
        fields: &[FieldRef],
        constants: &[Option<&ScalarValue>],
    ) -> Result<ArrowType> {
        let (input, name) = (fields[0].data_type(), self.name);
        let takes_variant = variant::is_marked(input) || input.is_null();
        let text = |at: usize| {
            constants.get(at).copied().flatten().and_then(|value| value.try_as_str()?)
        };
        Ok(match (self.kind, fields.len()) {
            (Kind::Parse, 1) if input.is_string() || input.is_null() => variant::arrow_type(),
            (Kind::FromValue, 1) => variant::arrow_type(),
            (Kind::Get, 2) if takes_variant => variant::arrow_type(),
            (Kind::Get, 3) if let Some(target) = text(2).filter(|_| takes_variant) => {
                match dialect::parse(&dialect::tokenize(target)?, |parser| {
                    delta_type(&parser.parse_data_type()?)
                })? {
                    DataType::String => ArrowType::Utf8View,
                    other => other.to_arrow(),
                }
            }
            (Kind::IsNull, 1) if takes_variant => ArrowType::Boolean,
            (Kind::ToJson, 1) if takes_variant => ArrowType::Utf8View,
            (Kind::Parse, _) => return Err(Error::invalid(format!("{name} takes one string"))),
            (Kind::Get, _) => {
                return Err(Error::invalid(format!(
                    "{name} takes a variant, a path and a type, as in {name}(v, '$.a[0]', 'int')"
                )));
            }
            _ => return Err(Error::invalid(format!("{name} takes one variant"))),
        })
    }

    fn apply(&self, call: &ScalarFunctionArgs) -> Result<ArrayRef> {
        let mut input = call.args[0].to_array(call.number_rows)?;
        if input.data_type().is_null() && self.kind != Kind::Parse {
            input = arrow::array::new_null_array(&variant::arrow_type(), input.len());
        }
        Ok(match self.kind {
            Kind::Parse => {
                let texts = cast(&input, &ArrowType::Utf8View)?;
                variant::parse_json(texts.as_string_view().iter(), |row, error| {
                    match self.is_lenient() {
                        true => Ok(()),
                        false => {
                            Err(error.context(format_args!("'{}' is not JSON", brief(&texts, row))))
                        }
                    }
                })?
            }
            Kind::FromValue => assemble(cast_to_variant(&input)?.inner())?,
            Kind::IsNull => Arc::new(json_nulls(&input)),
            Kind::ToJson => Arc::new(texts_of(&input, |value| Ok(value.to_json_string()?))?),
            Kind::Get => {
                let path = if let ColumnarValue::Scalar(path) = &call.args[1] {
                    path.try_as_str().flatten()
                } else {
                    None
                };
                let path = path.ok_or_else(|| {
                    Error::invalid(format!("the path of {} must be a string constant", self.name))
                })?;
                let found =
                    assemble(&variant_get(&input, GetOptions::new_with_path(parse_path(path)?))?)?;
                cast_variants(found, call.return_field.data_type(), self.is_lenient())?
            }
        })
    }
}

fn parse_path(path: &str) -> Result<VariantPath<'_>> {
    let element = |step| match step {
        Step::Field(name) => Some(VariantPathElement::field(name)),
        Step::Index(index) => Some(VariantPathElement::index(index)),
        Step::Each => None,
    };
    json_path::parse(path, &['\'', '"'])
        .and_then(|steps| steps.into_iter().map(element).collect::<Option<Vec<_>>>())
        .map(VariantPath::from)
        .ok_or_else(|| {
            Error::invalid(format!("'{path}' is not a path such as $.name or $.items[0]"))
        })
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[ArrowType]) -> DfResult<ArrowType> {
        Err(Error::invalid(format!("the type of {} depends on its arguments", self.name)).into())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> DfResult<FieldRef> {
        Ok(Arc::new(ArrowField::new(
            self.name,
            self.result_type(call.arg_fields, call.scalar_arguments)?,
            true,
        )))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        Ok(ColumnarValue::Array(self.apply(&call)?))
    }
}
