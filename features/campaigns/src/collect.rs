//! The wallet command by which a shopper collects a coupon.

use crate::claim::{Gift, Holder};
use crate::keys;
use kupon_actors::shard::{Class, Command, Context, Decide, Decision};
use kupon_actors::terms::{TypeEntry, read_headrooms};
use kupon_actors::{Conflict, Error, archive::ArchiveBatches, commit::Take, grant::wallet_full};
use kupon_domain::wallet::{GrantId, Wallet};
use kupon_domain::{Digest, Id, Invalid, coupon_type::TypeStatus, group::Headroom};
use kupon_store::{StoreError, Transaction};
use kupon_triggers::follows;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Collect {
    pub user: Id,
    type_id: Id,
    grant: GrantId,
    /// Without an `Idempotency-Key` the grant is new, so a coupon of it is this request's own.
    has_key: bool,
}

pub(crate) struct ReadSet {
    entry: Arc<TypeEntry>,
    /// `None` if this node's terms are behind.
    headroom: Option<Headroom>,
    collected: u64,
    follows: bool,
}

impl Command for Collect {
    const NAME: &str = "collect";
    /// Whether this request gave the coupon, rather than finding the user with it.
    type Reply = bool;
    type Handles = ArchiveBatches;

    fn users(&self) -> Vec<Id> {
        vec![self.user.clone()]
    }

    fn class(&self) -> Class {
        Class::Claim
    }

    async fn run(&self, archive: &ArchiveBatches, context: &mut Context) -> Result<bool, Error> {
        let entry = context.terms().known_type(&self.type_id).await?;
        context.decide(&Attempt { request: self, archive, entry }).await
    }
}

struct Attempt<'a> {
    request: &'a Collect,
    archive: &'a ArchiveBatches,
    /// As it was when the command began.
    entry: Arc<TypeEntry>,
}

impl Decide for Attempt<'_> {
    type ReadSet = ReadSet;
    type Reply = bool;

    fn user(&self) -> &Id {
        &self.request.user
    }

    async fn read(&self, context: &Context, transaction: &Transaction) -> Result<ReadSet, StoreError> {
        let entry = context.terms().types().get(self.entry.number).unwrap_or(&self.entry).clone();
        let required = entry.terms.seller().filter(|_| entry.terms.collect().is_some_and(|it| it.requires_follow()));
        let counter = keys::collected(entry.number);
        let (headrooms, collected) =
            futures::try_join!(read_headrooms(transaction, std::slice::from_ref(&entry)), transaction.load(&counter))?;
        let follows = match required {
            Some(seller) => follows(transaction, self.user(), seller, context.now()).await?,
            None => false,
        };
        Ok(ReadSet { headroom: headrooms.map(|it| it[0]), collected: collected.unwrap_or(0), follows, entry })
    }

    async fn decide(
        &self,
        context: &Context,
        wallet: &Arc<Wallet>,
        read: ReadSet,
        has_tried: bool,
    ) -> Result<Decision<bool>, Error> {
        let (Collect { user, type_id, grant, has_key }, entry) = (self.request, &read.entry);
        if read.headroom.is_none() {
            return Ok(Decision::CatchUp);
        }
        let holder = Holder::read(self.archive, user, wallet, std::slice::from_ref(entry)).await?;
        if holder.coupons_of(entry).any(|coupon| coupon.grant == *grant) {
            return Ok(Decision::Reply(has_tried || !has_key));
        }
        if !self.request.is_allowed(context, &holder, &read)? {
            return Ok(Decision::Reply(false));
        }
        let (counter, limit) = (keys::collected(entry.number), entry.terms.collect().and_then(|it| it.limit));
        let take = Take { seat: type_id.clone(), counter, limit, rests_on: None };
        let (change, wallet) = holder.claim(context, Some(Gift { entry, grant: *grant, wheel: None }), Some(take));
        Ok(Decision::Commit(change, wallet, Some(true)))
    }
}

impl Collect {
    pub fn new(user: Id, type_id: Id, idempotency_key: Option<&[u8]>) -> Self {
        let grant = idempotency_key.map_or_else(rand::random, |key| Digest::of(&("collect", &type_id, key)).sha256());
        Self { user, type_id, grant: GrantId(grant), has_key: idempotency_key.is_some() }
    }

    /// False for a user at `per_user`.
    fn is_allowed(&self, context: &Context, holder: &Holder, read: &ReadSet) -> Result<bool, Error> {
        let (ReadSet { entry, headroom, collected, follows }, now) = (read, context.now());
        let refuse =
            |conflict, why: &str| Err(Error::Conflict(conflict, format!("type: {:?} {why}", entry.terms.id())));
        let Some(collect) = entry.terms.collect() else {
            return refuse(Conflict::NotCollectable, "has no `collect`");
        };
        match entry.terms.status(now) {
            _ if entry.terms.per_user() > 1 && !self.has_key => {
                Err(Invalid::value("Idempotency-Key", "this header is required, as per_user is above 1").into())
            }
            _ if holder.is_at_per_user(entry) => Ok(false),
            TypeStatus::Scheduled => refuse(Conflict::NotCollectable, "has not started"),
            TypeStatus::Paused => refuse(Conflict::NotCollectable, "is paused"),
            TypeStatus::Expired => refuse(Conflict::NotCollectable, "has ended"),
            _ if collect.limit.is_some_and(|limit| *collected >= limit) => {
                refuse(Conflict::SoldOut, "has all been collected")
            }
            _ if headroom.is_some_and(|it| it.is_none_left()) => {
                refuse(Conflict::SoldOut, "has nothing left in its group")
            }
            _ if collect.requires_follow() && !follows => {
                refuse(Conflict::FollowRequired, "is for its seller's followers")
            }
            _ if !context.terms().types().has_room(holder.wallet, 1, now) => {
                Err(Error::Conflict(Conflict::WalletFull, wallet_full(holder.user)))
            }
            TypeStatus::Active => Ok(true),
        }
    }
}
