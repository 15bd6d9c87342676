//! Which process is behind a connection.

use crate::chaos::proxy::Identify;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use tokio::process::Child;

/// By node. FoundationDB gives all clients the same addresses, so a proxy tells them apart by process.
#[derive(Clone, Default)]
pub struct Pids(Arc<Mutex<HashMap<usize, u32>>>);

impl Pids {
    pub fn set(&self, node: usize, child: &Child) {
        self.0.lock().extend(child.id().map(|pid| (node, pid)));
    }

    pub fn identify(&self) -> Identify {
        let pids = self.clone();
        Arc::new(move |from| {
            let (sockets, pids) = (sockets_bound_to(from), pids.0.lock().clone());
            let has_socket = |pid: u32| {
                let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
                descriptors
                    .filter_map(|entry| fs::read_link(entry.path()).ok())
                    .any(|file| sockets.iter().any(|socket| file == Path::new(socket)))
            };
            pids.into_iter().find(|&(_, pid)| has_socket(pid)).map(|(node, _)| node)
        })
    }
}

/// As a process's descriptors name them.
fn sockets_bound_to(local: SocketAddr) -> Vec<String> {
    let (table, port) = (fs::read_to_string("/proc/net/tcp").unwrap_or_default(), format!(":{:04X}", local.port()));
    let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row.len() > 9 && row[1].ends_with(&port)).map(|row| format!("socket:[{}]", row[9])).collect()
}
