//! Turns the library's warnings into Python's, once a call is back on Python's thread.

use std::fmt;

use parking_lot::Mutex;
use pyo3::prelude::*;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

static WAITING: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Collect;

impl<S: Subscriber> Layer<S> for Collect {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == "message" {
                WAITING.lock().push(format!("{value:?}"));
            }
        });
    }
}

pub fn start_collecting() {
    let ours = Targets::new().with_target("lakebed", Level::WARN);
    // It is there already after a fork.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(Collect).with(ours),
    );
}

pub fn issue(py: Python<'_>) -> PyResult<()> {
    let waiting = std::mem::take(&mut *WAITING.lock());
    for message in waiting {
        py.import("lakebed.errors")?.call_method1("warn", (message,))?;
    }
    Ok(())
}
