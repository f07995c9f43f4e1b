//! Reads CSV, JSON and lines of text.
//!
//! A survey of the files gives each column a plan: its type, and the notation of its values. To load
//! in one pass, the plans may be guessed from the files' first pieces. A value that would have
//! changed them then fails the read, which starts again after a whole survey.

mod bad_records;
mod csv;
mod csv_head;
mod evidence;
mod json;
mod json_columns;
mod layout;
mod load;
mod notation;
mod pieces;
mod plan;
mod quick;
mod records;
mod repeats;
mod shape;
mod survey;
mod values;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};

use self::layout::{LINE_COLUMN, Layout, Layouts};
use self::notation::Notations;
use self::plan::{Plan, Planner, Reading};
use self::records::Findings;
use self::shape::Shape;
use self::survey::Survey;
use super::dataset::Request;
use super::inputs::Ahead;
use super::options::Mode;
use crate::error::{Error, Result};
use crate::files::format::FileFormat;
use crate::format::cast::Rejection;
use crate::format::partition;
use crate::format::schema::{DataType, Field, Schema, same_name};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effort {
    Guess,
    Thorough,
}

pub(super) struct TextFiles {
    layouts: Arc<Layouts>,
    /// Of whole records.
    root: Plan,
    reading: Reading,

    /// The name of the column for the text of bad records, if there is one.
    corrupt_column: Option<String>,
    /// A bad record would call for that column.
    wants_corrupt_column: bool,
}

impl TextFiles {
    pub async fn open(request: Arc<Request>, effort: Effort) -> Result<Self> {
        let layouts = Layouts::read(request.clone()).await?;
        let (known, notations) = (
            Arc::new(known_types(&layouts)),
            Notations::of(&request.options, request.format == FileFormat::Json),
        );
        let has_notations = |known: &Schema| {
            known.any_type(&|data_type| data_type.is_number() || data_type.is_temporal())
        };
        let is_all_text = request.format != FileFormat::Json
            && request.options.mode != Mode::Permissive
            && (*known).as_ref().is_some_and(|known| {
                !has_notations(known)
                    && column_names(&layouts).all(|name| known.field(name).is_some())
            });
        if effort == Effort::Guess || is_all_text {
            let sample = Survey::of(&layouts, &known, &notations, Ahead::JustTheStart).await?;
            let is_complete = is_all_text || sample.is_complete(&layouts);
            match Self::plan(&layouts, &sample, (*known).as_ref(), &notations, !is_complete) {
                Ok(Some(files)) => return Ok(files),
                Err(error) if is_complete => return Err(error),
                _ => {}
            }
        }
        let survey = Survey::of(&layouts, &known, &notations, Ahead::ToTheEnd).await?;
        Ok(Self::plan(&layouts, &survey, (*known).as_ref(), &notations, false)?
            .expect("only a guess can be too shaky"))
    }

    /// `None` for a guess that later rows could not be relied on to correct.
    fn plan(
        layouts: &Arc<Layouts>,
        survey: &Survey,
        known: Option<&Schema>,
        notations: &Notations,
        is_guess: bool,
    ) -> Result<Option<Self>> {
        let Request { inputs, options, known: given, .. } = &*layouts.request;
        let heads = || {
            layouts.files.iter().zip(inputs).filter_map(|(layout, input)| {
                if let Layout::Csv(head, _) = layout { Some((head, input)) } else { None }
            })
        };
        let separator = heads().next().map_or("", |(head, _)| &head.syntax.separator);
        let is_shared = heads().all(|(head, _)| head.syntax.separator == separator);
        let separator = if is_shared { separator } else { "" };
        let mut planner = Planner::new(notations, separator, given.declared.is_some());
        let mut root = inputs[0].named(planner.root(&survey.records, known))?;
        if options.ignores_others && given.declared.is_some() {
            root.ignore_others();
        }
        if is_guess && (planner.is_shaky || root.children.is_empty()) {
            return Ok(None);
        }
        if let (Some(fault), true) = (
            &survey.first_fault,
            root.children.is_empty()
                && options.mode != Mode::Permissive
                && given.schema().is_none(),
        ) {
            return Err(fault.clone().context("no record could be read"));
        }
        if root.children.is_empty() && !survey.has_bad_records && given.schema().is_none() {
            return inputs[0]
                .named(Err(Error::invalid("the file is empty, or its objects have no fields")));
        }
        if let Some((head, input)) = heads().find(|(head, _)| head.title_lines > 0) {
            tracing::warn!(
                "{}: the header is taken to be line {}, and what is above it is skipped; the option skipRows overrides that",
                input.name,
                head.title_lines + 1
            );
        }
        planner.notices.iter().for_each(|notice| tracing::warn!("{notice}"));

        let is_free =
            options.mode == Mode::Permissive && root.position(&options.corrupt_column).is_none();
        let wants_corrupt_column = is_free && given.schema().is_none();
        let has_corrupt_column = (is_free && given.field(&options.corrupt_column).is_some())
            || (wants_corrupt_column && survey.has_bad_records);
        let (corrupt_column, reading) = (
            has_corrupt_column.then(|| options.corrupt_column.clone()),
            Reading { notations: notations.clone(), is_guess },
        );
        Ok(Some(Self {
            layouts: layouts.clone(),
            root,
            reading,
            corrupt_column,
            wants_corrupt_column,
        }))
    }

    /// Whether a column is only what a separator at the end of each line makes.
    fn is_padding(&self, column: &Plan) -> bool {
        let is_last_and_unnamed = |layout: &Layout| matches!(layout, Layout::Csv(head, names) if names.iter().zip(&head.names).rev().take_while(|(_, given)| given.is_none()).any(|(name, _)| same_name(name, &column.field.name)));
        column.is_empty
            && self.layouts.request.options.header
            && self.layouts.files.iter().any(is_last_and_unnamed)
    }

    pub fn is_guess(&self) -> bool {
        self.reading.is_guess
    }

    pub fn schema(&self) -> Schema {
        let columns = self
            .root
            .children
            .iter()
            .filter(|column| !self.is_padding(column))
            .map(|column| column.field.clone());
        Schema::new(
            columns
                .chain(self.corrupt_column.iter().map(|name| Field::new(name, DataType::String))),
        )
    }
}

fn column_names(layouts: &Layouts) -> impl Iterator<Item = &str> {
    layouts.files.iter().flat_map(|layout| match layout {
        Layout::Csv(_, names) => names.iter().map(String::as_str).collect(),
        Layout::Lines => vec![LINE_COLUMN],
        _ => Vec::new(),
    })
}

/// The types that are not to be inferred.
fn known_types(layouts: &Layouts) -> Option<Schema> {
    let Request { options, known, format, .. } = &*layouts.request;
    if options.infer_schema && *format != FileFormat::Text {
        return known.schema().cloned();
    }
    let mut schema = known.schema().cloned().unwrap_or_default();
    for name in column_names(layouts) {
        schema
            .fields
            .extend(schema.field(name).is_none().then(|| Field::new(name, DataType::String)));
    }
    Some(schema)
}

/// A few values that are not from a file's contents, such as those in the names of folders.
pub(crate) fn typed_column(
    name: &str,
    texts: &[Option<&str>],
    known: Option<&Field>,
) -> Result<(Field, ArrayRef), Rejection> {
    let (reading, mut shape, mut findings) =
        (Reading::default(), Shape::default(), Findings::default());
    shape.see_cells(
        texts.iter().flatten().copied(),
        known.map(|field| &field.data_type),
        &reading.notations,
    );
    // Only the standard spellings count there, so whatever is unclear is text.
    let (mut planner, text) =
        (Planner::new(&reading.notations, "", false), Field::new(name, DataType::String));
    let plan = planner
        .plan(name, name, &shape, known)
        .or_else(|_| planner.plan(name, name, &shape, Some(&text)))?;
    let values = values::column(texts.iter().copied(), &plan, &reading, &mut findings)?;
    // `1.1` and `1.10` are two folders, and must stay two values.
    let distinct = partition::keys(&RecordBatch::try_from_iter([(name, values.clone())])?)?
        .into_iter()
        .collect::<HashSet<_>>();
    match findings.faults.into_iter().next() {
        None if known.is_none() && distinct.len() < texts.iter().collect::<HashSet<_>>().len() => {
            typed_column(name, texts, Some(&text))
        }
        Some(fault) => Err(Rejection::at(fault.row, fault.reason)),
        None => Ok((plan.field, values)),
    }
}
