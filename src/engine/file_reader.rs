//! Gives DataFusion the bytes and footers of data files.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::error::Result as DfResult;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use futures::future::BoxFuture;
use object_store::ObjectMeta;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;

use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ParquetMetaData;

use super::footer::{in_names_of, trustworthy};
use super::next_groups::NextGroups;
use super::read_ahead::ReadAhead;
use crate::error::{Error, ErrorKind, Result};
use crate::format::action::DataFile;
use crate::format::definition::Definition;
use crate::format::page_index::LazyPageIndex;
use crate::storage::reader::{RangeReader, external};
use crate::storage::{Storage, task};

pub(super) fn object_meta(storage: &Storage, file: &DataFile) -> Result<ObjectMeta> {
    Ok(ObjectMeta {
        location: storage.locate(&file.path)?,
        last_modified: chrono::DateTime::from_timestamp_millis(file.modification_time)
            .unwrap_or_default(),
        size: file.size,
        e_tag: None,
        version: None,
    })
}

pub(super) struct ReaderFactory {
    pub storage: Arc<Storage>,
    pub table: Arc<Definition>,
    pub ahead: Option<ReadAhead>,
    /// Every row is read, once, so page indexes and cached footers would be of no use.
    pub is_one_pass: bool,
    pub may_skip_groups: bool,
}

impl fmt::Debug for ReaderFactory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReaderFactory").field(&self.storage.name).finish()
    }
}

impl ParquetFileReaderFactory for ReaderFactory {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        _footer_size_hint: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> DfResult<Box<dyn AsyncFileReader + Send>> {
        let bytes_scanned = MetricBuilder::new(metrics).counter("bytes_scanned", partition);
        let reader = self.ahead.as_ref().and_then(|ahead| ahead.reader(&file.object_meta));
        let share = file.range.map_or(0..u64::MAX, |range| range.start as u64..range.end as u64);
        let memory_limit = self.storage.options.memory_limit.map(|bytes| bytes / task::cores());
        let next = (!self.storage.is_local())
            .then(|| NextGroups::new(share, self.may_skip_groups, memory_limit));
        let file = DataFileReader { storage: self.storage.clone(), file: file.object_meta, reader };
        Ok(Box::new(ScanReader {
            file,
            table: self.table.clone(),
            is_one_pass: self.is_one_pass,
            bytes_scanned,
            footer: None,
            next,
        }))
    }
}

pub(crate) struct DataFileReader {
    storage: Arc<Storage>,
    file: ObjectMeta,
    /// Opened on first use: a file that its cached footer rules out is never touched.
    reader: Option<RangeReader>,
}

struct ScanReader {
    file: DataFileReader,
    table: Arc<Definition>,
    is_one_pass: bool,
    bytes_scanned: Count,
    footer: Option<Arc<ParquetMetaData>>,
    /// A disk needs none.
    next: Option<NextGroups>,
}

impl ScanReader {
    async fn read(&mut self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        if let Some((next, footer)) = self.next.as_mut().zip(self.footer.as_ref())
            && let Some(bytes) = next.read(&ranges, footer, self.file.reader()?).await
        {
            return bytes.map_err(|error| self.file.name_file(error));
        }
        self.file.read(ranges).await
    }
}

impl DataFileReader {
    pub fn of(storage: &Arc<Storage>, file: &DataFile) -> Result<Self> {
        Ok(Self { storage: storage.clone(), file: object_meta(storage, file)?, reader: None })
    }

    fn reader(&mut self) -> Result<&mut RangeReader> {
        let reader = self
            .reader
            .take()
            .map_or_else(|| self.storage.reader(&self.file.location, self.file.size), Ok)?;
        Ok(self.reader.insert(reader))
    }

    fn name_file(&self, error: Error) -> Error {
        let name = self.file.location.filename().unwrap_or_default();
        let error = match error.kind() {
            ErrorKind::NotFound => Error::corrupt(format!(
                "the data file {name} is missing; it was deleted or vacuumed"
            )),
            _ => error.context(format_args!("data file {name}")),
        };
        error.in_table(&self.storage.name)
    }

    pub async fn footer(&mut self) -> Result<Arc<ParquetMetaData>> {
        if let Some(footer) = self.storage.footers.get(&self.file) {
            return Ok(footer);
        }
        let load = async {
            let reader = self.reader()?;
            let footer = trustworthy(Arc::unwrap_or_clone(reader.get_metadata(None).await?))?;
            let Some(range) = LazyPageIndex::range_in(&footer) else { return Ok(Arc::new(footer)) };
            let stored = reader.get_bytes(range.clone()).await?;
            Ok(Arc::new(LazyPageIndex::attach(footer, range.start, &stored)))
        };
        let footer = load.await.map_err(|error| self.name_file(error))?;
        tracing::trace!(path = %self.file.location, "opened a file");
        self.storage.footers.insert(&self.file, footer.clone());
        Ok(footer)
    }

    /// Without its page index, and neither from the cache nor into it.
    pub async fn footer_alone(&mut self) -> Result<Arc<ParquetMetaData>> {
        let load = async {
            Ok(trustworthy(Arc::unwrap_or_clone(self.reader()?.get_metadata(None).await?))?)
        };
        load.await.map(Arc::new)
    }

    /// The footer, with the names that `table` has for the columns.
    pub async fn footer_for(&mut self, table: &Definition) -> Result<Arc<ParquetMetaData>> {
        in_names_of(table, self.footer().await?).map_err(|error| self.name_file(error))
    }

    pub async fn read(&mut self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let read = async { Ok(self.reader()?.get_byte_ranges(ranges).await?) };
        read.await.map_err(|error| self.name_file(error))
    }
}

impl AsyncFileReader for ScanReader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        Box::pin(async move { Ok(self.get_byte_ranges(vec![range]).await?.remove(0)) })
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        self.bytes_scanned
            .add(ranges.iter().map(|range| range.end.saturating_sub(range.start) as usize).sum());
        Box::pin(async move { self.read(ranges).await.map_err(external) })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        Box::pin(async move {
            let footer = match self.is_one_pass {
                true => {
                    let footer = self
                        .file
                        .footer_alone()
                        .await
                        .and_then(|footer| in_names_of(&self.table, footer));
                    footer.map_err(|error| self.file.name_file(error))
                }
                false => self.file.footer_for(&self.table).await,
            };
            Ok(self.footer.insert(footer.map_err(external)?).clone())
        })
    }
}
