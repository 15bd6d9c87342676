//! The `kupon` binary: the HTTP API over a node, and the command line.

mod api;
pub mod cli;
mod http;
mod intake;
#[cfg(feature = "kafka")]
mod kafka;
mod migrations;
mod server;
mod wiring;

pub use api::{openapi, price_as_json};
pub use http::connections::{CONNECTIONS_DEFAULT, Policy, listen, make_room_for_files, serve};
pub use server::Server;
pub use wiring::{App, Settings};
