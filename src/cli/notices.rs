//! Standard error: errors, notes, the library's warnings, and with `-v` its trace.

use std::fmt;
use std::io::Write;
use std::time::Instant;

use console::{Style, Term};
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::FmtContext;
use tracing_subscriber::fmt::format::{FormatEvent, FormatFields, Writer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use super::grid::{Screen, escape_message};

fn labelled(label: &str, style: Style, message: &str) -> String {
    format!("{} {}", Screen::of(&Term::stderr()).paint(label, style), escape_message(message))
}

pub fn error(error: &crate::Error) {
    let _ = writeln!(
        std::io::stderr(),
        "{}",
        labelled("error:", Style::new().red().bold(), &error.to_string())
    );
}

pub fn note(message: &str) {
    let _ = writeln!(std::io::stderr(), "{}", labelled("note:", Style::new().cyan(), message));
}

struct Line(Instant);

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static>
    FormatEvent<S, N> for Line
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => message += &format!("{value:?}"),
            name => message += &format!(" {name}={value:?}"),
        });
        match *event.metadata().level() {
            Level::ERROR | Level::WARN => {
                writeln!(out, "{}", labelled("warning:", Style::new().yellow(), &message))
            }
            _ => writeln!(
                out,
                "{}",
                labelled(
                    &format!("[{:7.3} s]", self.0.elapsed().as_secs_f64()),
                    Style::new().dim(),
                    &message
                )
            ),
        }
    }
}

/// Only lakebed is traced, as an HTTP client's trace may hold credentials.
pub fn start(verbosity: u8) {
    let level = [Level::WARN, Level::DEBUG, Level::TRACE][usize::from(verbosity.min(2))];
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .event_format(Line(Instant::now()));
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_default(Level::WARN).with_target("lakebed", level))
        .init();
}
