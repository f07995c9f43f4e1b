//! A transaction that Python drives. Files pass as JSON, so that workers can hand them over.

use lakebed::{DataFile, Predicate};
use parking_lot::Mutex;
use pyo3::prelude::*;
use serde_json::json;

use crate::errors::{exception, invalid};
use crate::reports::Report;
use crate::runtime::wait;

#[pyclass(frozen, module = "lakebed._native")]
pub struct Transaction(pub Mutex<Option<lakebed::Transaction>>);

fn file(json: &str) -> PyResult<DataFile> {
    serde_json::from_str(json)
        .map_err(|error| exception(invalid(format!("that is not a file of a table: {error}"))))
}

impl Transaction {
    fn take(&self) -> PyResult<lakebed::Transaction> {
        let open = self.0.lock().take();
        open.ok_or_else(|| exception(invalid("the transaction has ended; start a new one")))
    }

    fn edit(&self, change: impl FnOnce(&mut lakebed::Transaction)) -> PyResult<()> {
        let mut transaction = self.take()?;
        change(&mut transaction);
        *self.0.lock() = Some(transaction);
        Ok(())
    }
}

#[pymethods]
impl Transaction {
    fn files(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let mut transaction = self.take()?;
        let (plan, transaction) = wait(py, async move {
            Ok((transaction.scan(Predicate::Constant(true)).await?, transaction))
        })?;
        *self.0.lock() = Some(transaction);
        Ok(plan.splits.iter().map(|split| json!(split.file).to_string()).collect())
    }

    fn add_file(&self, json: &str) -> PyResult<()> {
        file(json).and_then(|file| self.edit(|transaction| transaction.add_file(file)))
    }

    fn remove_file(&self, json: &str) -> PyResult<()> {
        file(json).and_then(|file| self.edit(|transaction| transaction.remove_file(file)))
    }

    fn set_app_transaction(&self, app_id: String, version: i64) -> PyResult<()> {
        self.edit(|transaction| transaction.set_app_transaction(app_id, version))
    }

    fn set_domain(&self, name: &str, configuration: Option<String>) -> PyResult<()> {
        self.edit(|transaction| match configuration {
            Some(configuration) => transaction.set_domain(name, configuration),
            None => transaction.remove_domain(name),
        })
    }

    fn commit(&self, py: Python<'_>, operation: String) -> PyResult<Report> {
        let mut transaction = self.take()?;
        transaction.set_operation(operation);
        let outcome = wait(py, transaction.commit())?;
        Ok(Report(json!({"version": outcome.version, "committed": outcome.committed})))
    }
}
