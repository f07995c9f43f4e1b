//! How each text file is laid out, and so how its pieces are cut and split.

use std::path::Path;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};

use super::csv_head::{self, Head};
use super::json::Framing;
use super::pieces::{Piece, Pieces, after_last_line};
use super::records::Records;
use super::{csv, pieces};
use crate::error::{Error, Result};
use crate::files::format::FileFormat;
use crate::files::read::dataset::Request;
use crate::files::read::inputs::Ahead;
use crate::files::read::known::add_columns;
use crate::format::schema::{DataType, Field, Schema, same_name};
use crate::storage::task::{self, Work};

const PIECES_AHEAD: usize = 2;
const FILES_AHEAD: usize = 8;
pub(super) const LINE_COLUMN: &str = "value";

pub(super) enum Layout {
    /// With the name of each of its columns.
    Csv(Head, Vec<String>),
    Json(Framing),
    Lines,
    Empty,
}

pub(super) struct Layouts {
    pub request: Arc<Request>,
    pub files: Vec<Layout>,
}

impl Layouts {
    pub async fn read(request: Arc<Request>) -> Result<Arc<Self>> {
        let read = |file: usize| {
            let request = request.clone();
            task::blocking(move || request.inputs[file].named(Layout::read(&request, file)))
        };
        let files: Vec<_> = stream::iter(0..request.inputs.len())
            .map(read)
            .buffered(FILES_AHEAD)
            .boxed()
            .try_collect()
            .await?;
        let (mut all, may_differ) = (None::<Schema>, request.options.merge_schema);
        for (input, layout) in request.inputs.iter().zip(&files) {
            let Layout::Csv(head, names) = layout else { continue };
            let named = names
                .iter()
                .zip(&head.names)
                .filter(|(_, given)| given.is_some() || !request.options.header);
            let found = Schema::new(named.map(|(name, _)| Field::new(name, DataType::Void)));
            input.named(request.known.check_declared(&found))?;
            match &mut all {
                Some(all) => input.named(add_columns(all, &found, may_differ, |_, _| Ok(())))?,
                None => all = Some(found),
            }
        }
        if all.is_none()
            && matches!(request.format, FileFormat::Csv | FileFormat::Tsv)
            && (request.options.header || request.known.schema().is_none())
        {
            return request.inputs[0].named(Err(Error::invalid("the file is empty")));
        }
        Ok(Arc::new(Self { request, files }))
    }

    /// Those of the first `files`, or with `JustTheStart` only the first piece of each.
    pub fn pieces(
        self: &Arc<Self>,
        files: usize,
        ahead: Ahead,
    ) -> BoxStream<'static, Result<Piece>> {
        let layouts = self.clone();
        let start = move |file: usize| {
            let (layouts, request) = (layouts.clone(), layouts.request.clone());
            let open = move || {
                let Request { inputs, options, .. } = &*layouts.request;
                let (contents, encoding) = (inputs[file].place.contents(ahead)?, options.encoding);
                let pieces =
                    Pieces::new(file, contents, encoding, move |text| layouts.cut(file, text));
                Ok(pieces.take(if ahead == Ahead::JustTheStart { 1 } else { usize::MAX }))
            };
            future::ready(
                task::iterate(Work::MayBlock, PIECES_AHEAD, open)
                    .map(move |piece| request.inputs[file].named(piece)),
            )
        };
        let filled: Vec<_> = (0..self.files.len())
            .filter(|file| !matches!(self.files[*file], Layout::Empty))
            .take(files)
            .collect();
        stream::iter(filled)
            .map(start)
            .buffered(task::cores().clamp(4, FILES_AHEAD))
            .flatten()
            .boxed()
    }

    fn cut(&self, file: usize, text: &str) -> Option<usize> {
        match &self.files[file] {
            Layout::Csv(..) => csv::cut(text, &self.request.options),
            Layout::Json(framing) => framing.cut(text),
            Layout::Lines | Layout::Empty => after_last_line(text),
        }
    }

    /// The records of a piece that is not JSON, and the names of their cells.
    pub fn split<'a>(&self, piece: &'a Piece) -> (Records<'a>, Vec<&str>) {
        let Layout::Csv(head, names) = &self.files[piece.file] else {
            return (Records::lines(&piece.text), vec![LINE_COLUMN]);
        };
        let (text, options) = (&piece.text, &self.request.options);
        // The first piece may have been cut among the lines that are skipped.
        let start = match piece.first_line <= head.lines_above_rows {
            true => pieces::after_lines(
                text,
                0,
                (head.lines_above_rows + 1 - piece.first_line) as usize,
            ),
            false => 0,
        };
        (
            csv::split(text, start, piece.is_last, names.len(), &head.syntax, options),
            names.iter().map(String::as_str).collect(),
        )
    }
}

impl Layout {
    fn read(request: &Request, file: usize) -> Result<Self> {
        let Request { inputs, options, known, format } = request;
        if *format == FileFormat::Text {
            return Ok(Self::Lines);
        }
        let contents = inputs[file].place.contents(Ahead::JustTheStart)?;
        let cut = |text: &str| {
            if *format == FileFormat::Json { Some(text.len()) } else { csv::cut(text, options) }
        };
        let start = Pieces::new(file, contents, options.encoding, cut)
            .next()
            .expect("every file has a piece")?;
        if *format == FileFormat::Json {
            return Ok(Self::Json(Framing::of(&start.text, options.multi_line)));
        }
        let is_tsv = [Some(*format), FileFormat::of_path(Path::new(&inputs[file].name))]
            .contains(&Some(FileFormat::Tsv));
        let Some(head) = csv_head::read(&start, is_tsv.then_some("\t"), options, known.schema())?
        else {
            return Ok(Self::Empty);
        };
        let numbered = |(position, name): (usize, &Option<String>)| {
            name.clone().unwrap_or(format!("_c{position}"))
        };
        let Some(schema) = known.schema().filter(|_| !options.header) else {
            let names = head.names.iter().enumerate().map(numbered).collect();
            return Ok(Self::Csv(head, names));
        };
        let is_elsewhere = |name: &str| {
            same_name(name, &options.corrupt_column)
                || inputs[file].partition.iter().any(|(key, _)| same_name(key, name))
        };
        Ok(Self::Csv(
            head,
            schema
                .fields
                .iter()
                .map(|field| field.name.clone())
                .filter(|name| !is_elsewhere(name))
                .collect(),
        ))
    }
}
