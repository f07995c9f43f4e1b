//! The commands that keep a table healthy.

use std::io::IsTerminal;

use serde_json::json;

use super::admin_args::{AdminCommand, DiffArgs, OptimizeArgs, VacuumArgs};
use super::doctor;
use super::inspect::rows;
use super::notices::note;
use super::output::Output;
use super::progress::{Progress, showing};
use crate::format::amounts::{count, show_size};
use crate::format::property_values::parse_column_list;
use crate::{Column, Error, ErrorKind, Options, Result, SaveMode, Schema, Table, col};

pub async fn run(options: &Options, command: AdminCommand, out: &mut Output) -> Result<()> {
    let at = |location: &str| Table::at(location, options.clone());
    match command {
        AdminCommand::Diff(args) => diff(at(&args.table)?, args, out).await,
        AdminCommand::Optimize(args) => optimize(at(&args.table)?, args, out).await,
        AdminCommand::Vacuum(args) => vacuum(at(&args.table)?, args, out).await,
        AdminCommand::Restore { table, as_of } => {
            out.report(showing("Restoring", at(&table)?.restore(as_of.get())).await?.to_batch())
                .await
        }
        AdminCommand::Clone(args) => {
            let mode = if args.replace { SaveMode::Overwrite } else { SaveMode::ErrorIfExists };
            let clone =
                at(&args.source)?.clone_to(&at(&args.target)?).shallow(args.shallow).mode(mode);
            out.report(showing("Cloning", clone.as_of(args.as_of.get())).await?.to_batch()).await
        }
        AdminCommand::Convert { folder, partitioned_by } => {
            let columns = partitioned_by.as_deref().map(Schema::from_ddl).transpose()?;
            let convert =
                columns.into_iter().fold(at(&folder)?.convert(), crate::Convert::partitioned_by);
            let report = showing("Converting", convert).await?;
            if !report.committed {
                note("it is a table already");
            }
            out.report(report.to_batch()).await
        }
        AdminCommand::Verify { table, deep } => verify(at(&table)?, deep, out).await,
        AdminCommand::Repair { table, dry_run, yes } => {
            repair(at(&table)?, dry_run, yes, out).await
        }
        AdminCommand::Doctor { table } => {
            doctor::print(showing("Examining", at(&table)?.doctor()).await?, out).await
        }
    }
}

async fn diff(table: Table, args: DiffArgs, out: &mut Output) -> Result<()> {
    let diff = table.diff(args.from, args.to).await?;
    if args.schema {
        let changes = diff.columns().into_iter().map(|one| json!({"column": one.column, "change": one.change, "from": one.from, "to": one.to}));
        return out
            .report(rows("`column` STRING, `change` STRING, `from` STRING, `to` STRING", changes)?)
            .await;
    }
    for one in diff.columns() {
        let sides: Vec<_> = [one.from, one.to].into_iter().flatten().collect();
        note(&format!("column '{}' was {} ({})", one.column, one.change, sides.join(" to ")));
    }
    out.print(showing("Comparing", diff.rows()).await?).await
}

/// A dot leads into a struct, unless a column has it in its name.
fn columns(list: &str, schema: &Schema) -> Result<Vec<Column>> {
    let column = |name: &str| match (schema.field(name.trim()), parse_column_list(name).as_deref())
    {
        (Some(_), _) => Ok(col(name.trim())),
        (_, Some([path])) => Ok(Column { path: path.clone() }),
        _ => Err(Error::invalid("--zorder-by takes column names separated by commas")),
    };
    super::args::split_list(list).map(column).collect()
}

async fn optimize(table: Table, args: OptimizeArgs, out: &mut Output) -> Result<()> {
    let progress = Progress::start("Optimizing");
    let mut optimize = table
        .optimize()
        .purge(args.purge)
        .full(args.full)
        .unpartition(args.unpartition)
        .dry_run(args.dry_run);
    optimize = args.condition.into_iter().fold(optimize, crate::Optimize::filter);
    optimize = args.target_size.into_iter().fold(optimize, crate::Optimize::target_file_size);
    if let Some(list) = args.zorder_by {
        optimize = optimize.zorder_by(columns(&list, table.snapshot().await?.schema())?);
    }
    let report = optimize.on_progress(progress.tracker("rows")).await?;
    drop(progress);
    if report.files_skipped > 0 {
        note(&format!(
            "other writers kept changing {}; run it again for those",
            count(report.files_skipped, "file")
        ));
    }
    out.report(report.to_batch()).await
}

async fn vacuum(table: Table, args: VacuumArgs, out: &mut Output) -> Result<()> {
    let vacuum = table.vacuum().force(args.force).dry_run(args.dry_run);
    let report =
        showing("Vacuuming", args.retain_hours.into_iter().fold(vacuum, crate::Vacuum::retain))
            .await?;
    out.report(if args.dry_run { report.files_to_batch()? } else { report.to_batch() }).await?;
    if args.dry_run {
        note(&format!(
            "{} ({}) would be deleted",
            count(report.files.len() as u64, "file"),
            show_size(report.bytes())
        ));
    }
    if report.files_spared > 0 {
        note(&format!(
            "spared {} of the last hour, which a running writer may yet commit",
            count(report.files_spared, "file")
        ));
    }
    Ok(())
}

async fn verify(table: Table, is_deep: bool, out: &mut Output) -> Result<()> {
    let progress = Progress::start("Verifying");
    let report = table.verify().deep(is_deep).on_progress(progress.tracker("files")).await?;
    drop(progress);
    let found = report
        .damage
        .iter()
        .map(|one| json!({"file": one.file, "problem": one.problem, "remedy": one.remedy}));
    match (report.version, report.damage.len()) {
        (Some(version), 0) if out.is_grid() => {
            let files = count(report.files, "file");
            out.text(&format!("No damage in the log, or in the {files} of version {version}.\n"))
        }
        (_, damaged) => {
            out.report(rows("file STRING, problem STRING, remedy STRING", found)?).await?;
            out.finish()?;
            let failure = Error::new(
                ErrorKind::Corrupt,
                format!("found damage in {}", count(damaged as u64, "file")),
            );
            if damaged == 0 { Ok(()) } else { Err(failure) }
        }
    }
}

async fn repair(
    table: Table,
    is_dry_run: bool,
    is_confirmed: bool,
    out: &mut Output,
) -> Result<()> {
    let lost = showing("Looking for missing files", table.repair().dry_run(true)).await?;
    if is_dry_run {
        return out.report(lost.files_to_batch()?).await;
    }
    if !lost.files.is_empty() {
        Output::of_notices().report(lost.files_to_batch()?).await?;
        if !is_confirmed && std::io::stdin().is_terminal() && std::io::stderr().is_terminal() {
            eprint!("Drop {} and the rows in them? [y/N] ", count(lost.files.len() as u64, "file"));
            let answer =
                tokio::task::block_in_place(|| std::io::stdin().lines().next()).transpose()?;
            if !answer
                .is_some_and(|answer| ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
            {
                return Err(Error::new(ErrorKind::InvalidInput, "nothing was dropped"));
            }
        }
    }
    out.report(table.repair().only(&lost).await?.to_batch()).await
}
