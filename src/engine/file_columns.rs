//! Reads the table's columns from another writer's data file, which may spell them in another
//! letter case, or hold a NaN that would sort lowest.

use std::sync::Arc;

use arrow::datatypes::{
    DataType as ArrowType, Field as ArrowField, FieldRef, Fields, Schema as ArrowSchema, SchemaRef,
};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_adapter::{
    DefaultPhysicalExprAdapterFactory, PhysicalExprAdapter, PhysicalExprAdapterFactory,
};

use super::file_scan::ROW_INDEX;
use crate::error::{Error, Result};
use crate::format::nan::with_one_nan;
use crate::format::schema::same_name;

/// A key of a file's schema metadata: this, followed by the name of a column that may hold NaN.
pub(super) const MAY_HOLD_NAN: &str = "lakebed.mayHoldNaN.";

#[derive(Debug)]
pub(super) struct FileColumns;

impl PhysicalExprAdapterFactory for FileColumns {
    fn create(&self, table: SchemaRef, file: SchemaRef) -> DfResult<Arc<dyn PhysicalExprAdapter>> {
        // DataFusion matches names exactly, and would read the others as NULL.
        let respell = |(index, field): (usize, &FieldRef)| {
            let in_place = table.fields().get(index).filter(|stored| stored.name() == field.name());
            let Some(stored) = in_place.or_else(|| find(table.fields(), field.name())) else {
                return Ok(field.clone());
            };
            check_nested_names(stored.data_type(), field.data_type())?;
            let is_right = stored.name() == field.name() || file.index_of(stored.name()).is_ok();
            Ok(if is_right {
                field.clone()
            } else {
                Arc::new(field.as_ref().clone().with_name(stored.name()))
            })
        };
        let respelled: Fields =
            file.fields().iter().enumerate().map(respell).collect::<Result<_>>()?;
        if respelled == *file.fields()
            && !file.fields().iter().any(|field| may_hold_nan(&file, field))
        {
            return DefaultPhysicalExprAdapterFactory.create(table, file);
        }
        let adapter = DefaultPhysicalExprAdapterFactory
            .create(table, Arc::new(ArrowSchema::new(respelled)))?;
        Ok(Arc::new(Adapter { adapter, file }))
    }
}

fn may_hold_nan(file: &ArrowSchema, column: &ArrowField) -> bool {
    // DataFusion drops the metadata when it adds the row's position to the schema.
    let is_unknown = || file.fields().last().is_some_and(|last| last.name() == ROW_INDEX);
    column.data_type().is_floating()
        && (is_unknown()
            || file.metadata().contains_key(&format!("{MAY_HOLD_NAN}{}", column.name())))
}

fn find<'a>(fields: &'a Fields, name: &str) -> Option<&'a FieldRef> {
    fields.iter().find(|field| same_name(field.name(), name))
}

fn check_nested_names(table: &ArrowType, file: &ArrowType) -> Result<()> {
    match (table, file) {
        (ArrowType::List(stored), ArrowType::List(found))
        | (ArrowType::Map(stored, _), ArrowType::Map(found, _)) => {
            check_nested_names(stored.data_type(), found.data_type())
        }
        (ArrowType::Struct(stored), ArrowType::Struct(found)) => stored.iter().try_for_each(
            |stored| match found
                .find(stored.name())
                .map(|(_, field)| field)
                .or_else(|| find(found, stored.name()))
            {
                Some(field) if field.name() == stored.name() => {
                    check_nested_names(stored.data_type(), field.data_type())
                }
                Some(field) => Err(Error::unsupported(format!(
                    "a data file spells the struct field '{}' as '{}', which lakebed cannot read",
                    stored.name(),
                    field.name()
                ))),
                None => Ok(()),
            },
        ),
        _ => Ok(()),
    }
}

#[derive(Debug)]
struct Adapter {
    adapter: Arc<dyn PhysicalExprAdapter>,
    file: SchemaRef,
}

impl Adapter {
    fn column(&self, index: usize) -> DfResult<Arc<dyn PhysicalExpr>> {
        let field = self.file.field(index);
        let column = Arc::new(Column::new(field.name(), index));
        if !may_hold_nan(&self.file, field) {
            return Ok(column);
        }
        let apply = |args: &[ColumnarValue]| {
            Ok(with_one_nan(&ColumnarValue::values_to_arrays(args)?[0]).into())
        };
        let data_type = field.data_type().clone();
        let function = create_udf(
            "with_one_nan",
            vec![data_type.clone()],
            data_type,
            Volatility::Immutable,
            Arc::new(apply),
        );
        Ok(Arc::new(ScalarFunctionExpr::new(
            "with_one_nan",
            Arc::new(function),
            vec![column],
            Arc::new(field.clone()),
            Arc::default(),
        )))
    }
}

impl PhysicalExprAdapter for Adapter {
    fn rewrite(&self, expr: Arc<dyn PhysicalExpr>) -> DfResult<Arc<dyn PhysicalExpr>> {
        let from_file = |expr: Arc<dyn PhysicalExpr>| match expr.downcast_ref::<Column>() {
            Some(column) => self.column(column.index()).map(Transformed::yes),
            None => Ok(Transformed::no(expr)),
        };
        self.adapter.rewrite(expr)?.transform_up(from_file).data()
    }
}
