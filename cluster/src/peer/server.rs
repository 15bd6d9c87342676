//! The peer port. Nothing is read from a caller that has no certificate of this cluster.

use super::*;
use crate::{Cluster, Host};
use http_body_util::{BodyExt, Full, Limited};
use hyper::server::conn::http2::Builder;
use hyper::{Request, Response, StatusCode, body::Incoming, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use std::{convert::Infallible, error::Error, sync::Arc};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

const HANDSHAKES_MAX: usize = 256;
const CLAIM_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) async fn serve(cluster: Cluster, listener: Arc<TcpListener>, host: Arc<dyn Host>) {
    let handshakes = Arc::new(Semaphore::new(HANDSHAKES_MAX));
    while let Ok(handshake) = handshakes.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, from)) => {
                let connection = converse(cluster.clone(), host.clone(), stream, handshake);
                cluster.0.tasks.spawn(async move {
                    _ = connection.await.inspect_err(|error| tracing::debug!(%from, %error, "a peer connection ended"));
                });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept on the peer port");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(
    cluster: Cluster,
    host: Arc<dyn Host>,
    stream: TcpStream,
    handshake: OwnedSemaphorePermit,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    stream.set_nodelay(true)?;
    let acceptor = cluster.0.peers.as_ref().ok_or("this node has no peers")?.acceptor.clone();
    let stream = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await??;
    drop(handshake);
    let service = service_fn(move |request| respond(cluster.clone(), host.clone(), request));
    Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL * 5)
        .keep_alive_timeout(PING_TIMEOUT * 5)
        .max_concurrent_streams(STREAMS_MAX)
        // After a pause, every call that its sender gave up on arrives as a reset.
        .max_pending_accept_reset_streams(STREAMS_MAX as usize)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .await?;
    Ok(())
}

async fn respond(
    cluster: Cluster,
    host: Arc<dyn Host>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let Some(message) = read(request).await else {
        let mut refusal = Response::default();
        *refusal.status_mut() = StatusCode::BAD_REQUEST;
        return Ok(refusal);
    };
    let reply = match message {
        Message::Host(request) => host.answer(request).await,
        Message::View => postcard::to_stdvec(&*cluster.view()).unwrap_or_default().into(),
        Message::Offer(shard, hint) => {
            let claimed = async {
                while !host.is_running(shard) {
                    cluster.wait_for_news().await;
                }
            };
            if timeout(CLAIM_TIMEOUT, claimed).await.is_ok() {
                host.warm(shard, hint);
            }
            Bytes::new()
        }
    };
    Ok(Response::new(Full::new(reply)))
}

async fn read(request: Request<Incoming>) -> Option<Message> {
    if request.uri().path() != PROTOCOL_PATH {
        return None;
    }
    let body = Limited::new(request.into_body(), MESSAGE_BYTES_MAX).collect().await.ok()?;
    postcard::from_bytes(&body.to_bytes()).ok()
}
