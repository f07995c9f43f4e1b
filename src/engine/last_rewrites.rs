//! What is done to a plan after the optimizer, which can neither wait for the log nor run a rule once.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result as DfResult;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use super::{per_value, proven, stored_order};

#[derive(Debug)]
pub(super) struct LastRewrites;

#[async_trait]
impl QueryPlanner for LastRewrites {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        let plan = proven::without_proven_filters(plan, session).await?;
        let plan = per_value::rewrite(stored_order::ask_for(plan)?, session)?;
        DefaultPhysicalPlanner::default().create_physical_plan(&plan, session).await
    }
}
