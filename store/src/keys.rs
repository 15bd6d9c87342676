use crate::error::StoreError;
use foundationdb_tuple::TuplePack;

pub type Key = Vec<u8>;

/// From `begin` up to but not including `end`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyRange {
    pub begin: Key,
    pub end: Key,
}

impl KeyRange {
    /// Every key that a transaction can write.
    pub fn all() -> Self {
        Self::extending(&[])
    }

    /// Every key that continues the tuple `prefix`.
    pub fn under(prefix: &impl TuplePack) -> Self {
        Self::extending(&foundationdb_tuple::pack(prefix))
    }

    /// `key` itself and every key that continues it as a tuple.
    pub fn extending(key: &[u8]) -> Self {
        Self { begin: key.to_vec(), end: [key, &[0xFF]].concat() }
    }

    /// What is left of this range once everything up to and including `key` is taken.
    pub fn after(self, key: &[u8]) -> Self {
        Self { begin: successor(key).max(self.begin), end: self.end }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.begin.as_slice() <= key && key < self.end.as_slice()
    }

    pub fn is_empty(&self) -> bool {
        self.begin >= self.end
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.begin < other.end && other.begin < self.end
    }
}

pub(crate) fn successor(key: &[u8]) -> Key {
    [key, &[0]].concat()
}

/// As `tuple::pack`, with room from the start, since most keys are built on a hot path.
pub fn pack(tuple: &impl TuplePack) -> Key {
    let mut key = Vec::with_capacity(64);
    foundationdb_tuple::pack_into(tuple, &mut key);
    key
}

pub fn unpack<'a, T: foundationdb_tuple::TupleUnpack<'a>>(key: &'a [u8]) -> Result<T, StoreError> {
    foundationdb_tuple::unpack(key).map_err(StoreError::unreadable)
}
