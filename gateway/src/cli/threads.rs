//! A node's own threads, apart from those that speak HTTP.
//!
//! A runtime serves its tasks in turn. On one runtime, a flood of requests would make every commit
//! and every heartbeat wait for all of them, and an import would hold up baskets.

use std::{io, time::Duration};
use tokio::runtime::{Builder, Runtime};

const STOP_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Threads {
    pub http: Runtime,
    pub actors: Runtime,
    pub bulk: Runtime,
}

impl Threads {
    pub fn start() -> io::Result<Self> {
        let named = |name| {
            let mut builder = Builder::new_multi_thread();
            builder.enable_all().thread_name(name);
            builder
        };
        let bulk = named("bulk").on_thread_start(kupon_store::background::enter).build()?;
        Ok(Self { http: named("http").build()?, actors: named("actors").build()?, bulk })
    }

    pub fn stop(self) {
        [self.http, self.bulk, self.actors].into_iter().for_each(|runtime| runtime.shutdown_timeout(STOP_TIMEOUT));
    }
}
