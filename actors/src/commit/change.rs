//! What a shard asks a group actor to commit, and the answer.

use crate::event::{Event, Sale};
use bytes::Bytes;
use kupon_cluster::FencingToken;
use kupon_domain::{Id, coupon_type::TypeNumber, group::Draw};
use kupon_store::{Key, StoreError, log::Items};
use serde::{Deserialize, Serialize};

/// A step of an order, a collect or a spin, decided by its user's shard, with all that the decision rested on.
#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    pub token: FencingToken,
    pub wallet_key: Key,
    pub wallet_version: u64,
    pub type_versions: Vec<(TypeNumber, u64)>,
    /// Set when the shard assumed, without reading, that the order is new.
    pub must_be_absent: Option<Key>,
    pub draws: Vec<Draw>,
    /// Encoded records, or `None` to delete. The wallet, at its next version, is among them.
    pub writes: Vec<(Key, Option<Bytes>)>,
    /// Each under its prefix and the commit's versionstamp.
    pub appends: Vec<(Key, Bytes)>,
    pub events: Items<Event>,
    pub sales: Items<Sale>,
    pub take: Option<Take>,
}

/// One more from a stock that is counted.
#[derive(Debug, Serialize, Deserialize)]
pub struct Take {
    /// Names the actor that all who take from it share.
    pub seat: Id,
    pub counter: Key,
    pub limit: Option<u64>,
    /// A record that starts with its version, and the version that gave the limit.
    pub rests_on: Option<(Key, u64)>,
}

impl Change {
    /// One that does nothing yet.
    pub fn on(token: FencingToken, wallet_key: Key, wallet_version: u64) -> Self {
        let (type_versions, must_be_absent, draws, writes, appends, events, sales, take) = Default::default();
        Self {
            token,
            wallet_key,
            wallet_version,
            type_versions,
            must_be_absent,
            draws,
            writes,
            appends,
            events,
            sales,
            take,
        }
    }

    /// What it adds to a transaction, with room for what is read, and for the logs that repeat its lines.
    pub fn bytes(&self) -> usize {
        let writes = self.writes.iter().map(|(key, value)| 5 * key.len() + 2 * value.as_ref().map_or(0, Bytes::len));
        writes.chain(self.appends.iter().map(|(_, entry)| entry.len() + 100)).sum::<usize>() + 1_000 * self.draws.len()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Verdict {
    Committed,
    /// The wallet, the order, a type or a group is not as the shard thought; it decides again.
    Outdated,
    /// The shard has been started again since, here or elsewhere.
    Deposed,
    /// It may have committed, and may yet.
    Unknown,
    Failed(StoreError),
}
