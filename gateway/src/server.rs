//! Serves one node over HTTP, and stops it without failing a request.

use crate::http::{connections, observe};
use crate::{Policy, api, wiring::App};
use std::{io, net::SocketAddr, time::Duration};
use tokio::{net::TcpListener, task::JoinHandle, time::timeout};
use tokio_util::sync::CancellationToken;

const REQUESTS_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Server {
    pub app: App,
    pub address: SocketAddr,
    leaving: CancellationToken,
    closing: CancellationToken,
    serving: JoinHandle<()>,
}

impl Server {
    pub fn start(app: App, listener: TcpListener) -> io::Result<Self> {
        Self::start_with(app, listener, Policy::default())
    }

    pub fn start_with(app: App, listener: TcpListener, policy: Policy) -> io::Result<Self> {
        let (address, leaving, closing) = (listener.local_addr()?, CancellationToken::new(), CancellationToken::new());
        let router = api::router(app.clone(), leaving.clone(), policy.is_demo);
        let serving = tokio::spawn(connections::serve(listener, router, policy, closing.clone()));
        // The recorder keeps every sample until this folds them into buckets.
        app.tasks.on(tokio::runtime::Handle::current()).every("metrics", Duration::from_millis(250), (), |()| async {
            observe::PROMETHEUS.run_upkeep();
            Ok(false)
        });
        Ok(Self { app, address, leaving, closing, serving })
    }

    /// Reports not ready, hands the shards over while still answering, then finishes what is under way.
    pub async fn stop(self) {
        self.leaving.cancel();
        self.app.hand_over().await;
        self.closing.cancel();
        if timeout(REQUESTS_TIMEOUT, self.serving).await.is_err() {
            tracing::warn!("stopping with requests still open");
        }
        self.app.stop().await;
    }

    /// Stops as a crash would, telling no other node.
    pub async fn halt(self) {
        self.closing.cancel();
        self.app.halt().await;
        _ = timeout(REQUESTS_TIMEOUT, self.serving).await;
    }
}
