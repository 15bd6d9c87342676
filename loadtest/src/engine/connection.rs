//! One keep-alive connection, with one request on it at a time.

use anyhow::{Context, Result};
use mio::net::TcpStream;
use std::io::{self, ErrorKind, Read, Write};

pub(super) struct Connection {
    pub stream: TcpStream,
    pub unwritten: Vec<u8>,
    received: Vec<u8>,
}

pub(super) struct Response<'a> {
    pub status: u16,
    pub body: &'a [u8],
    pub is_last: bool,
}

impl Connection {
    pub fn open(address: std::net::SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, unwritten: Vec::new(), received: Vec::new() })
    }

    pub fn begin_exchange(&mut self) -> io::Result<()> {
        self.received.clear();
        self.flush()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        while !self.unwritten.is_empty() {
            match self.stream.write(&self.unwritten) {
                Ok(count) => _ = self.unwritten.drain(..count),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub fn fill(&mut self, scratch: &mut [u8]) -> io::Result<()> {
        loop {
            let count = match self.stream.read(scratch) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                count => count?,
            };
            self.received.extend_from_slice(&scratch[..count]);
            // A short read has emptied the socket, which saves the call that would say so.
            if count < scratch.len() {
                return Ok(());
            }
        }
    }

    /// `None` until all of it has arrived.
    pub fn response(&self) -> Result<Option<Response<'_>>> {
        let mut headers = [httparse::EMPTY_HEADER; 48];
        let mut head = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(start) = head.parse(&self.received).context("the reply is not HTTP/1")? else {
            return Ok(None);
        };
        let header = |name| head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        let length = match (head.code, header("content-length")) {
            (Some(204), _) => Some(0),
            (_, length) => length.and_then(|length| str::from_utf8(length.value).ok()?.parse().ok()),
        };
        let length: usize = length.context("a reply has no Content-Length; aim at the nodes, not at a proxy")?;
        let is_last = header("connection").is_some_and(|header| header.value.eq_ignore_ascii_case(b"close"));
        let status = head.code.unwrap_or_default();
        Ok(self.received[start..].get(..length).map(|body| Response { status, body, is_last }))
    }
}
