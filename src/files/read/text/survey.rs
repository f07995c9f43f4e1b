//! A pass over text files that gathers the evidence for their types.

use std::sync::Arc;

use futures::TryStreamExt;

use super::layout::{Layout, Layouts};
use super::notation::Notations;
use super::pieces::{Piece, count_lines, in_parallel};
use super::records::Span;
use super::shape::Object;
use crate::error::{Error, Result};
use crate::files::read::inputs::Ahead;
use crate::format::schema::{DataType, Field, Schema};

/// The start of so many files makes a guess.
const SAMPLED_FILES: usize = 8;

#[derive(Default)]
pub(super) struct Survey {
    pub records: Object,
    pub has_bad_records: bool,
    /// Of JSON.
    pub first_fault: Option<Error>,
    /// The files that it has read to their ends.
    whole_files: usize,
}

pub(super) fn at_byte(piece: &Piece, (at, reason): (usize, String)) -> Error {
    let line = piece.first_line + count_lines(&piece.text[..piece.text.floor_char_boundary(at)]);
    Error::invalid(format!("line {line}: {reason}"))
}

impl Survey {
    pub async fn of(
        layouts: &Arc<Layouts>,
        known: &Arc<Option<Schema>>,
        notations: &Notations,
        extent: Ahead,
    ) -> Result<Self> {
        let files = if extent == Ahead::JustTheStart { SAMPLED_FILES } else { usize::MAX };
        let (pieces, all, known, notations) =
            (layouts.pieces(files, extent), layouts.clone(), known.clone(), notations.clone());
        let work = move |piece: &Piece| {
            let (survey, consumed) = all.request.inputs[piece.file].named(Self::of_piece(
                &all,
                piece,
                (*known).as_ref(),
                &notations,
            ))?;
            // What is left of a file's start must not be joined to the next file.
            Ok((survey, if extent == Ahead::JustTheStart { piece.text.len() } else { consumed }))
        };
        let (mut whole, mut parts) = (Self::default(), in_parallel(pieces, work));
        for layout in &layouts.files {
            match layout {
                Layout::Csv(_, names) => {
                    for name in names {
                        whole.records.position(name);
                    }
                }
                Layout::Empty => whole.whole_files += 1,
                _ => {}
            }
        }
        while let Some(part) = parts.try_next().await? {
            whole.records.merge(part.records);
            whole.has_bad_records |= part.has_bad_records;
            whole.first_fault = whole.first_fault.or(part.first_fault);
            whole.whole_files += part.whole_files;
        }
        Ok(whole)
    }

    pub fn is_complete(&self, layouts: &Layouts) -> bool {
        self.whole_files == layouts.files.len()
    }

    fn of_piece(
        layouts: &Layouts,
        piece: &Piece,
        known: Option<&Schema>,
        notations: &Notations,
    ) -> Result<(Self, usize)> {
        let mut survey = Self { whole_files: piece.is_last.into(), ..Self::default() };
        if let Layout::Json(framing) = layouts.files[piece.file] {
            let mut state = (survey, Vec::new());
            let read = |(survey, found): &mut (Self, _), bytes: &[u8], open| {
                survey.records.scan(bytes, open, found)
            };
            let done = |(survey, found): &mut (Self, Vec<_>), span: Span, fault: Option<String>| {
                match fault {
                    Some(reason) => {
                        let name = &layouts.request.inputs[piece.file].name;
                        survey.first_fault.get_or_insert_with(|| {
                            at_byte(piece, (span.start as usize, reason)).context(name)
                        });
                        survey.has_bad_records = true
                    }
                    None => survey.records.see(&piece.text, found, known, notations),
                }
            };
            framing
                .each_record(&piece.text, piece.is_last, &mut state, read, done)
                .map_err(|fault| at_byte(piece, fault))?;
            return Ok((state.0, piece.text.len()));
        }
        let (mut records, names) = layouts.split(piece);
        for fault in &records.findings.faults {
            records.cells[fault.row * records.width..][..records.width].fill(Span::NULL);
            survey.has_bad_records = true;
        }
        for (column, name) in names.into_iter().enumerate() {
            let Some(position) = survey.records.position(name) else { continue };
            let known: Option<&DataType> =
                known.and_then(|known| known.field(name)).map(|field: &Field| &field.data_type);
            survey.records.members[position].1.see_cells(
                records.column(column).flatten(),
                known,
                notations,
            );
        }
        Ok((survey, records.consumed))
    }
}
