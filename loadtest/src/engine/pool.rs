//! Connections, opened as the load needs them. Requests go to the nodes in turn, as from a load balancer.

use super::connection::Connection;
use super::{Outcome, Request};
use crate::api::Target;
use anyhow::{Context, Result, ensure};
use mio::{Interest, Registry, Token, event::Event};
use std::io::Write;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// How long a node is passed over once a connection to it has failed.
const REST: Duration = Duration::from_secs(1);

pub(super) struct Pool<T> {
    registry: Registry,
    nodes: Vec<Node>,
    turn: usize,
    /// By token.
    slots: Vec<Option<Slot<T>>>,
    vacant: Vec<usize>,
    in_flight: usize,
    in_flight_max: usize,
    scratch: Vec<u8>,
}

struct Node {
    address: SocketAddr,
    /// From the end of a request's path to its length.
    head: String,
    idle: Vec<usize>,
    failed_at: Option<Instant>,
}

struct Slot<T> {
    connection: Connection,
    node: usize,
    waiting: Option<T>,
}

impl<T> Pool<T> {
    pub fn new(target: &Target, in_flight_max: usize, registry: Registry) -> Result<Self> {
        let files = kupon::make_room_for_files()?;
        ensure!(files > in_flight_max as u64 + 100, "{in_flight_max} connections pass the limit of {files} open files");
        let node = |url: &kupon_client::Url| {
            let address =
                url.socket_addrs(|| None)?.into_iter().min().with_context(|| format!("{url} has no address"))?;
            let (host, key) = (url.authority(), target.key.trim());
            let head = format!(
                " HTTP/1.1\r\nhost: {host}\r\nauthorization: Bearer {key}\r\ncontent-type: application/json\r\ncontent-length: "
            );
            Ok(Node { address, head, idle: Vec::new(), failed_at: None })
        };
        let nodes = target.urls.iter().map(node).collect::<Result<_>>()?;
        let (slots, vacant, scratch) = (Vec::new(), Vec::new(), vec![0; 64 << 10]);
        Ok(Self { registry, nodes, turn: 0, slots, vacant, in_flight: 0, in_flight_max, scratch })
    }

    pub fn has_room(&self) -> bool {
        self.in_flight < self.in_flight_max
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight == 0
    }

    /// Gives `waiting` back if the request fails at once.
    pub fn send(&mut self, request: &Request, waiting: T) -> Result<(), T> {
        let node = self.next_node();
        let Some(token) = self.nodes[node].idle.pop().or_else(|| self.connect(node).ok()) else {
            return Err(waiting);
        };
        let slot = self.slots[token].as_mut().expect("an idle connection is open");
        let (out, head) = (&mut slot.connection.unwritten, &self.nodes[node].head);
        _ = write!(out, "{} {}{head}{}\r\n\r\n", request.method, request.path, request.body.len());
        out.extend_from_slice(&request.body);
        if slot.connection.begin_exchange().is_err() {
            self.nodes[node].failed_at = Some(Instant::now());
            self.close(token);
            return Err(waiting);
        }
        slot.waiting = Some(waiting);
        self.in_flight += 1;
        Ok(())
    }

    fn next_node(&mut self) -> usize {
        for _ in 0..self.nodes.len() {
            self.turn = (self.turn + 1) % self.nodes.len();
            if self.nodes[self.turn].failed_at.is_none_or(|at| at.elapsed() > REST) {
                break;
            }
        }
        self.turn
    }

    fn connect(&mut self, node: usize) -> std::io::Result<usize> {
        let mut connection = Connection::open(self.nodes[node].address)?;
        let token = self.vacant.pop().unwrap_or(self.slots.len());
        self.registry.register(&mut connection.stream, Token(token), Interest::READABLE | Interest::WRITABLE)?;
        self.slots.resize_with(self.slots.len().max(token + 1), || None);
        self.slots[token] = Some(Slot { connection, node, waiting: None });
        Ok(token)
    }

    pub fn attend(&mut self, event: &Event, settle: impl FnOnce(T, Outcome)) -> Result<()> {
        let token = event.token().0;
        let Some(Slot { connection, node, waiting }) = &mut self.slots[token] else {
            return Ok(());
        };
        let mut is_over = connection.flush().is_err() || event.is_read_closed();
        is_over |= event.is_readable() && connection.fill(&mut self.scratch).is_err();
        let response = if waiting.is_some() { connection.response()? } else { None };
        if let Some(waiting) = waiting.take_if(|_| is_over || response.is_some()) {
            self.in_flight -= 1;
            match response {
                Some(response) => {
                    is_over |= response.is_last || !connection.unwritten.is_empty();
                    settle(waiting, Outcome::Answered { status: response.status, body: &response.body });
                    self.nodes[*node].idle.push(token);
                }
                None => {
                    settle(waiting, Outcome::Unanswered);
                    self.nodes[*node].failed_at = Some(Instant::now());
                }
            }
        }
        if is_over {
            self.close(token);
        }
        Ok(())
    }

    pub fn give_up(&mut self, is_late: impl Fn(&T) -> bool, mut settle: impl FnMut(T)) {
        for token in 0..self.slots.len() {
            if let Some(late) = self.slots[token].as_mut().and_then(|slot| slot.waiting.take_if(|sent| is_late(sent))) {
                self.in_flight -= 1;
                self.close(token);
                settle(late);
            }
        }
    }

    fn close(&mut self, token: usize) {
        if let Some(slot) = self.slots[token].take() {
            self.nodes[slot.node].idle.retain(|&idle| idle != token);
            self.vacant.push(token);
        }
    }
}
