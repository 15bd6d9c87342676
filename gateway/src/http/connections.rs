//! Accepts connections, up to a limit, and speaks HTTP/1.1 or HTTP/2 on each.

use super::problem::Problem;
use super::slow::{Activity, Paced};
use axum::http::{StatusCode, header};
use axum::{Router, extract::Request, response::IntoResponse};
use futures::FutureExt;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use socket2::{SockRef, TcpKeepalive};
use std::{io, net::SocketAddr, sync::Arc, time::Duration};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::{sync::Semaphore, time::timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

pub const CONNECTIONS_DEFAULT: u32 = 16_384;
/// So that clients that vanish give their places back, within a few minutes.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10));
const BACKLOG: u32 = 4_096;
/// Past the limit, so many at a time are told why. The rest are closed without a word.
const REFUSALS_AT_ONCE: usize = 1_024;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
/// For a failed accept, which most often means that no file can be opened.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Policy {
    pub connections_max: u32,
    pub client_timeout: Duration,
    pub tls: Option<TlsAcceptor>,
    /// The console then has a shop, and takes a key from a link.
    pub is_demo: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            connections_max: CONNECTIONS_DEFAULT,
            client_timeout: Duration::from_secs(30),
            tls: None,
            is_demo: false,
        }
    }
}

/// Lets this process open as many files as it may, and returns how many that is.
pub fn make_room_for_files() -> io::Result<u64> {
    // The usual 1,024 would let a rush of connections starve the store of descriptors.
    let files = rlimit::increase_nofile_limit(1 << 20)?;
    // Each time that Linux grows a process's table of them, it stalls the caller for tens of milliseconds.
    _ = rustix::io::fcntl_dupfd_cloexec(io::stderr(), files.min(1 << 16) as i32 - 1);
    Ok(files)
}

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Returns once `closing` is cancelled and the requests under way are answered.
pub async fn serve(listener: TcpListener, router: Router, policy: Policy, closing: CancellationToken) {
    let connections_max = policy.connections_max;
    let (router, open) = (router.with_state(()), Arc::new(Semaphore::new(connections_max as usize)));
    let (refuser, refusing) = (refuser(router.clone(), connections_max), Arc::new(Semaphore::new(REFUSALS_AT_ONCE)));
    while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
        let Ok((stream, _)) = accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept a connection")) else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        if let Ok(permit) = open.clone().try_acquire_owned() {
            let conversation = converse(stream, router.clone(), policy.clone(), closing.child_token());
            tokio::spawn(async move { (conversation.await, drop(permit)) });
            continue;
        }
        metrics::counter!("kupon_http_connections_refused_total").increment(1);
        if let Ok(permit) = refusing.clone().try_acquire_owned() {
            let refusal =
                timeout(REFUSAL_TIMEOUT, converse(stream, refuser.clone(), policy.clone(), closing.child_token()));
            tokio::spawn(async move { (refusal.await, drop(permit)) });
        }
    }
    drop(listener);
    _ = open.acquire_many(connections_max).await;
}

/// Answers one request a connection. A node that is only full must still be seen as alive.
fn refuser(mut router: Router, connections_max: u32) -> Router {
    let detail = format!("this node has its limit of {connections_max} connections; send this again shortly");
    Router::new().fallback(async move |request: Request| {
        let response = match request.uri().path() {
            "/healthz" | "/readyz" | "/metrics" => router.call(request).await.into_response(),
            _ => Problem::new(StatusCode::TOO_MANY_REQUESTS, "overloaded", detail).into_response(),
        };
        ([(header::CONNECTION, "close")], response)
    })
}

async fn converse(stream: TcpStream, router: Router, policy: Policy, closing: CancellationToken) {
    _ = stream.set_nodelay(true);
    _ = SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE);
    let Some(tls) = policy.tls else {
        return speak(stream, router, policy.client_timeout, closing).await;
    };
    // Boxed, so that a plain connection's future stays small.
    Box::pin(async {
        let handshake = closing.run_until_cancelled(timeout(policy.client_timeout, tls.accept(stream))).await;
        if let Some(Ok(Ok(stream))) = handshake {
            speak(stream, router, policy.client_timeout, closing).await;
        }
    })
    .await
}

async fn speak(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    client_timeout: Duration,
    closing: CancellationToken,
) {
    let activity = Arc::<Activity>::default();
    let (stream, requests) = (TokioIo::new(activity.clone().count_writes(stream)), activity.clone());
    let service = hyper::service::service_fn(move |request: hyper::Request<_>| {
        let answering = requests.begin_request();
        router.clone().call(request.map(|body| Paced::new(body, client_timeout))).inspect(move |_| drop(answering))
    });
    let mut builder = Builder::new(TokioExecutor::new());
    // Copying a small reply behind its head is cheaper than a vectored write.
    builder.http1().writev(false);
    let mut connection = std::pin::pin!(builder.serve_connection(stream, service));
    let mut stall = std::pin::pin!(activity.stall(client_timeout));
    tokio::select! {
        biased;
        _ = connection.as_mut() => {}
        () = stall.as_mut() => {}
        () = closing.cancelled() => {
            connection.as_mut().graceful_shutdown();
            futures::future::select(connection, stall).await;
        }
    }
}
