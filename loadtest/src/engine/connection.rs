//! One keep-alive connection, with one request on it at a time.

use anyhow::{Context, Result, anyhow};
use httparse::Status::Complete;
use mio::net::TcpStream;
use std::borrow::Cow;
use std::io::{self, ErrorKind, Read, Write};

const HEADERS_MAX: usize = 48;

pub(super) struct Connection {
    pub stream: TcpStream,
    pub unwritten: Vec<u8>,
    received: Vec<u8>,
}

pub(super) struct Response<'a> {
    pub status: u16,
    pub body: Cow<'a, [u8]>,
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
        let mut headers = [httparse::EMPTY_HEADER; HEADERS_MAX];
        let mut head = httparse::Response::new(&mut headers);
        let Complete(start) = head.parse(&self.received).context("the reply is not HTTP/1")? else {
            return Ok(None);
        };
        let header = |name| head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        let says = |name, value: &[u8]| header(name).is_some_and(|header| header.value.eq_ignore_ascii_case(value));
        let (status, rest) = (head.code.unwrap_or_default(), &self.received[start..]);
        let body = if status == 204 {
            Some(Cow::default())
        } else if says("transfer-encoding", b"chunked") {
            join_chunks(rest)?.map(Cow::Owned)
        } else {
            let length = header("content-length").and_then(|it| str::from_utf8(it.value).ok()?.parse().ok());
            rest.get(..length.context("a reply has neither a Content-Length nor chunks")?).map(Cow::Borrowed)
        };
        Ok(body.map(|body| Response { status, body, is_last: says("connection", b"close") }))
    }
}

/// `None` until the last chunk and the trailers have arrived. Nothing is copied before that.
fn join_chunks(mut rest: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut chunks = Vec::new();
    while let Complete((start, size)) = httparse::parse_chunk_size(rest).map_err(|error| anyhow!("a reply: {error}"))? {
        if size == 0 {
            let mut trailers = [httparse::EMPTY_HEADER; HEADERS_MAX];
            return Ok(httparse::parse_headers(&rest[start..], &mut trailers)?.is_complete().then(|| chunks.concat()));
        }
        let Some((chunk, [_, _, after @ ..])) = rest[start..].split_at_checked(size as usize) else { break };
        chunks.push(chunk);
        rest = after;
    }
    Ok(None)
}

#[test]
fn a_chunked_body_is_whole_only_with_its_last_byte() {
    let body = b"2\r\nab\r\n3;x=y\r\nc\r\n\r\n0\r\nsum: 1\r\n\r\n";
    assert!((0..body.len()).all(|cut| join_chunks(&body[..cut]).unwrap().is_none()));
    assert_eq!(join_chunks(body).unwrap().unwrap(), b"abc\r\n");
    assert!(join_chunks(b"zz\r\n").is_err());
}
