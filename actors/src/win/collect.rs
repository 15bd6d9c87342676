//! Collecting a coupon.

use super::{Gift, Holder};
use crate::call::{Call, Reply};
use crate::grant::{digest, wallet_full};
use crate::group::Take;
use crate::layout::Owned;
use crate::node::PATIENCE;
use crate::order::read_headrooms;
use crate::shard::{Task, Turn};
use crate::{Conflict, Error, Node, TypeEntry, layout};
use kupon_domain::coupon_type::TypeStatus;
use kupon_domain::relation::{FOLLOW, Relation};
use kupon_domain::{Id, Invalid, group::Headroom, wallet::GrantId};
use kupon_store::Transaction;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tokio::time::Instant;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Collect {
    pub user: Id,
    type_id: Id,
    grant: GrantId,
    /// Without an `Idempotency-Key` the grant is new, so a coupon of it is this request's own.
    has_key: bool,
}

struct Facts<'a> {
    holder: Holder<'a>,
    entry: Arc<TypeEntry>,
    headroom: Headroom,
    collected: u64,
    follows: bool,
}

impl Node {
    /// Says whether this request gave the coupon, rather than finding the user with it.
    pub async fn collect(&self, user: Id, type_id: Id, idempotency_key: Option<&[u8]>) -> Result<bool, Error> {
        let grant = GrantId(idempotency_key.map_or_else(rand::random, |key| digest(&("collect", &type_id, key))));
        let (shard, has_key) = (self.cluster.shard_of(&user), idempotency_key.is_some());
        match self
            .route(shard, Call::Shard(shard, Task::Collect(Collect { user, type_id, grant, has_key })), PATIENCE)
            .await?
        {
            Reply::Collected(is_new) => Ok(is_new),
            other => Err(other.unexpected()),
        }
    }
}

impl Turn {
    pub(crate) async fn run_collect(&mut self, request: &Collect) -> Result<bool, Error> {
        let (Collect { user, grant, has_key, .. }, mut has_tried) = (request, false);
        while Instant::now() < self.deadline {
            self.settle().await?;
            let Some(facts) = self.read_for_collect(request).await? else {
                continue;
            };
            let Facts { holder, entry, .. } = &facts;
            if holder.coupons_of(entry).any(|coupon| coupon.grant == *grant) {
                return Ok(has_tried || !has_key);
            }
            if !self.may_collect(&facts, *has_key)? {
                return Ok(false);
            }
            let (counter, limit) = (layout::collected(entry.number), entry.terms.collect().and_then(|it| it.limit));
            let take = Take { seat: request.type_id.clone(), counter, limit, rests_on: None };
            let (change, wallet) = self.giving(holder, Some(Gift { entry, grant: *grant, wheel: None }), Some(take));
            has_tried = true;
            if self.commit(user, change, wallet).await? {
                return Ok(true);
            }
        }
        Err(Error::TimedOut)
    }

    /// False for a user at `per_user`.
    fn may_collect(&self, facts: &Facts, has_key: bool) -> Result<bool, Error> {
        let (Facts { holder, entry, headroom, collected, follows }, now) = (facts, self.node.clock.now());
        let refuse =
            |conflict, why: &str| Err(Error::Conflict(conflict, format!("type: {:?} {why}", entry.terms.id())));
        let Some(collect) = entry.terms.collect() else {
            return refuse(Conflict::NotCollectable, "has no `collect`");
        };
        match entry.terms.status(now) {
            _ if entry.terms.per_user() > 1 && !has_key => {
                Err(Invalid::value("Idempotency-Key", "this header is required, as per_user is above 1").into())
            }
            _ if holder.is_at_per_user(entry) => Ok(false),
            TypeStatus::Scheduled => refuse(Conflict::NotCollectable, "has not started"),
            TypeStatus::Paused => refuse(Conflict::NotCollectable, "is paused"),
            TypeStatus::Expired => refuse(Conflict::NotCollectable, "has ended"),
            _ if collect.limit.is_some_and(|limit| *collected >= limit) => {
                refuse(Conflict::SoldOut, "has all been collected")
            }
            _ if headroom.is_none_left() => refuse(Conflict::SoldOut, "has nothing left in its group"),
            _ if collect.requires_follow() && !follows => {
                refuse(Conflict::FollowRequired, "is for its seller's followers")
            }
            _ if !self.node.terms.types().has_room(&holder.wallet, 1, now) => {
                Err(Error::Conflict(Conflict::WalletFull, wallet_full(holder.user)))
            }
            TypeStatus::Active => Ok(true),
        }
    }

    /// `None` if this node's terms were behind, which they no longer are.
    async fn read_for_collect<'a>(&mut self, request: &'a Collect) -> Result<Option<Facts<'a>>, Error> {
        let (turn, user, entry) = (&*self, &request.user, &self.node.known_type(&request.type_id).await?);
        let required = entry.terms.seller().filter(|_| entry.terms.collect().is_some_and(|it| it.requires_follow()));
        let follow_key = &Vec::from_iter(required.map(|seller| layout::relation(user, FOLLOW, seller)));
        let read = |transaction: Transaction| async move {
            let counter = layout::collected(entry.number);
            futures::try_join!(
                turn.read_own_wallet(&transaction, user),
                read_headrooms(&transaction, std::slice::from_ref(entry)),
                transaction.load::<u64>(&counter),
                transaction.load_many::<Owned<Relation>>(follow_key),
            )
        };
        let (wallet, headrooms, collected, follow) = self.node.store.transact(self.urgency(), read).await?;
        let wallet = wallet.ok_or_else(Error::moved)?;
        self.learned.push((user.clone(), wallet.clone()));
        let Some(&[headroom]) = headrooms.as_deref() else {
            return self.catch_up().await.map(|()| None);
        };
        let archived = self.node.archived_among(user, &wallet, [entry].into_iter()).await?;
        let follows = follow.iter().flatten().any(|Owned(relation)| relation.stands_at(self.node.clock.now()));
        let (holder, collected) = (Holder { user, wallet, archived }, collected.unwrap_or(0));
        Ok(Some(Facts { holder, entry: entry.clone(), headroom, collected, follows }))
    }
}
