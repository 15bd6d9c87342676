//! The backup file: gzip around a signature and frames, each a length and postcard.
//!
//! gzip's checksum shows damage, and the last frame that nothing is missing.

use crate::format::FORMAT_VERSION;
use bytes::Bytes;
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use kupon_domain::Timestamp;
use kupon_store::record::OVERFLOW_SPACE;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::{self, Read, Write};

const SIGNATURE: &[u8] = b"kupon backup\n";
/// Far more than a page of a store, so that a damaged length cannot take all memory.
const FRAME_BYTES_MAX: u64 = 16 << 20;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Heading {
    /// First, so that any release can read it.
    pub format: u32,
    pub taken_at: Timestamp,
    /// Of the live store and of the archive.
    pub versions: [u64; 2],
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Frame {
    Heading(Heading),
    Records { is_archive: bool, pairs: Vec<(Bytes, Bytes)> },
    End,
}

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("it is not a backup of Kupon, or has been unzipped")]
    Foreign,
    #[error("it is cut off or damaged ({0})")]
    Damaged(String),
    #[error("it has format {0}, and this release reads up to {FORMAT_VERSION}; use a newer release")]
    NewerFormat(u32),
}

fn damaged(cause: impl ToString) -> FileError {
    FileError::Damaged(cause.to_string())
}

pub(crate) struct Writer(GzEncoder<Vec<u8>>);

impl Writer {
    pub fn new() -> Self {
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(SIGNATURE).expect("memory can be written");
        Self(packer)
    }

    /// Returns the next bytes of the file.
    pub fn write(&mut self, frame: &Frame) -> io::Result<Bytes> {
        let encoded = postcard::to_stdvec(frame).map_err(io::Error::other)?;
        self.0.write_all(&(encoded.len() as u32).to_be_bytes())?;
        self.0.write_all(&encoded)?;
        if matches!(frame, Frame::End) {
            self.0.try_finish()?;
        }
        Ok(std::mem::take(self.0.get_mut()).into())
    }
}

pub(crate) struct Reader<R> {
    text: MultiGzDecoder<R>,
    pub heading: Heading,
}

fn read_frame(text: &mut impl Read) -> Result<Frame, FileError> {
    let (mut length, mut encoded) = ([0; 4], Vec::new());
    text.read_exact(&mut length).map_err(damaged)?;
    text.take(u64::from(u32::from_be_bytes(length)).min(FRAME_BYTES_MAX)).read_to_end(&mut encoded).map_err(damaged)?;
    postcard::from_bytes(&encoded).map_err(damaged)
}

impl<R: Read> Reader<R> {
    pub fn open(file: R) -> Result<Self, FileError> {
        let (mut text, mut signature) = (MultiGzDecoder::new(file), [0; SIGNATURE.len()]);
        match text.read_exact(&mut signature) {
            Err(error) if text.header().is_some() => return Err(damaged(error)),
            _ if signature != SIGNATURE => return Err(FileError::Foreign),
            _ => {}
        }
        match read_frame(&mut text)? {
            Frame::Heading(Heading { format, .. }) if format > FORMAT_VERSION => Err(FileError::NewerFormat(format)),
            Frame::Heading(heading) => Ok(Self { text, heading }),
            _ => Err(damaged("it has no heading")),
        }
    }

    /// Some records, and whether they are the archive's. `None` only once the checksum has been found right.
    #[expect(clippy::type_complexity, reason = "the fields of one frame")]
    pub fn records(&mut self) -> Result<Option<(bool, Vec<(Bytes, Bytes)>)>, FileError> {
        match read_frame(&mut self.text)? {
            Frame::Records { is_archive, pairs } => Ok(Some((is_archive, pairs))),
            Frame::End if self.text.read(&mut [0]).map_err(damaged)? == 0 => Ok(None),
            _ => Err(damaged("something follows its end")),
        }
    }
}

#[derive(Serialize)]
pub struct Contents {
    pub taken_at: Timestamp,
    pub records: u64,
    /// Of keys and values, by the first part of the key.
    pub bytes: BTreeMap<String, u64>,
}

/// Reads all of a backup, and so checks it.
pub fn inspect(file: impl Read) -> Result<Contents, FileError> {
    let mut reader = Reader::open(file)?;
    let mut contents = Contents { taken_at: reader.heading.taken_at, records: 0, bytes: BTreeMap::new() };
    while let Some((_, pairs)) = reader.records()? {
        contents.records += pairs.len() as u64;
        for same in pairs.chunk_by(|a, b| kind_of(&a.0) == kind_of(&b.0)) {
            let bytes: usize = same.iter().map(|(key, value)| key.len() + value.len()).sum();
            let kind = String::from_utf8_lossy(kind_of(&same[0].0)).replace("\0\x02", " ");
            *contents.bytes.entry(kind).or_default() += bytes as u64;
        }
    }
    Ok(contents)
}

/// The first part of a key, and for a log its name too.
fn kind_of(key: &[u8]) -> &[u8] {
    let text = key.strip_prefix(&[OVERFLOW_SPACE]).unwrap_or(key).get(1..).unwrap_or_default();
    let end = memchr::memchr_iter(0, text).nth(text.starts_with(b"log\0").into());
    &text[..end.unwrap_or(text.len())]
}
