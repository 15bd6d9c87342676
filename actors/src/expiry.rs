//! The expiry index: each user with coupons is filed under the time at which the first of them ends.

use crate::layout;
use bytes::Bytes;
use kupon_cluster::ShardId;
use kupon_domain::{Id, Timestamp};
use kupon_store::record::{Record, encode};
use kupon_store::{Key, Transaction};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct Expiring {
    pub users: Vec<Id>,
    /// Filed under each wallet's own `listed_by`, so a wallet that says another time has another entry.
    pub is_exact: bool,
}

impl Record for Expiring {
    /// Version 1 filed a batch under the earliest of its users' ends.
    const VERSION: u8 = 2;
}

/// A prefix to append to, and a value.
pub(crate) fn entry_for(shard: ShardId, due: Timestamp, users: Vec<Id>) -> (Key, Bytes) {
    (layout::expiries(shard, due), encode(&Expiring { users, is_exact: true }))
}

/// Takes each user with the wallet's new `listed_by`.
pub(crate) fn file_users(transaction: &Transaction, shard: ShardId, mut users: Vec<(Timestamp, Id)>) {
    users.sort_by_key(|(due, _)| *due);
    for same in users.chunk_by(|a, b| a.0 == b.0) {
        let (prefix, value) = entry_for(shard, same[0].0, same.iter().map(|(_, user)| user.clone()).collect());
        transaction.append(&prefix, value);
    }
}
