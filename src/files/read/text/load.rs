//! The pass over text files that gives their rows.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{ArrayRef, RecordBatch};
use futures::{StreamExt, TryStreamExt, stream};

use super::bad_records::{self, BadRecord, RejectsFile};
use super::json_columns::{self, Builder};
use super::layout::Layout;
use super::pieces::{Piece, in_parallel};
use super::plan::Plan;
use super::records::{Fault, Findings, Records};
use super::survey::at_byte;
use super::{TextFiles, repeats, values};
use crate::error::{Error, Result};
use crate::files::read::dataset::{FileBatches, named_batch};
use crate::files::read::inputs::Ahead;
use crate::files::read::options::Mode;
use crate::format::schema::{DataType, Schema};
use crate::write::source::Tally;

struct Loaded {
    file: usize,
    batch: RecordBatch,
    bad: Vec<BadRecord>,
}

type Columns<'a> = Vec<(&'a Plan, ArrayRef)>;

impl TextFiles {
    /// They have at least those of the `wanted` columns that their file has.
    pub fn batches(self: &Arc<Self>, wanted: Schema, tally: Arc<Tally>) -> FileBatches {
        let files = self.clone();
        stream::once(async move { files.start(wanted, tally) }).try_flatten().boxed()
    }

    fn start(self: Arc<Self>, wanted: Schema, tally: Arc<Tally>) -> Result<FileBatches> {
        let request = self.layouts.request.clone();
        tally.schema_holds.store(true, Ordering::Relaxed);
        *tally.bad_records.lock() = (request.options.mode != Mode::FailFast).then_some(0);
        let rejects = request
            .options
            .rejects
            .as_ref()
            .map(|path| RejectsFile::create(path, &request))
            .transpose()?;
        // Any other column may have a value that makes its record a bad one.
        let is_needed = |plan: &Plan| {
            self.is_guess() || !plan.is_inferred || wanted.field(&plan.field.name).is_some()
        };
        let (files, needed): (_, Vec<_>) =
            (self.clone(), self.root.children.iter().map(is_needed).collect());
        let work = move |piece: &Piece| {
            files.layouts.request.inputs[piece.file].named(files.load(piece, &needed))
        };
        let loaded = in_parallel(self.layouts.pieces(usize::MAX, Ahead::ToTheEnd), work);
        let next = move |(mut loaded, mut rejects, mut first): (
            stream::BoxStream<'static, _>,
            Option<RejectsFile>,
            Option<String>,
        )| {
            let (files, request, tally) = (self.clone(), request.clone(), tally.clone());
            async move {
                let Loaded { file, batch, bad } = match loaded.try_next().await? {
                    Some(Some(loaded)) => loaded,
                    Some(None) => {
                        tally.schema_holds.store(false, Ordering::Relaxed);
                        return Err(Error::invalid(
                            "the files do not fit the types of their first rows",
                        ));
                    }
                    None => {
                        rejects.map(RejectsFile::finish).transpose()?;
                        first.inspect(|first| {
                            files.report(tally.bad_records.lock().unwrap_or(0), first)
                        });
                        return Ok(None);
                    }
                };
                if let Some(BadRecord { line, reason, .. }) = bad.first() {
                    let name = &request.inputs[file].name;
                    first.get_or_insert_with(|| format!("{name}: line {line}: {reason}"));
                    *tally.bad_records.lock().get_or_insert(0) += bad.len() as u64;
                    rejects.as_mut().map(|rejects| rejects.add(name, &bad)).transpose()?;
                }
                Ok(Some(((file, batch), (loaded, rejects, first))))
            }
        };
        Ok(stream::try_unfold((loaded, rejects, None), next).boxed())
    }

    fn report(&self, count: u64, first: &str) {
        let options = &self.layouts.request.options;
        let fate = match (options.mode, &options.rejects, &self.corrupt_column) {
            (Mode::Permissive, _, Some(column)) => {
                format!("loaded in part, with the text in {column}")
            }
            (Mode::Permissive, ..) => "loaded in part".into(),
            (_, Some(path), _) => format!("saved in {}", path.display()),
            _ => "dropped".into(),
        };
        tracing::warn!(
            "{count} bad {} {fate}; the first is {first}",
            if count == 1 { "record was" } else { "records were" }
        );
    }

    /// `None` if it shows that the guess was wrong. Also how many bytes it consumed.
    fn load(&self, piece: &Piece, needed: &[bool]) -> Result<(Option<Loaded>, usize)> {
        let mode = self.layouts.request.options.mode;
        let (records, mut findings, columns) = self.columns(piece, needed)?;
        for (plan, column) in columns.iter().filter(|(plan, _)| !plan.field.nullable) {
            let reason = || {
                format!("column '{}' is NOT NULL, but the record has no value for it", plan.path)
            };
            let missing =
                (0..column.len()).filter(|row| column.null_count() > 0 && column.is_null(*row));
            findings.faults.extend(missing.map(|row| Fault {
                row,
                reason: reason(),
                is_unloadable: true,
            }));
        }
        let lacks_column = self.wants_corrupt_column
            && self.corrupt_column.is_none()
            && !findings.faults.is_empty();
        if self.is_guess() && (findings.is_surprised || lacks_column) {
            return Ok((None, records.consumed));
        }
        let (rows, bad) = (
            records.rows.len(),
            bad_records::of_faults(findings.faults, &records.rows, piece, mode)?,
        );
        let (mut names, mut columns): (Vec<_>, Vec<_>) =
            columns.into_iter().map(|(plan, column)| (plan.field.name.as_str(), column)).unzip();
        if let Some(name) = &self.corrupt_column {
            names.push(name);
            columns.push(bad_records::corrupt_column(rows, &bad));
        }
        let mut batch = named_batch(names.into_iter(), columns, rows)?;
        if mode == Mode::DropMalformed && !bad.is_empty() {
            batch = bad_records::dropped(&batch, &bad)?;
        }
        Ok((Some(Loaded { file: piece.file, batch, bad }), records.consumed))
    }

    fn columns<'a>(
        &self,
        piece: &'a Piece,
        needed: &[bool],
    ) -> Result<(Records<'a>, Findings, Columns<'_>)> {
        let mut columns = Vec::new();
        if let Layout::Json(framing) = self.layouts.files[piece.file] {
            let mut records = json_columns::split(&piece.text, piece.is_last, framing, &self.root)
                .map_err(|fault| at_byte(piece, fault))?;
            let (builder, mut findings) =
                (Builder::new(&piece.text, &self.reading), std::mem::take(&mut records.findings));
            for (at, plan) in self.root.children.iter().enumerate().filter(|(at, _)| needed[*at]) {
                columns.push((
                    plan,
                    builder.column(records.spans(at).collect(), plan, &mut findings)?,
                ));
            }
            return Ok((records, findings, columns));
        }
        let (mut records, names) = self.layouts.split(piece);
        let mut findings = std::mem::take(&mut records.findings);
        let mut is_malformed = vec![false; records.rows.len()];
        findings.faults.iter().for_each(|fault| is_malformed[fault.row] = true);
        for (at, name) in names.into_iter().enumerate() {
            let position = self.root.position(name);
            if position.is_some_and(|position| !needed[position]) {
                continue;
            }
            let Some(plan) = position.map(|position| &self.root.children[position]) else {
                // Only a column without a name gets past a given schema.
                let filled = records.column(at).enumerate().filter(|(_, cell)| cell.is_some());
                filled.for_each(|(row, _)| {
                    findings.fault(
                        row,
                        format!("field {} has a value, but no name in the header", at + 1),
                    )
                });
                continue;
            };
            let column = match plan.field.data_type.is_nested()
                && plan.field.data_type != DataType::Variant
            {
                true => {
                    json_columns::of_cells(records.column(at), plan, &self.reading, &mut findings)?
                }
                false
                    if plan.field.data_type == DataType::String
                        && !plan.is_empty
                        && *plan
                            .has_many_repeats
                            .get_or_init(|| repeats::are_many(records.column(at))) =>
                {
                    repeats::dictionary(records.column(at))
                }
                false => values::column(records.column(at), plan, &self.reading, &mut findings)?,
            };
            columns.push((plan, column));
        }
        // The survey does not count the cells of a malformed record either.
        findings.is_surprised &= !is_malformed.contains(&true)
            || findings.faults.iter().any(|fault| !is_malformed[fault.row])
            || columns.iter().any(|(plan, _)| plan.is_empty);
        Ok((records, findings, columns))
    }
}
