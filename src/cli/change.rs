//! The commands that commit: `write`, `merge`, `update` and `delete`.

use super::args::{DeleteArgs, InputArgs, MergeArgs, UpdateArgs, WriteArgs};
use super::output::Output;
use super::progress::Progress;
use crate::{
    ChangeReport, FileFormat, FileReader, Merge, Options, Result, SaveMode, Schema, Source, Table,
    Write,
};

async fn load(
    input: InputArgs,
    storage: Options,
    table_schema: Option<Schema>,
    progress: &Progress,
) -> Result<Source> {
    let mut reader = FileReader::new(input.files).storage(storage);
    reader = input.rejects.into_iter().fold(reader, |reader, path| reader.option("rejects", path));
    reader = input.from.into_iter().fold(reader, FileReader::format);
    reader =
        input.options.into_iter().fold(reader, |reader, (key, value)| reader.option(key, value));
    reader = table_schema.into_iter().fold(reader, FileReader::types_from);
    if let Some(columns) = input.schema {
        reader = reader.schema(Schema::from_ddl(&columns)?);
    }
    let source = reader.load().await?;
    let counter = progress.counter(source.row_count());
    Ok(source.on_rows(counter))
}

pub async fn write(storage: Options, mut args: WriteArgs, out: &mut Output) -> Result<()> {
    let table = Table::at(&args.input.table, storage.clone())?;
    let progress = Progress::start("Writing");
    let is_for_writer =
        |key: &str| Write::OPTIONS.iter().any(|name| name.eq_ignore_ascii_case(key));
    let writer_options: Vec<_> =
        args.input.options.extract_if(.., |(key, _)| is_for_writer(key)).collect();
    let is_on = |name: &str| {
        writer_options.iter().any(|(key, value)| {
            key.eq_ignore_ascii_case(name) && value.eq_ignore_ascii_case("true")
        })
    };
    let replaces_schema = args.overwrite_schema || is_on("overwriteSchema");
    if (args.merge_schema || is_on("mergeSchema")) && args.input.from != Some(FileFormat::Delta) {
        args.input.options.push(("mergeSchema".into(), "true".into()));
    }
    let table_schema = match !replaces_schema && table.exists().await? {
        true => Some(table.snapshot().await?.schema().clone()),
        false => None,
    };

    let txn = args.input.txn.take();
    let mut write = table.write(load(args.input, storage, table_schema, &progress).await?);
    let implied = args.replace_where.as_ref().map(|_| SaveMode::Overwrite);
    write = write.mode(args.mode.or(implied).unwrap_or_default()).dry_run(args.dry_run);
    write =
        args.replace_where.iter().fold(write, |write, condition| write.replace_where(condition));
    write = write.merge_schema(args.merge_schema).overwrite_schema(args.overwrite_schema);
    write = args.partition_by.into_iter().fold(write, |write, names| write.partition_by(names.0));
    write = args
        .buckets
        .zip(args.bucket_by)
        .into_iter()
        .fold(write, |write, (count, names)| write.bucket_by(count, names.0));
    write = args.sort_by.into_iter().fold(write, |write, names| write.sort_by(names.0));
    write =
        args.properties.into_iter().fold(write, |write, (key, value)| write.property(key, value));
    write =
        txn.into_iter().fold(write, |write, (app, version)| write.app_transaction(app, version));
    let report = writer_options
        .iter()
        .try_fold(write, |write, (key, value)| write.option(key, value))?
        .await?;
    drop(progress);
    out.report(report.to_batch()).await
}

pub async fn merge(storage: Options, mut args: MergeArgs, out: &mut Output) -> Result<()> {
    let table = Table::at(&args.input.table, storage.clone())?;
    let progress = Progress::start("Merging");
    let (mut schema, txn) = (table.snapshot().await?.schema().clone(), args.input.txn.take());
    // A delete need have no value but its key.
    schema.fields.iter_mut().for_each(|field| field.nullable |= args.delete_when.is_some());
    let mut merge =
        table.merge(load(args.input, storage, Some(schema), &progress).await?).on(args.on.0);
    merge = merge.update_all().insert_all().merge_schema(args.merge_schema).dry_run(args.dry_run);
    merge =
        args.ignore_columns.into_iter().fold(merge, |merge, names| merge.ignore_columns(names.0));
    merge = args.sequence_by.into_iter().fold(merge, Merge::sequence_by);
    merge = args.delete_when.iter().fold(merge, |merge, condition| merge.delete_when(condition));
    merge = if args.scd2 { merge.scd2() } else { merge };
    merge =
        txn.into_iter().fold(merge, |merge, (app, version)| merge.app_transaction(app, version));
    report(merge, progress, out).await
}

pub async fn update(table: Table, args: UpdateArgs, out: &mut Output) -> Result<()> {
    let update = table.update(args.rows.condition).dry_run(args.rows.dry_run);
    let update = args.set.into_iter().fold(update, |update, assignment| update.set(assignment));
    report(update, Progress::start("Updating"), out).await
}

pub async fn delete(table: Table, args: DeleteArgs, out: &mut Output) -> Result<()> {
    let delete = table.delete(args.condition).dry_run(args.dry_run);
    report(delete, Progress::start("Deleting"), out).await
}

async fn report(
    change: impl IntoFuture<Output = Result<ChangeReport>>,
    progress: Progress,
    out: &mut Output,
) -> Result<()> {
    let report = change.await?;
    drop(progress);
    out.report(report.to_batch()).await
}
