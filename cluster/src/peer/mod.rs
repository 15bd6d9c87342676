//! Calls between nodes: postcard over HTTP/2, with mutual TLS.

mod client;
mod server;
mod tls;

pub use client::CallError;
pub(crate) use client::Peers;
pub(crate) use server::serve;

use crate::ShardId;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Changes with any change to a message, the host's included. Other paths are refused.
const PROTOCOL_PATH: &str = "/5";
const MESSAGE_BYTES_MAX: usize = 16 << 20;
const STREAMS_MAX: u32 = 8_192;
const STREAM_WINDOW_BYTES: u32 = 1 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 16 << 20;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);
const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Host(Bytes),
    /// The sender has given this shard up; the bytes say what was hot in it.
    Offer(ShardId, Bytes),
    View,
}
