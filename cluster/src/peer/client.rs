//! One connection to each peer, made on first use and again after a failure.

use super::*;
use crate::JoinError;
use futures::future::{BoxFuture, FutureExt, Shared};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kupon_store::Store;
use parking_lot::Mutex;
use std::{collections::HashMap, error::Error, sync::Arc};
use tokio::{net::TcpStream, runtime::Handle, time::timeout};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// The call got no answer. The peer may still have acted on it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CallError(pub(crate) String);

type Connection = SendRequest<Full<Bytes>>;
type Handshake = Shared<BoxFuture<'static, Result<Connection, String>>>;
type Failure = Box<dyn Error + Send + Sync>;

pub(crate) struct Peers {
    pub(super) acceptor: TlsAcceptor,
    connector: TlsConnector,
    /// Drives every connection, so that none runs at the priority of whichever caller made it.
    runtime: Handle,
    /// A handshake outlives its callers, or each that gave up on a silent peer would leave a connection behind.
    connections: Mutex<HashMap<String, Handshake>>,
}

impl Peers {
    pub async fn new(store: &Store) -> Result<Self, JoinError> {
        let (client, server) = tls::configure(store).await?;
        Ok(Self {
            acceptor: Arc::new(server).into(),
            connector: Arc::new(client).into(),
            runtime: Handle::current(),
            connections: Mutex::default(),
        })
    }

    pub async fn send(&self, address: &str, message: &Message) -> Result<Bytes, CallError> {
        self.exchange(address, message).await.map_err(|error| {
            metrics::counter!("kupon_cluster_failed_calls_total").increment(1);
            CallError(format!("{address}: {error}"))
        })
    }

    async fn exchange(&self, address: &str, message: &Message) -> Result<Bytes, Failure> {
        let body = Full::new(postcard::to_stdvec(message)?.into());
        let request = hyper::Request::post(format!("https://{}{PROTOCOL_PATH}", tls::NODE_NAME)).body(body)?;
        let response = self.connection(address).await?.send_request(request).await?;
        if !response.status().is_success() {
            return Err(format!("answered {}; does it run another release?", response.status()).into());
        }
        Ok(Limited::new(response.into_body(), MESSAGE_BYTES_MAX).collect().await?.to_bytes())
    }

    fn connection(&self, address: &str) -> Handshake {
        let is_usable =
            |it: &&Handshake| it.peek().is_none_or(|made| made.as_ref().is_ok_and(|open| !open.is_closed()));
        let mut connections = self.connections.lock();
        if let Some(known) = connections.get(address).filter(is_usable) {
            return known.clone();
        }
        let task =
            self.runtime.spawn(timeout(HANDSHAKE_TIMEOUT, Self::connect(self.connector.clone(), address.into())));
        let outcome = async move { task.await?? };
        let handshake = outcome.map(|made| made.map_err(|error| error.to_string())).boxed().shared();
        // So that a failure is known by the next call, even if nobody waited for it.
        self.runtime.spawn(handshake.clone());
        connections.insert(address.into(), handshake.clone());
        handshake
    }

    async fn connect(connector: TlsConnector, address: String) -> Result<Connection, Failure> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let stream = connector.connect(tls::NODE_NAME.try_into()?, stream).await?;
        let (sender, connection) = Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .handshake(TokioIo::new(stream))
            .await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[tokio::test]
    async fn callers_who_give_up_on_a_silent_peer_share_one_connection() {
        let folder = tempfile::tempdir().unwrap();
        let peers =
            Peers::new(&kupon_store::embedded::open(folder.path(), &Default::default()).unwrap()).await.unwrap();
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = silent.local_addr().unwrap().to_string();
        let call = |nth| timeout(Duration::from_millis(nth), peers.connection(&address));
        assert!(futures::future::join_all((1..50).map(call)).await.iter().all(|it| !matches!(it, Ok(Ok(_)))));
        silent.set_nonblocking(true).unwrap();
        assert!(silent.incoming().map_while(Result::ok).count() <= 1);
    }
}
