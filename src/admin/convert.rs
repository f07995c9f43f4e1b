//! CONVERT TO DELTA: gives a folder of Parquet files a log, from their footers alone.

use std::future::IntoFuture;
use std::path::Path;
use std::sync::Arc;

use arrow::compute::cast;
use arrow::datatypes::{DataType as ArrowType, TimeUnit};
use futures::future::{BoxFuture, ready};
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::commit;
use super::report::FilesReport;
use crate::commit::staged::Staged;
use crate::engine::file_reader::DataFileReader;
use crate::error::{Error, ErrorKind, Result};
use crate::files::read::discovery::check_outside_tables;
use crate::files::read::typed_column;
use crate::format::action::DataFile;
use crate::format::draft::Draft;
use crate::format::partition::{self, encode_path, is_hidden, parse_directory};
use crate::format::schema::{DataType, Field, Schema, fold_case, same_name};
use crate::log::Log;
use crate::log::listing::LOG_DIRECTORY;
use crate::ops::json_list;
use crate::storage::{CONCURRENT_REQUESTS, Storage, task};
use crate::table::Table;
use crate::write::file_stats::StatsColumns;

const REWRITE: &str = "load the files into a new table instead (table write)";

/// Makes a plain or Hive-partitioned folder of Parquet files a table, where it is. Made by
/// [`Table::convert`]. No data file is read whole or changed, and a table is left as it is.
#[must_use = "nothing is converted until this is awaited"]
pub struct Convert {
    log: Arc<Log>,
    partition_schema: Option<Schema>,
}

impl Table {
    /// Makes the Parquet files at this location a table.
    pub fn convert(&self) -> Convert {
        Convert { log: self.log().clone(), partition_schema: None }
    }
}

/// Refuses a type that not every reader of Delta takes as it is stored.
fn check_storable(footer: &ParquetMetaData) -> Result<()> {
    for leaf in footer.file_metadata().schema_descr().columns() {
        let alone = Type::group_type_builder("").with_fields(vec![leaf.self_type_ptr()]).build()?;
        let alone = parquet_to_arrow_schema(&SchemaDescriptor::new(Arc::new(alone)), None)?;
        let stored = alone.field(0).data_type();
        let is_nanos = matches!(stored, ArrowType::Timestamp(TimeUnit::Nanosecond, _))
            && leaf.physical_type() != PhysicalType::INT96;
        if is_nanos
            || stored.is_unsigned_integer()
            || matches!(
                stored,
                ArrowType::Float16 | ArrowType::FixedSizeBinary(_) | ArrowType::Null
            )
        {
            return Err(Error::unsupported(format!(
                "its column '{}' is {stored}, which Delta lacks; {REWRITE}, with --schema to give its type",
                leaf.path().string()
            )));
        }
    }
    Ok(())
}

/// Adds the fields that `all` lacks. The others must be of the same type, as no file is rewritten.
fn merge_fields(all: &mut Schema, found: &Schema) -> Result<()> {
    found.check_distinct("")?;
    for field in &found.fields {
        match all.position(&field.name) {
            Some(at) => merge_types(&mut all.fields[at].data_type, field)?,
            None => all.fields.push(field.clone()),
        }
    }
    Ok(())
}

fn merge_types(all: &mut DataType, found: &Field) -> Result<()> {
    let part = |data_type: &DataType| Field::new(&found.name, data_type.clone());
    match (all, &found.data_type) {
        (DataType::Struct(all), DataType::Struct(fields)) => merge_fields(all, fields),
        (DataType::Array { element: all, .. }, DataType::Array { element, .. }) => {
            merge_types(all, &part(element))
        }
        (DataType::Map { key: keys, value: all, .. }, DataType::Map { key, value, .. })
            if keys == key =>
        {
            merge_types(all, &part(value))
        }
        (all, own) if all == own => Ok(()),
        (all, own) => Err(Error::invalid(format!(
            "its column '{}' is {own}, but in the files before it {all}; {REWRITE}",
            found.name
        ))),
    }
}

/// Readers take a partition column from the log alone, so a file must not hold other values for it.
fn check_folder_values(file: &DataFile, footer: &ParquetMetaData, keys: &[Field]) -> Result<()> {
    let stored = footer.file_metadata().schema_descr();
    for key in keys {
        let mut names = stored.root_schema().get_fields().iter().map(|column| column.name());
        let Some(name) = names.find(|name| same_name(name, &key.name)) else { continue };
        let schema = parquet_to_arrow_schema(stored, None)?;
        let bounds = StatisticsConverter::try_new(name, &schema, stored)?;
        let groups = footer.row_groups();
        for values in [bounds.row_group_mins(groups)?, bounds.row_group_maxes(groups)?] {
            let values = cast(&values, &key.data_type.to_arrow())?;
            for group in 0..groups.len() {
                if let Some(value) = partition::serialize(&values, group, key)?
                    && partition::lookup(&file.partition_values, &key.name) != Some(&value)
                {
                    return Err(Error::invalid(format!(
                        "{} holds {name} = {value}, which is not its folder's value; {REWRITE}",
                        file.decoded_path()
                    )));
                }
            }
        }
    }
    Ok(())
}

/// Gives the file back, with its columns and its footer.
async fn inspect(
    storage: Arc<Storage>,
    file: DataFile,
) -> Result<(DataFile, Schema, Arc<ParquetMetaData>)> {
    let footer = DataFileReader::of(&storage, &file)?.footer_alone().await.map_err(|error| {
        match error.kind() {
            ErrorKind::Corrupt => Error::invalid(format!(
                "{} is not a Parquet file ({}); move it out of the folder",
                file.decoded_path(),
                error.message()
            )),
            _ => error,
        }
    })?;
    let stored = footer.file_metadata();
    let schema = Schema::from_arrow(&parquet_to_arrow_schema(
        stored.schema_descr(),
        stored.key_value_metadata(),
    )?);
    let mut schema = schema.map_err(|error| error.context(file.decoded_path()))?.relaxed();
    schema.visit_fields(&mut |field| field.metadata.clear());
    Ok((file, schema, footer))
}

impl Convert {
    /// The types of the partition columns, in place of those that the folder names suggest.
    pub fn partitioned_by(self, columns: Schema) -> Self {
        Self { partition_schema: Some(columns), ..self }
    }

    async fn list(&self) -> Result<Vec<DataFile>> {
        let storage = &self.log.storage;
        if storage.is_local() {
            check_outside_tables(storage.identity().as_ref())?;
        }
        let mut files = Vec::new();
        for (path, info) in storage.walk().await? {
            if let Some((table, _)) = path.split_once(&format!("/{LOG_DIRECTORY}/")) {
                return Err(Error::invalid(format!(
                    "{table} in it is a Delta table; move that out of the folder"
                )));
            }
            if !path.split('/').any(is_hidden) {
                let uri = encode_path(&path);
                if info.link.is_some() && Path::new(&storage.identity()).join(&path).is_dir() {
                    return Err(Error::invalid(format!(
                        "{path} is a link to a folder; put the folder in its place, or {REWRITE}"
                    )));
                }
                let size =
                    if info.link.is_some() { storage.info(&uri).await?.size } else { info.size };
                files.push(DataFile {
                    modification_time: info.modified_ms,
                    ..DataFile::new(uri, size)
                });
            }
        }
        if files.is_empty() {
            Err(Error::not_found("there are no Parquet files to convert"))
        } else {
            Ok(files)
        }
    }

    /// Gives each file the values in its folders' names, in the types that they are `stored` in, if any.
    fn partition(&self, files: &mut [DataFile], stored: &Schema) -> Result<Vec<Field>> {
        let pairs_of = |file: &DataFile| {
            let path = file.decoded_path();
            let folders =
                path.rsplit_once('/').into_iter().flat_map(|(folders, _)| folders.split('/'));
            folders.filter_map(parse_directory).collect::<Vec<_>>()
        };
        let pairs: Vec<_> = files.iter().map(pairs_of).collect();
        let keys = |at: usize| pairs[at].iter().map(|(key, _)| fold_case(key)).collect::<Vec<_>>();
        if let Some(other) = (0..files.len()).find(|&at| keys(at) != keys(0)) {
            return Err(Error::invalid(format!(
                "{} is in folders for [{}], but {} for [{}]; move one of them",
                files[0].decoded_path(),
                keys(0).join(", "),
                files[other].decoded_path(),
                keys(other).join(", ")
            )));
        }
        let given = self.partition_schema.as_ref();
        if given.is_some_and(|given| {
            given.fields.iter().map(|field| fold_case(&field.name)).ne(keys(0))
        }) {
            return Err(Error::invalid(format!(
                "its folders are for the partition columns [{}]; give just those",
                keys(0).join(", ")
            )));
        }
        let mut fields = Vec::new();
        for (position, (name, _)) in pairs[0].iter().enumerate() {
            let texts: Vec<_> = pairs.iter().map(|pairs| pairs[position].1.as_deref()).collect();
            let typed = typed_column(name, &texts, given.unwrap_or(stored).field(name));
            let (field, values) =
                typed.map_err(|rejection| rejection.located(|at| files[at].decoded_path()))?;
            for (row, file) in files.iter_mut().enumerate() {
                file.partition_values
                    .insert(field.name.clone(), partition::serialize(&values, row, &field)?);
            }
            fields.push(field);
        }
        Ok(fields)
    }

    async fn stage(&self) -> Result<Staged> {
        let (storage, mut files) = (&self.log.storage, self.list().await?);
        let (_, first, _) = inspect(storage.clone(), files[0].clone()).await?;
        let partitions = self.partition(&mut files, &first)?;
        let start = |file| task::spawn(inspect(storage.clone(), file));
        let mut inspected = stream::iter(files).map(start).buffered(CONCURRENT_REQUESTS).boxed();
        let (mut schema, mut adds) = (Schema::default(), Vec::new());
        // Files of one shape are checked once.
        let mut last: Option<(TypePtr, StatsColumns)> = None;
        let define = |data: &Schema| {
            let fields = data.fields.iter().chain(&partitions).cloned();
            let mut draft = Draft::new(storage.unique_id(), storage.now_ms(), Schema::new(fields));
            draft.partition_columns = partitions.iter().map(|field| field.name.clone()).collect();
            draft.finish(|| storage.unique_id())
        };
        while let Some((mut file, mut found, footer)) = inspected.try_next().await? {
            let stored = footer.file_metadata().schema_descr();
            if last.as_ref().is_none_or(|(shape, _)| **shape != *stored.root_schema()) {
                found.fields.retain(|field| {
                    partitions.iter().all(|key| fold_case(&key.name) != fold_case(&field.name))
                });
                let checked = check_storable(&footer)
                    .and_then(|()| merge_fields(&mut schema, &found))
                    .and_then(|()| define(&schema));
                let table = checked.map_err(|error| error.context(file.decoded_path()))?;
                last = Some((
                    stored.root_schema_ptr(),
                    StatsColumns::new(&table.stats_leaves, stored),
                ));
            }
            check_folder_values(&file, &footer, &partitions)?;
            file.stats = last.as_ref().map(|(_, columns)| columns.json(&footer));
            adds.push(Arc::new(file));
        }
        let table = define(&schema)?;
        let parameters = vec![
            ("numFiles", adds.len().to_string()),
            ("partitionedBy", json_list(&table.partition_columns())),
            ("collectStats", true.to_string()),
            ("sourceFormat", "parquet".into()),
        ];
        let metrics = vec![("numConvertedFiles", adds.len() as u64)];
        Ok(Staged { adds, parameters, metrics, ..Staged::new(None, Arc::new(table), "CONVERT") })
    }

    async fn run(&self) -> Result<FilesReport> {
        let mut staged = match self.log.latest_if_exists().await? {
            Some(_) => None,
            None => Some(self.stage().await?),
        };
        let report = staged.as_ref().map(FilesReport::of).unwrap_or_default();
        let outcome =
            commit(&self.log, |existing| ready(Ok(staged.take().filter(|_| existing.is_none()))))
                .await?;
        Ok(report.ended(outcome))
    }
}

impl IntoFuture for Convert {
    type Output = Result<FilesReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.log.named(self.run().await) })
    }
}
