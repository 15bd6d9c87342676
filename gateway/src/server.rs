//! Serves one node over HTTP, and stops it without failing a request.

use crate::api;
use crate::http::observe;
use axum::serve::ListenerExt;
use kupon_actors::Node;
use std::{io, net::SocketAddr, time::Duration};
use tokio::net::{TcpListener, TcpSocket};
use tokio::{task::JoinHandle, time::timeout};
use tokio_util::sync::CancellationToken;

const BACKLOG: u32 = 4_096;
const REQUESTS_PATIENCE: Duration = Duration::from_secs(10);

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub struct Server {
    pub node: Node,
    pub address: SocketAddr,
    leaving: CancellationToken,
    closing: CancellationToken,
    serving: JoinHandle<()>,
}

impl Server {
    pub fn start(node: Node, listener: TcpListener) -> io::Result<Self> {
        let (address, leaving, closing) = (listener.local_addr()?, CancellationToken::new(), CancellationToken::new());
        let router = api::router(node.clone(), leaving.clone());
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let serve =
            axum::serve(listener, router.into_make_service()).with_graceful_shutdown(closing.clone().cancelled_owned());
        tokio::spawn(closing.clone().run_until_cancelled_owned(observe::fold_histograms()));
        Ok(Self { node, address, leaving, closing, serving: tokio::spawn(async { _ = serve.await }) })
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
