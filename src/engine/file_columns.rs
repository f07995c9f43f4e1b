//! Brings a data file's column to the table's type where DataFusion's own cast would not, and
//! mends its values: a NaN that would sort lowest, and Julian dates.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType as ArrowType, FieldRef, Fields, Schema as ArrowSchema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::expressions::{CastExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_adapter::{
    DefaultPhysicalExprAdapterFactory, PhysicalExprAdapter, PhysicalExprAdapterFactory,
};

use super::file_scan::ROW_INDEX;
use super::footer::MAY_HOLD_NAN;
use super::julian;
use crate::error::{ErrorKind, Result};
use crate::format::cast::{Strings, convert};
use crate::format::nan::{holds_floats, with_one_nan};
use crate::format::schema::DataType;
use crate::format::variant;

type Physical = Arc<dyn PhysicalExpr>;

#[derive(Debug)]
pub(super) struct FileColumns;

impl PhysicalExprAdapterFactory for FileColumns {
    fn create(&self, table: SchemaRef, file: SchemaRef) -> DfResult<Arc<dyn PhysicalExprAdapter>> {
        let as_converted = |found: &FieldRef| {
            let is_julian = julian::is_marked(found);
            let wanted = (is_julian || found.data_type().is_nested())
                .then(|| table.fields().find(found.name()));
            let wanted = wanted.flatten().map(|(_, wanted)| wanted);
            wanted
                .filter(|wanted| is_julian || defies_cast(found.data_type(), wanted.data_type()))
                .unwrap_or(found)
                .clone()
        };
        let converted: Fields = file.fields().iter().map(as_converted).collect();
        if converted == *file.fields() && !(0..converted.len()).any(|at| may_hold_nan(&file, at)) {
            return DefaultPhysicalExprAdapterFactory.create(table, file);
        }
        let converted = Arc::new(ArrowSchema::new(converted));
        let adapter = DefaultPhysicalExprAdapterFactory.create(table, converted.clone())?;
        Ok(Arc::new(Adapter { adapter, file, converted }))
    }
}

/// A variant may be shredded, a struct may have lost every field that the file has, and a map's
/// entries would be matched by position.
fn defies_cast(found: &ArrowType, wanted: &ArrowType) -> bool {
    match (found, wanted) {
        _ if found == wanted => false,
        _ if variant::is_marked(wanted) => true,
        (ArrowType::Struct(found), ArrowType::Struct(wanted)) => {
            let mut pairs = wanted
                .iter()
                .filter_map(|field| Some((found.find(field.name())?.1, field)))
                .peekable();
            pairs.peek().is_none()
                || pairs.any(|(found, wanted)| defies_cast(found.data_type(), wanted.data_type()))
        }
        (ArrowType::List(found), ArrowType::List(wanted)) => {
            defies_cast(found.data_type(), wanted.data_type())
        }
        (ArrowType::Map(..), _) => true,
        _ => false,
    }
}

fn may_hold_nan(file: &ArrowSchema, column: usize) -> bool {
    // DataFusion drops the metadata when it adds the row's position to the schema.
    let is_unknown = || file.fields().last().is_some_and(|last| last.name() == ROW_INDEX);
    holds_floats(file.field(column).data_type())
        && (is_unknown() || file.metadata().contains_key(&format!("{MAY_HOLD_NAN}{column}")))
}

#[derive(Debug)]
struct Adapter {
    /// Works on `converted`: the file's columns, some of them already in the table's types.
    adapter: Arc<dyn PhysicalExprAdapter>,
    file: SchemaRef,
    converted: SchemaRef,
}

fn as_get_field(expr: &Physical) -> Option<&ScalarFunctionExpr> {
    expr.downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name() == "get_field")
}

/// The position of the column that `expr` is, or that it casts or takes a field of.
fn column_under(expr: &Physical) -> Option<usize> {
    match expr.downcast_ref::<Column>() {
        Some(column) => Some(column.index()),
        None if expr.is::<CastExpr>() || as_get_field(expr).is_some() => {
            column_under(expr.children().first()?)
        }
        None => None,
    }
}

impl Adapter {
    fn call(
        &self,
        name: &str,
        input: Physical,
        output: FieldRef,
        function: impl Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> DfResult<Physical> {
        let apply = move |args: &[ColumnarValue]| {
            Ok(function(&ColumnarValue::values_to_arrays(args)?[0])?.into())
        };
        let (from, to) = (input.data_type(&self.file)?, output.data_type().clone());
        let function = create_udf(name, vec![from], to, Volatility::Immutable, Arc::new(apply));
        Ok(Arc::new(ScalarFunctionExpr::new(
            name,
            Arc::new(function),
            vec![input],
            output,
            Arc::default(),
        )))
    }

    /// What gives the values that `expr` expects of the file, unless that depends on its parts.
    fn replacement(&self, expr: &Physical) -> DfResult<Option<Physical>> {
        let Some(position) = column_under(expr) else { return Ok(None) };
        let wanted = expr.return_field(&self.converted)?;
        if self.converted.field(position) == self.file.field(position) {
            return match may_hold_nan(&self.file, position) && holds_floats(wanted.data_type()) {
                true => self
                    .call("with_one_nan", expr.clone(), wanted, |array| Ok(with_one_nan(array)))
                    .map(Some),
                false => Ok(Some(expr.clone())),
            };
        }
        // A field is taken first and converted after: DataFusion drops a filter that it has
        // accepted if the whole struct turns out to be needed.
        let (stored, found) = match self.stored(expr)? {
            Stored::Found(stored, found) => (stored, found),
            Stored::Absent => {
                return Ok(Some(Arc::new(Literal::new(ScalarValue::try_new_null(
                    wanted.data_type(),
                )?))));
            }
            Stored::Unknown => return Ok(None),
        };
        let (name, data_type) = (found.name().clone(), DataType::from_arrow(wanted.data_type())?);
        let function = move |array: &ArrayRef| {
            let converted =
                convert(&julian::rebased(array, &found)?, &data_type, &name, Strings::Keep);
            converted.map_err(|rejection| {
                rejection.error.with_kind(ErrorKind::Corrupt).context("in a data file")
            })
        };
        self.call("as_declared", stored, wanted, function).map(Some)
    }

    /// The file's own column or struct field for that which `expr` is.
    fn stored(&self, expr: &Physical) -> DfResult<Stored> {
        if let Some(column) = expr.downcast_ref::<Column>() {
            return Ok(Stored::Found(expr.clone(), self.file.fields()[column.index()].clone()));
        }
        let Some((call, [parent, names @ ..])) = as_get_field(expr).map(|call| (call, call.args()))
        else {
            return Ok(Stored::Unknown);
        };
        let (mut wanted, stored) = (parent.data_type(&self.converted)?, self.stored(parent)?);
        let Stored::Found(parent, mut found) = stored else { return Ok(stored) };
        for name in names {
            let name = name.downcast_ref::<Literal>().and_then(|name| name.value().try_as_str()?);
            let (Some(name), ArrowType::Struct(fields), ArrowType::Struct(declared), false) =
                (name, found.data_type(), &wanted, variant::is_marked(&wanted))
            else {
                return Ok(Stored::Unknown);
            };
            let Some(((_, field), (_, declared))) = fields.find(name).zip(declared.find(name))
            else {
                return Ok(Stored::Absent);
            };
            (found, wanted) = (field.clone(), declared.data_type().clone());
        }
        let arguments = [&[parent], names].concat();
        let call = ScalarFunctionExpr::try_new(
            Arc::new(call.fun().clone()),
            arguments,
            &self.file,
            Arc::default(),
        )?;
        Ok(Stored::Found(Arc::new(call), found))
    }
}

enum Stored {
    Found(Physical, FieldRef),
    Absent,
    Unknown,
}

impl PhysicalExprAdapter for Adapter {
    fn rewrite(&self, expr: Physical) -> DfResult<Physical> {
        let from_file = |expr: Physical| {
            Ok(match self.replacement(&expr)? {
                Some(new) => Transformed::new(new, true, TreeNodeRecursion::Jump),
                None => Transformed::no(expr),
            })
        };
        self.adapter.rewrite(expr)?.transform_down(from_file).data()
    }
}
