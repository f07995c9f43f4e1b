//! Files whose schema may so far be a guess from their first rows.

use std::sync::Arc;

use futures::FutureExt;

use super::dataset::{Dataset, Request};
use super::text::Effort;
use crate::error::Result;
use crate::write::source::{Source, Tally};

#[derive(Clone)]
pub(crate) struct Opened {
    request: Arc<Request>,
    guessed: Arc<Dataset>,
}

impl Opened {
    pub(super) async fn new(request: Arc<Request>) -> Result<Self> {
        let guessed = Arc::new(Dataset::open(request.clone(), Effort::Guess).await?);
        Ok(Self { request, guessed })
    }

    /// For a query, which cannot start again.
    pub async fn certain(&self) -> Result<Arc<Dataset>> {
        match self.guessed.is_guess() {
            true => Dataset::open(self.request.clone(), Effort::Thorough).await.map(Arc::new),
            false => Ok(self.guessed.clone()),
        }
    }

    pub fn source(&self) -> Source {
        let (files, tally) = (self.clone(), Arc::<Tally>::default());
        let source = move |dataset: Arc<Dataset>| {
            let (schema, rows, tally) = (dataset.schema.clone(), dataset.rows, tally.clone());
            let batches = dataset.batches(schema.clone(), tally.clone());
            Source { rows, tally, ..Source::new(schema, batches) }
        };
        let guessed = source(self.guessed.clone());
        let thorough = async move { files.certain().await.map(source) };
        Source { thorough: self.guessed.is_guess().then(|| thorough.boxed()), ..guessed }
    }
}
