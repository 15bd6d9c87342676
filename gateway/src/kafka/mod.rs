//! Kafka in and out, as one configuration file says.

mod config;
mod input;
mod output;

pub use config::Config;

use kupon_actors::Node;
use std::time::Duration;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A consumer that cannot reach its group to leave it is not waited for.
const STOP_PATIENCE: Duration = Duration::from_secs(3);

pub struct Bridge {
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Bridge {
    pub fn start(node: &Node, Config { client, inputs, outputs }: Config) -> Self {
        let (stopping, tasks) = (CancellationToken::new(), TaskTracker::new());
        for input in inputs {
            let (node, client, stopping) = (node.clone(), client.clone(), stopping.clone());
            tasks.spawn_blocking(move || input::consume_forever(&node, &client, &input, &stopping));
        }
        for output in outputs {
            tasks.spawn(stopping.clone().run_until_cancelled_owned(output::produce_forever(
                node.clone(),
                client.clone(),
                output,
            )));
        }
        Self { stopping, tasks }
    }

    pub async fn stop(self) {
        self.stopping.cancel();
        self.tasks.close();
        _ = tokio::time::timeout(STOP_PATIENCE, self.tasks.wait()).await;
    }
}
