//! An upload as numbered lines of text, in bounded memory. Blocking.

use flate2::bufread::MultiGzDecoder;
use kupon_store::{Store, Urgency, blob::Blob};
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::{collections::VecDeque, sync::Arc, sync::atomic::AtomicU64, sync::atomic::Ordering::Relaxed};
use tokio::runtime::Handle;

const GZIP_MAGIC: [u8; 2] = [0x1F, 0x8B];
const BUFFER_BYTES: usize = 64 << 10;
pub(super) const LINE_BYTES_MAX: usize = 64 << 10;
const UNPACKED_FREELY: u64 = 100_000_000;
const EXPANSION_MAX: u64 = 200;
const UNPACKED_BYTES_MAX: u64 = 100_000_000_000;

struct StoredFile {
    store: Store,
    file: Blob,
    runtime: Handle,
    next_piece: u32,
    piece: Cursor<Vec<u8>>,
    bytes_read: Arc<AtomicU64>,
}

impl Read for StoredFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.fill_buf()?.is_empty() && self.next_piece < self.file.pieces() {
            let read = self.file.read_piece(&self.store, Urgency::background(), self.next_piece);
            self.piece = Cursor::new(self.runtime.block_on(read).map_err(io::Error::other)?);
            self.next_piece += 1;
        }
        let count = self.piece.read(buffer)?;
        self.bytes_read.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}

/// Stops a file that unpacks to far more than any list does.
struct Unpacking<R> {
    text: R,
    unpacked: u64,
    packed: Arc<AtomicU64>,
}

impl<R: Read> Read for Unpacking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        self.unpacked += count as u64;
        if self.unpacked > (UNPACKED_FREELY + EXPANSION_MAX * self.packed.load(Relaxed)).min(UNPACKED_BYTES_MAX) {
            let limit = format!(
                "gzip may unpack to {EXPANSION_MAX} times its size and 100 MB more, up to 100 GB; send it plain, or in parts"
            );
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, limit));
        }
        Ok(count)
    }
}

pub(super) struct Lines {
    text: BufReader<io::Take<Box<dyn Read + Send>>>,
    line: Vec<u8>,
    /// What followed the current line when `join_following` looked.
    ahead: VecDeque<io::Result<Option<Vec<u8>>>>,
    line_bytes_max: usize,
    follows_carriage_return: bool,
    bytes_read: Arc<AtomicU64>,
    /// Of the line returned last.
    pub number: u64,
}

impl Lines {
    pub fn open(store: Store, file: Blob, runtime: Handle, line_bytes_max: usize) -> io::Result<Self> {
        let bytes_read = Arc::<AtomicU64>::default();
        let stored = StoredFile {
            store,
            file,
            runtime,
            next_piece: 0,
            piece: Cursor::default(),
            bytes_read: bytes_read.clone(),
        };
        Self::over(stored, bytes_read, line_bytes_max)
    }

    pub fn over(
        stored: impl Read + Send + 'static,
        bytes_read: Arc<AtomicU64>,
        line_bytes_max: usize,
    ) -> io::Result<Self> {
        let mut stored = BufReader::with_capacity(BUFFER_BYTES, stored);
        let is_gzip = stored.fill_buf()?.starts_with(&GZIP_MAGIC);
        let bytes: Box<dyn Read + Send> = if is_gzip {
            Box::new(Unpacking { text: MultiGzDecoder::new(stored), unpacked: 0, packed: bytes_read.clone() })
        } else {
            Box::new(stored)
        };
        let text = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let text = BufReader::with_capacity(BUFFER_BYTES, (Box::new(text) as Box<dyn Read + Send>).take(u64::MAX));
        let (line, ahead) = Default::default();
        Ok(Self { text, line, ahead, line_bytes_max, follows_carriage_return: false, bytes_read, number: 0 })
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }

    /// No more text than this is unpacked.
    pub fn cut_off_at(&mut self, bytes: u64) {
        self.text.get_mut().set_limit(bytes);
    }

    pub fn is_cut_off(&self) -> bool {
        self.text.get_ref().limit() == 0
    }

    /// The current line, up to one byte past the longest allowed.
    pub fn bytes(&self) -> &[u8] {
        &self.line
    }

    /// Moves to the next line, which LF, CRLF or CR ends. False at the end of the file.
    pub fn advance(&mut self) -> io::Result<bool> {
        let has_line = match self.ahead.pop_front() {
            Some(ahead) => ahead?.map(|line| self.line = line).is_some(),
            None => self.read_line()?,
        };
        self.number += u64::from(has_line);
        Ok(has_line)
    }

    /// Adds up to `count` lines to the current one, if the first of them that `ends` it does so properly.
    pub fn join_following(&mut self, count: usize, mut ends: impl FnMut(&str) -> Option<bool>) {
        let mut joined = std::mem::take(&mut self.line);
        for at in 0..count {
            if at == self.ahead.len() {
                let next = self.read_line().map(|has_line| has_line.then(|| std::mem::take(&mut self.line)));
                self.ahead.push_back(next);
            }
            match self.ahead[at].as_ref().ok().and_then(Option::as_ref).map(|line| ends(&String::from_utf8_lossy(line)))
            {
                Some(None) => continue,
                Some(Some(true)) => {
                    self.ahead
                        .drain(..=at)
                        .flatten()
                        .flatten()
                        .for_each(|line| joined.extend([b'\n'].into_iter().chain(line)));
                    self.number += at as u64 + 1;
                }
                _ => {}
            }
            break;
        }
        self.line = joined;
    }

    fn read_line(&mut self) -> io::Result<bool> {
        self.line.clear();
        loop {
            let available = self.text.fill_buf()?;
            if available.is_empty() && self.line.is_empty() {
                return Ok(false);
            }
            if std::mem::take(&mut self.follows_carriage_return) && available.starts_with(b"\n") {
                self.text.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', available);
            let room = (self.line_bytes_max + 1).saturating_sub(self.line.len());
            self.line.extend_from_slice(&available[..end.unwrap_or(available.len()).min(room)]);
            self.follows_carriage_return = end.is_some_and(|end| available[end] == b'\r');
            let consumed = end.map_or(available.len(), |end| end + 1);
            self.text.consume(consumed);
            if end.is_some() || consumed == 0 {
                return Ok(true);
            }
        }
    }

    /// The current line, or why it is not text.
    pub fn text(&self) -> Result<&str, String> {
        if self.line.len() > self.line_bytes_max {
            return Err(format!("the line is longer than the limit of {} bytes", self.line_bytes_max));
        }
        str::from_utf8(&self.line).map_err(|_| "the line is not UTF-8; save the file as UTF-8 text".into())
    }
}
