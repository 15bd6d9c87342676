//! Kafka in and out, as one configuration file says.

mod config;
mod input;
mod output;

pub use config::Config;

use crate::wiring::App;
use kupon_cluster::Tasks;
use kupon_store::StoreError;
use kupon_triggers::feed::{CouponFeed, DeliveryFeed};
use std::{sync::Arc, time::Duration};
use tokio_util::sync::CancellationToken;

/// A consumer that cannot reach its group to leave it is not waited for.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Bridge {
    /// Ends the consumers, whose threads block.
    stopping: CancellationToken,
    tasks: Tasks,
}

impl Bridge {
    /// From its return on, the logs keep every event for the outputs.
    pub async fn start(app: &App, Config { client, inputs, outputs }: Config) -> Result<Self, StoreError> {
        let (stopping, tasks) = (CancellationToken::new(), app.tasks.child());
        for input in inputs {
            let (name, consumer) =
                (format!("kafka:{}", input.topic), Arc::new((app.clone(), client.clone(), input, stopping.clone())));
            tasks.supervise(&name, (tasks.clone(), consumer), |(tasks, it)| async move {
                let consuming = tasks.block(move || input::consume_forever(&it.0, &it.1, &it.2, &it.3));
                consuming.await.expect("the consumer's thread has panicked");
            });
        }
        for output in outputs {
            let coupons = CouponFeed { store: app.store.clone(), terms: app.terms.clone() };
            output::start(app, &tasks, &client, &output, coupons).await?;
            output::start(app, &tasks, &client, &output, DeliveryFeed).await?;
        }
        Ok(Self { stopping, tasks })
    }

    pub async fn stop(self) {
        self.stopping.cancel();
        _ = tokio::time::timeout(STOP_TIMEOUT, self.tasks.stop()).await;
    }
}
