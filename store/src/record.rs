//! Typed values: a version byte, a count of overflow chunks, and postcard.
//!
//! postcard has no schema evolution. To change a record's shape, add fields at its end and raise its
//! `VERSION`. A record too long for one value continues under a mirror of its key.

use crate::{Key, StoreError, Transaction, VALUE_BYTES_MAX, keys::KeyRange};
use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

const HEADER_BYTES: usize = 2;
const ADDED_FIELDS_MAX: usize = 8;
/// Room for a wallet or an order, so that the buffer seldom has to grow.
const USUAL_BYTES_MAX: usize = 512;
/// Sorts after every tuple and before FoundationDB's own keys.
pub const OVERFLOW_SPACE: u8 = 0xFE;

pub trait Record: Serialize + DeserializeOwned {
    const VERSION: u8 = 1;

    /// By default each version only adds last fields, which earlier ones take as `None`, `false`, 0 or empty.
    fn upgrade(version: u8, payload: &[u8]) -> Result<Self, StoreError> {
        if (1..Self::VERSION).contains(&version) {
            return decode_start(&[&[0; HEADER_BYTES], payload, &[0; ADDED_FIELDS_MAX]].concat());
        }
        let name = std::any::type_name::<Self>();
        Err(StoreError::Unreadable(format!("{name} has version {version}, and this build reads {}", Self::VERSION)))
    }
}

impl Record for u32 {}
impl Record for u64 {}

impl<T: Record> Record for Vec<T> {
    const VERSION: u8 = T::VERSION;
}

/// A value that is kept as the JSON that the API takes, so that a new optional field needs no migration.
#[derive(Clone)]
pub struct Json<T>(pub T);

impl<T: Serialize + DeserializeOwned> Record for Json<T> {}

impl<T: Serialize> Serialize for Json<T> {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&serde_json::to_string(&self.0).map_err(serde::ser::Error::custom)?)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map(Self).map_err(serde::de::Error::custom)
    }
}

pub fn encode<R: Record>(record: &R) -> Bytes {
    let mut bytes = Vec::with_capacity(USUAL_BYTES_MAX);
    bytes.extend([R::VERSION, 0]);
    postcard::to_extend(record, bytes).expect("a record can be encoded").into()
}

/// Decodes a record that has no overflow.
pub fn decode<R: Record>(bytes: &[u8]) -> Result<R, StoreError> {
    match bytes {
        [version, _, payload @ ..] if *version != R::VERSION => R::upgrade(*version, payload),
        _ => decode_start(bytes),
    }
}

/// Decodes a record's first field alone.
pub fn decode_start<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    postcard::from_bytes(bytes.get(HEADER_BYTES..).unwrap_or_default())
        .map_err(|error| StoreError::Unreadable(format!("{}: {error}", std::any::type_name::<T>())))
}

fn overflow_key(key: &[u8], chunk: u8) -> Key {
    [&[OVERFLOW_SPACE], key, &[chunk]].concat()
}

impl Transaction {
    pub async fn load<R: Record>(&self, key: &[u8]) -> Result<Option<R>, StoreError> {
        match self.get(key).await? {
            Some(head) => self.complete(key, &head).await.map(Some),
            None => Ok(None),
        }
    }

    pub async fn load_many<R: Record>(&self, keys: &[Key]) -> Result<Vec<Option<R>>, StoreError> {
        let mut records = Vec::with_capacity(keys.len());
        for (key, head) in keys.iter().zip(self.get_many(keys).await?) {
            records.push(match head {
                Some(head) => Some(self.complete(key, &head).await?),
                None => None,
            });
        }
        Ok(records)
    }

    /// All records of a range that is known to be small. None of them may overflow.
    pub async fn load_all<R: Record>(&self, range: KeyRange) -> Result<Vec<R>, StoreError> {
        self.scan(range).await?.iter().map(|(_, value)| decode(value)).collect()
    }

    /// Decodes the record that starts with `head`, the value at `key`.
    pub async fn complete<R: Record>(&self, key: &[u8], head: &[u8]) -> Result<R, StoreError> {
        let chunks: Vec<_> = (0..head.get(1).copied().unwrap_or(0)).map(|chunk| overflow_key(key, chunk)).collect();
        if chunks.is_empty() {
            return decode(head);
        }
        let mut whole = head.to_vec();
        // Every write of the record writes its head, so reading that is conflict enough.
        for chunk in self.snapshot().get_many(&chunks).await? {
            whole.extend(chunk.ok_or_else(|| StoreError::Unreadable("part of a record is missing".into()))?);
        }
        decode(&whole)
    }

    pub fn save<R: Record>(&self, key: Key, record: &R) {
        self.save_encoded(key, encode(record));
    }

    /// With all that it, or a longer record before it, put under the mirror of its key.
    pub fn clear_record(&self, key: Key) {
        // One by one, since a range would take in those of longer keys.
        let chunks = 0..(crate::TRANSACTION_BYTES_MAX / VALUE_BYTES_MAX) as u8;
        chunks.for_each(|chunk| self.clear(overflow_key(&key, chunk)));
        self.clear(key);
    }

    /// The same for a record that has never been longer than it is with `head`.
    pub fn clear_stored(&self, key: Key, head: &[u8]) {
        (0..head.get(1).copied().unwrap_or(0)).for_each(|chunk| self.clear(overflow_key(&key, chunk)));
        self.clear(key);
    }

    /// `encoded` comes from `encode`.
    pub fn save_encoded(&self, key: Key, mut encoded: Bytes) {
        if encoded.len() <= VALUE_BYTES_MAX {
            return self.set(key, encoded);
        }
        let mut head = encoded.split_to(VALUE_BYTES_MAX).to_vec();
        // A record with more chunks than this counts is past the transaction limit, and is refused there.
        for (chunk, bytes) in (0..u8::MAX).zip(encoded.chunks(VALUE_BYTES_MAX)) {
            self.set(overflow_key(&key, chunk), encoded.slice_ref(bytes));
            head[1] = chunk + 1;
        }
        self.set(key, head);
    }
}
