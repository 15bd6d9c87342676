//! Accepts connections, up to a limit, and speaks HTTP/1.1 or HTTP/2 on each.

use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use std::{io, net::SocketAddr, sync::Arc, time::Duration};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

const BACKLOG: u32 = 4_096;
const CONNECTIONS_MAX: u32 = 16_384;

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Returns once `closing` is cancelled and the requests under way are answered.
pub async fn serve(listener: TcpListener, router: Router, closing: CancellationToken) {
    let (router, open) = (router.with_state(()), Arc::new(Semaphore::new(CONNECTIONS_MAX as usize)));
    while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
        match (accepted, open.clone().try_acquire_owned()) {
            (Ok((stream, _)), Ok(permit)) => {
                let (router, closing) = (router.clone(), closing.child_token());
                tokio::spawn(async move { (converse(stream, router, closing).await, permit) });
            }
            _ => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
    drop(listener);
    _ = open.acquire_many(CONNECTIONS_MAX).await;
}

async fn converse(stream: TcpStream, router: Router, closing: CancellationToken) {
    _ = stream.set_nodelay(true);
    let service = hyper::service::service_fn(move |request| router.clone().call(request));
    let builder = Builder::new(TokioExecutor::new());
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }
}
