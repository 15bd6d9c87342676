//! Byte strings too long for one transaction.
//!
//! A blob is written piece by piece under a random name, marked for deletion from the start. The
//! transaction that stores a pointer to it keeps it, so a crash midway leaves nothing for good.

use crate::{Key, Store, StoreError, Transaction, Urgency, VALUE_BYTES_MAX, keys::pack, trash};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// What one transaction writes or reads.
pub const PIECE_BYTES: usize = CHUNKS_PER_PIECE as usize * VALUE_BYTES_MAX;
const CHUNKS_PER_PIECE: u32 = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    name: u64,
    chunks: u32,
    bytes: u64,
    abandoned_at_millis: i64,
}

impl Blob {
    /// An empty blob, deleted at `abandoned_at_millis` unless it is kept before.
    pub fn new(abandoned_at_millis: i64) -> Self {
        Self { name: rand::random(), chunks: 0, bytes: 0, abandoned_at_millis }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn pieces(&self) -> u32 {
        self.chunks.div_ceil(CHUNKS_PER_PIECE)
    }

    fn prefix(&self) -> Key {
        pack(&("blob", self.name))
    }

    fn chunk_key(&self, chunk: u32) -> Key {
        pack(&("blob", self.name, chunk))
    }

    /// Adds at most `PIECE_BYTES` at the end.
    pub async fn push(&mut self, store: &Store, urgency: Urgency, piece: &Bytes) -> Result<(), StoreError> {
        let blob = &*self;
        let write = |transaction: Transaction| async move {
            blob.check_whole(&transaction).await?;
            // Read, so that an attempt that lands late cannot mark a blob that was kept meanwhile.
            transaction.get(&blob.chunk_key(blob.chunks)).await?;
            trash::mark(&transaction, blob.abandoned_at_millis, &blob.prefix());
            for (chunk, bytes) in (blob.chunks..).zip(piece.chunks(VALUE_BYTES_MAX)) {
                transaction.set(blob.chunk_key(chunk), piece.slice_ref(bytes));
            }
            Ok(())
        };
        if !piece.is_empty() {
            store.transact(urgency, write).await?;
        }
        self.chunks += piece.len().div_ceil(VALUE_BYTES_MAX) as u32;
        self.bytes += piece.len() as u64;
        Ok(())
    }

    /// Call in the transaction that stores the pointer.
    pub async fn keep(&self, transaction: &Transaction) -> Result<(), StoreError> {
        self.check_whole(transaction).await?;
        trash::unmark(transaction, self.abandoned_at_millis, &self.prefix());
        Ok(())
    }

    async fn check_whole(&self, transaction: &Transaction) -> Result<(), StoreError> {
        if self.chunks == 0 || trash::is_waiting(transaction, self.abandoned_at_millis, &self.prefix()).await? {
            return Ok(());
        }
        Err(StoreError::TooLarge("the upload took so long that its start was deleted".into()))
    }

    pub fn discard(&self, transaction: &Transaction, due_millis: i64) {
        trash::mark(transaction, due_millis, &self.prefix());
    }

    pub async fn read_piece(&self, store: &Store, urgency: Urgency, piece: u32) -> Result<Vec<u8>, StoreError> {
        let chunks = piece * CHUNKS_PER_PIECE..self.chunks.min((piece + 1) * CHUNKS_PER_PIECE);
        let keys: &Vec<_> = &chunks.map(|chunk| self.chunk_key(chunk)).collect();
        let values = store.transact(urgency, |transaction| async move { transaction.get_many(keys).await }).await?;
        let values: Option<Vec<Bytes>> = values.into_iter().collect();
        Ok(values.ok_or_else(|| StoreError::Unreadable("part of a file is missing".into()))?.concat())
    }
}
