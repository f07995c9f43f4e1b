//! In-commit timestamps, each later than that of the version before.

use std::sync::Arc;

use crate::error::Result;
use crate::format::action::Actions;
use crate::format::definition::Definition;
use crate::format::features;
use crate::format::properties::{IN_COMMIT_TIMESTAMPS_TIME, IN_COMMIT_TIMESTAMPS_VERSION};
use crate::log::commit_file::IN_COMMIT_TIMESTAMP;
use crate::log::history::commit_time_ms;
use crate::log::snapshot::Snapshot;

/// Dates the commit that follows `head`, if the table asks for that. Where that starts or stops,
/// the properties say since when, so it gives the definition that the commit ends up with.
pub(super) async fn stamp(
    actions: &mut Actions,
    definition: &Arc<Definition>,
    head: Option<&Snapshot>,
    mut time_ms: i64,
) -> Result<Arc<Definition>> {
    let is_on = definition.uses(features::IN_COMMIT_TIMESTAMP);
    if is_on {
        if let Some(head) = head
            && let Some(previous_ms) = commit_time_ms(head, head.version(), None).await?
        {
            time_ms = time_ms.max(previous_ms.saturating_add(1));
        }
        actions.info.insert(IN_COMMIT_TIMESTAMP.into(), time_ms.into());
        actions.info.insert("timestamp".into(), time_ms.into());
    }
    let switches =
        |head: &&Snapshot| head.definition().uses(features::IN_COMMIT_TIMESTAMP) != is_on;
    let Some(head) = head.filter(switches) else { return Ok(definition.clone()) };
    let mut definition = Definition::clone(definition);
    let since = [
        (IN_COMMIT_TIMESTAMPS_VERSION, (head.version() + 1).to_string()),
        (IN_COMMIT_TIMESTAMPS_TIME, time_ms.to_string()),
    ];
    for (key, value) in since {
        match is_on {
            true => definition.metadata.configuration.insert(key.into(), value),
            false => definition.metadata.configuration.remove(key),
        };
    }
    actions.metadata = Some(definition.metadata.clone());
    Ok(Arc::new(definition))
}
