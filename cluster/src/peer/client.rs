//! One connection to each peer, made on first use and again after a failure.

use super::*;
use crate::JoinError;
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
type Failure = Box<dyn Error + Send + Sync>;

pub(crate) struct Peers {
    pub(super) acceptor: TlsAcceptor,
    connector: TlsConnector,
    /// Drives every connection, so that none runs at the priority of whichever caller made it.
    runtime: Handle,
    /// The inner lock makes concurrent callers share one handshake.
    connections: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Connection>>>>>,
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

    async fn connection(&self, address: &str) -> Result<Connection, Failure> {
        let slot = self.connections.lock().entry(address.into()).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some(open) = slot.as_ref().filter(|connection| !connection.is_closed()) {
            return Ok(open.clone());
        }
        let handshake =
            self.runtime.spawn(timeout(HANDSHAKE_PATIENCE, Self::connect(self.connector.clone(), address.into())));
        Ok(slot.insert(handshake.await???).clone())
    }

    async fn connect(connector: TlsConnector, address: String) -> Result<Connection, Failure> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let stream = connector.connect(tls::NODE_NAME.try_into()?, stream).await?;
        let (sender, connection) = Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_PATIENCE)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .handshake(TokioIo::new(stream))
            .await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}
