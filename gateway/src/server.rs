//! Serves one node over HTTP, and stops it without failing a request.

use crate::http::{connections, observe};
use crate::{Policy, api};
use kupon_actors::Node;
use std::{io, net::SocketAddr, time::Duration};
use tokio::net::TcpListener;
use tokio::{task::JoinHandle, time::timeout};
use tokio_util::sync::CancellationToken;

const REQUESTS_PATIENCE: Duration = Duration::from_secs(10);

pub struct Server {
    pub node: Node,
    pub address: SocketAddr,
    leaving: CancellationToken,
    closing: CancellationToken,
    serving: JoinHandle<()>,
}

impl Server {
    pub fn start(node: Node, listener: TcpListener) -> io::Result<Self> {
        Self::start_with(node, listener, Policy::default())
    }

    pub fn start_with(node: Node, listener: TcpListener, policy: Policy) -> io::Result<Self> {
        let (address, leaving, closing) = (listener.local_addr()?, CancellationToken::new(), CancellationToken::new());
        let router = api::router(node.clone(), leaving.clone(), policy.is_demo);
        let serving = tokio::spawn(connections::serve(listener, router, policy, closing.clone()));
        tokio::spawn(closing.clone().run_until_cancelled_owned(observe::fold_histograms()));
        Ok(Self { node, address, leaving, closing, serving })
    }

    /// Reports not ready, hands the shards over while still answering, then finishes what is under way.
    pub async fn stop(self) {
        self.leaving.cancel();
        self.node.hand_over().await;
        self.closing.cancel();
        if timeout(REQUESTS_PATIENCE, self.serving).await.is_err() {
            tracing::warn!("stopping with requests still open");
        }
        self.node.stop().await;
    }

    /// Stops as a crash would, telling no other node.
    pub async fn halt(self) {
        self.closing.cancel();
        self.node.halt().await;
        _ = timeout(REQUESTS_PATIENCE, self.serving).await;
    }
}
