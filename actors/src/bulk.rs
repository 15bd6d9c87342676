//! Clients' requests that are bulk work, such as posted logs, replays and previews.
//!
//! They run on the threads of low priority, and go on if the client leaves. So only so many are let in.

use crate::{error::Error, terms::Terms};
use kupon_cluster::Tasks;
use std::sync::Arc;
use tokio::sync::Semaphore;

const REQUESTS_MAX: usize = 64;

#[derive(Clone)]
pub struct BulkRequests {
    tasks: Tasks,
    terms: Terms,
    permits: Arc<Semaphore>,
}

impl BulkRequests {
    pub(crate) fn new(tasks: &Tasks, terms: &Terms) -> Self {
        Self { tasks: tasks.bulk(), terms: terms.clone(), permits: Arc::new(Semaphore::new(REQUESTS_MAX)) }
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        // With the store down, this refuses in the time of a request rather than in that of bulk work.
        if self.terms.is_behind() {
            self.terms.catch_up().await?;
        }
        let permit = self.permits.clone().try_acquire_owned().map_err(|_| Error::Overloaded("bulk requests".into()))?;
        self.tasks.run(async move { (work.await, permit).0 }).await.ok_or(Error::Interrupted)?
    }
}
