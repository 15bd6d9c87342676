//! What the cluster keeps in the store.

use kupon_store::{Key, KeyRange, StoreError, Transaction, record::Record, tuple::pack};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ShardId(pub u16);

impl ShardId {
    pub fn of(key: &str, shard_count: u16) -> Self {
        Self((xxhash_rust::xxh3::xxh3_64(key.as_bytes()) % u64::from(shard_count)) as u16)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// Raised whenever a shard is started or given up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Hash, Eq, Serialize, Deserialize)]
pub struct Epoch(pub u64);

/// Names one activation of a shard. A write that reads it commits only while that is the current one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FencingToken {
    pub shard: ShardId,
    pub epoch: Epoch,
}

impl FencingToken {
    /// Whether this is still the shard's activation. If so, the transaction commits only while it is.
    pub async fn is_current(self, transaction: &Transaction) -> Result<bool, StoreError> {
        let record = transaction.load::<Ownership>(&ownership_key(self.shard)).await?;
        Ok(record.is_some_and(|record| record.epoch == self.epoch))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    /// New at every start, so that a restarted node inherits nothing from its namesake.
    pub incarnation: u64,
    pub zone: Option<String>,
    pub address: Option<String>,
    pub leaving: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Beat {
    pub incarnation: u64,
    pub count: u64,
    /// The sender's own, so that nodes need not agree on it.
    pub lease_duration: Duration,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ownership {
    pub epoch: Epoch,
    /// A member's incarnation. One that is no longer a member owns nothing.
    pub owner: Option<u64>,
}

/// Where the shards should be. One record, so that two planners cannot both win.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// The nodes that could take shards when the plan was made, sorted.
    pub nodes: Vec<String>,
    /// By shard, a position in `nodes`. With no nodes, only its length means anything.
    pub targets: Vec<u16>,
}

/// The names of nodes that an operator has drained. A restart does not clear the mark.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Drained(pub std::collections::BTreeSet<String>);

/// Issues the nodes' certificates.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Authority {
    pub key: Vec<u8>,
    pub certificate: Vec<u8>,
}

impl Record for Authority {}
impl Record for Member {}
impl Record for Beat {}
impl Record for Ownership {}
impl Record for Plan {}
impl Record for Drained {}

/// Whether a key is about the nodes that run now, and so no part of a backup.
pub fn is_about_nodes(key: &[u8]) -> bool {
    // The rest is packed only for the few keys that start so.
    key.get(1..).is_some_and(|text| text.starts_with(b"cluster\0")) && key != plan_key() && !ownerships().contains(key)
}

pub(crate) fn members() -> KeyRange {
    KeyRange::under(&("cluster", "member"))
}

pub(crate) fn member_key(name: &str) -> Key {
    pack(&("cluster", "member", name))
}

pub(crate) fn beat_key(name: &str) -> Key {
    pack(&("cluster", "beat", name))
}

pub(crate) fn ownerships() -> KeyRange {
    KeyRange::under(&("cluster", "shard"))
}

pub(crate) fn ownership_key(shard: ShardId) -> Key {
    pack(&("cluster", "shard", shard.0))
}

pub(crate) fn plan_key() -> Key {
    pack(&("cluster", "plan"))
}

pub(crate) fn drained_key() -> Key {
    pack(&("cluster", "drained"))
}

pub(crate) fn authority_key() -> Key {
    pack(&("cluster", "authority"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use kupon_store::record::encode;

    #[test]
    fn keys_and_records_keep_their_bytes() {
        let member = Member { name: "a".into(), incarnation: 7, zone: Some("z".into()), address: None, leaving: true };
        let beat = Beat { incarnation: 7, count: 300, lease_duration: Duration::from_millis(3_001) };
        let records = [
            (member_key("a"), encode(&member)),
            (beat_key("a"), encode(&beat)),
            (ownership_key(ShardId(300)), encode(&Ownership { epoch: Epoch(2), owner: Some(7) })),
            (plan_key(), encode(&Plan { nodes: vec!["a".into()], targets: vec![0, 0] })),
            (drained_key(), encode(&Drained(["a".into()].into()))),
            (authority_key(), encode(&Authority { key: vec![1], certificate: vec![2] })),
        ];
        let lines = records.map(|(key, value)| format!("{} = {}\n", key.escape_ascii(), value.escape_ascii()));
        insta::assert_snapshot!(lines.concat());
    }
}
