//! A filter that keeps the partitions which some files are in.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};

use super::predicate::PartitionFilter;
use crate::error::Result;
use crate::format::action::DataFile;
use crate::format::definition::Definition;
use crate::format::partition;

/// They are compared by value, since writers spell values differently.
#[derive(Debug)]
pub(crate) struct PartitionSet {
    keys: HashSet<Box<[u8]>>,
}

impl PartitionSet {
    pub fn of(files: &[Arc<DataFile>], definition: &Definition) -> Result<Self> {
        Ok(Self {
            keys: partition::keys_of(files, &definition.partition_fields)?.into_iter().collect(),
        })
    }
}

impl fmt::Display for PartitionSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in one of {} partitions", self.keys.len())
    }
}

impl PartitionFilter for PartitionSet {
    fn evaluate(&self, partitions: &RecordBatch) -> Result<BooleanArray> {
        Ok(partition::keys(partitions)?.iter().map(|key| Some(self.keys.contains(key))).collect())
    }
}
