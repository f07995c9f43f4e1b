//! INT96 timestamps, which as nanoseconds would wrap around outside the years 1677 to 2262.
//!
//! DataFusion's own remedy misses those in two-level lists.

use std::sync::Arc;

use arrow::datatypes::{DataType as ArrowType, FieldRef, Fields, Schema as ArrowSchema};
use parquet::basic::Type as PhysicalType;
use parquet::schema::types::SchemaDescriptor;

use crate::format::schema::DataType;

#[cfg(feature = "engine")]
pub(crate) fn is_in(stored: &SchemaDescriptor) -> bool {
    stored.columns().iter().any(|leaf| leaf.physical_type() == PhysicalType::INT96)
}

/// `schema`, which describes `stored`, with each of them in microseconds.
pub(crate) fn in_micros(schema: &ArrowSchema, stored: &SchemaDescriptor) -> ArrowSchema {
    let mut leaves = stored.columns().iter().map(|leaf| leaf.physical_type());
    ArrowSchema::new(
        schema.fields().iter().map(|field| retyped(field, &mut leaves)).collect::<Fields>(),
    )
}

fn retyped(field: &FieldRef, leaves: &mut impl Iterator<Item = PhysicalType>) -> FieldRef {
    use ArrowType::*;
    let data_type = match field.data_type() {
        Struct(fields) => Struct(fields.iter().map(|field| retyped(field, leaves)).collect()),
        List(item) => List(retyped(item, leaves)),
        LargeList(item) => LargeList(retyped(item, leaves)),
        ListView(item) => ListView(retyped(item, leaves)),
        LargeListView(item) => LargeListView(retyped(item, leaves)),
        FixedSizeList(item, length) => FixedSizeList(retyped(item, leaves), *length),
        Map(entries, is_sorted) => Map(retyped(entries, leaves), *is_sorted),
        _ if leaves.next() == Some(PhysicalType::INT96) => DataType::Timestamp.to_arrow(),
        _ => return field.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
