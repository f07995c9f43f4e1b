//! The definition that a table gets when it takes on another's, by RESTORE or CLONE.

use super::action::{Metadata, Protocol};
use super::definition::Definition;
use super::features::{FEATURES, Settings};
use super::properties::{
    IN_COMMIT_TIMESTAMPS_TIME, IN_COMMIT_TIMESTAMPS_VERSION, INTERNAL, PROTECTED_BEFORE,
};
use super::protocol::Wishes;
use super::{clustering, mapping};
use crate::error::Result;

impl Definition {
    fn rebuilt(&self, protocol: Protocol, metadata: Metadata) -> Result<Self> {
        let domain = self.clustering.as_deref().map(clustering::domain);
        Self::from_log(
            protocol,
            metadata,
            domain.as_ref().map(|domain| domain.configuration.as_str()),
        )
    }

    /// For a new table with the same files. What is said of this one's history does not hold there.
    pub fn copied(&self, id: uuid::Uuid, now_ms: i64) -> Result<Self> {
        let mut metadata = Metadata {
            id: id.to_string(),
            name: None,
            created_time: Some(now_ms),
            ..self.metadata.clone()
        };
        for key in [IN_COMMIT_TIMESTAMPS_VERSION, IN_COMMIT_TIMESTAMPS_TIME, PROTECTED_BEFORE] {
            metadata.configuration.remove(key);
        }
        self.rebuilt(self.protocol.clone(), metadata)
    }

    /// For the next version of `current`. The protocol never falls, and no counter goes back, as
    /// older versions have used those numbers.
    pub fn in_place_of(&self, current: &Self) -> Result<Self> {
        let mut schema = self.schema.clone();
        for field in &mut schema.fields {
            let counted =
                current.schema.fields.iter().find(|now| now.stored_name() == field.stored_name());
            if let (Some(rule), Some(now)) =
                (field.identity_rule(), counted.and_then(|now| now.last_identity()))
            {
                let then = field.last_identity().unwrap_or(now);
                field.set_last_identity(if rule.step > 0 { then.max(now) } else { then.min(now) });
            }
        }
        let Metadata { id, name, created_time, .. } = current.metadata.clone();
        let mut metadata = Metadata { id, name, created_time, ..self.metadata.clone() };
        if schema != self.schema {
            metadata.schema_string = schema.to_json();
        }
        let properties = &mut metadata.configuration;
        for &key in INTERNAL {
            let number = |text: &String| text.parse::<i64>().ok();
            match (key, properties.get(key), current.metadata.configuration.get(key)) {
                (mapping::MAX_ID, then, now)
                    if then.is_none() || then.and_then(number) > now.and_then(number) => {}
                (.., Some(now)) => drop(properties.insert(key.into(), now.clone())),
                (IN_COMMIT_TIMESTAMPS_VERSION | IN_COMMIT_TIMESTAMPS_TIME, ..) => {
                    drop(properties.remove(key))
                }
                _ => {}
            }
        }
        let binding =
            FEATURES.iter().filter(|feature| feature.binds_readers || feature.requires.is_some());
        let features =
            binding.map(|feature| feature.name).filter(|name| self.protocol.supports(name));
        let wishes = Wishes { features: features.collect(), ..Wishes::default() };
        let protocol = Protocol::needed_for(
            Settings { schema: &schema, properties },
            Some(&current.protocol),
            &wishes,
        );
        self.rebuilt(protocol, metadata)
    }
}
