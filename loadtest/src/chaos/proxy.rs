//! A loopback TCP proxy that can stall connections, as a cut cable does: nothing is refused or
//! reset, and what was sent arrives once the cut heals.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

/// The node that is cut off, if any.
pub type Cut = watch::Sender<Option<usize>>;

/// Names the node behind a connection from this address.
pub type Identify = Arc<dyn Fn(SocketAddr) -> Option<usize> + Send + Sync>;

/// Runs until it is dropped.
pub struct Proxy {
    pub address: SocketAddr,
    _accepting: JoinSet<()>,
}

impl Proxy {
    /// A connection stalls while the node at either of its ends is cut off.
    pub async fn start(
        target: SocketAddr,
        target_node: Option<usize>,
        identify: Identify,
        cut: Cut,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, mut accepting) = (listener.local_addr()?, JoinSet::new());
        accepting.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, from)) = listener.accept().await {
                connections.spawn(relay(client, from, target, target_node, identify.clone(), cut.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, _accepting: accepting })
    }
}

async fn relay(
    client: TcpStream,
    from: SocketAddr,
    target: SocketAddr,
    target_node: Option<usize>,
    identify: Identify,
    cut: Cut,
) -> io::Result<()> {
    let server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ends = [target_node, tokio::task::spawn_blocking(move || identify(from)).await?];
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    tokio::try_join!(pump(from_client, to_server, ends, &cut), pump(from_server, to_client, ends, &cut)).map(drop)
}

async fn pump(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, ends: [Option<usize>; 2], cut: &Cut) -> io::Result<()> {
    let (mut buffer, mut cut) = (vec![0; 32 << 10], cut.subscribe());
    loop {
        let count = from.read(&mut buffer).await?;
        _ = cut.wait_for(|node| node.is_none() || !ends.contains(node)).await;
        if count == 0 {
            return Ok(());
        }
        to.write_all(&buffer[..count]).await?;
    }
}
