//! Lazy DataFrames with Spark's meaning. Each step is SQL over the plan of the step before it, so
//! the dialect has one home.

mod actions;
mod casts;
mod columns;
pub(crate) mod combine;
mod items;
mod shape;
mod sources;
pub(crate) mod steps;

use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::OnceCell;

use self::shape::Shape;
use crate::error::Result;
use crate::files::read::opened::Opened;
use crate::format::schema::Schema;
use crate::ops::read::Read;
use crate::sql::session::Session;
use crate::write::source::Source;

/// Rows that are worked out when they are asked for, from the latest version of each table.
///
/// Expressions are SQL text. A step that names a missing column fails at once. Columns may share a
/// name, as after a join; [`DataFrame::alias`] and [`DataFrame::column`] tell them apart.
///
/// ```
/// # #[tokio::main] async fn main() -> lakebed::Result<()> {
/// let session = lakebed::Session::default();
/// let orders = session.read(lakebed::FileReader::new(["examples/orders.csv"])).await?;
/// let large = orders.filter("total > 100").await?;
/// let cities = large.aggregate(lakebed::Grouping::Plain, &["city"], &["count(*) AS n"]).await?;
/// assert_eq!(cities.columns().await?, ["city", "n"]);
/// assert!(cities.count().await? > 0);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct DataFrame {
    session: Session,
    /// Empty only while there is an `origin` to make it from.
    shape: Arc<OnceCell<Arc<Shape>>>,
    origin: Option<Origin>,
}

type Open = Arc<dyn Fn() -> BoxFuture<'static, Result<Source>> + Send + Sync>;

/// Rows that no step has touched, which can be read and written with no plan.
#[derive(Clone)]
enum Origin {
    Table(Arc<Read>),
    Files(Opened),
    Rows(Schema, Open),
}

impl DataFrame {
    fn of_shape(session: &Session, shape: Shape) -> Self {
        let shape = Arc::new(OnceCell::from(Arc::new(shape)));
        Self { session: session.clone(), shape, origin: None }
    }

    fn of_origin(session: &Session, origin: Origin) -> Self {
        Self { session: session.clone(), shape: Arc::default(), origin: Some(origin) }
    }

    async fn shape(&self) -> Result<&Arc<Shape>> {
        let plan = async || {
            let origin = self.origin.as_ref().expect("it has a shape or an origin");
            Box::pin(origin.shape()).await.map(Arc::new)
        };
        self.shape.get_or_try_init(plan).await
    }

    fn then(&self, shape: Shape) -> Self {
        Self::of_shape(&self.session, shape)
    }
}

impl fmt::Debug for DataFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = self.shape.get().map(|shape| shape.columns.names());
        f.debug_struct("DataFrame").field("columns", &columns).finish_non_exhaustive()
    }
}
