//! The wallet command by which a shopper spins a wheel.

use crate::claim::{Gift, Holder};
use crate::keys;
use crate::wheel::{Spins, Wheel};
use crate::wheels::{self, WheelStanding};
use async_trait::async_trait;
use kupon_actors::commit::{Change, Take};
use kupon_actors::erasure::{UserData, clear_all};
use kupon_actors::shard::{Class, Command, Context, Decide, Decision, Mailbox};
use kupon_actors::terms::{Terms, TypeEntry, read_headrooms};
use kupon_actors::{Conflict, Error, Node, archive::ArchiveBatches, document::Document};
use kupon_domain::wallet::{GrantId, Wallet};
use kupon_domain::{Digest, Id, Timestamp, coupon_type::TypeStatus, group::Headroom};
use kupon_store::record::{Record, decode, encode};
use kupon_store::{Key, KeyRange, Store, StoreError, Transaction};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

/// A user's older spins of a wheel go at the first spin of a day.
const RETENTION: Duration = Duration::from_secs(90 * 24 * 3_600);
const SPINS_LOOKED_AT: usize = 1_000;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Spin {
    pub user: Id,
    wheel: Id,
    id: Id,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SpinOutcome {
    pub at: Timestamp,
    pub prize: Option<Id>,
    /// Among the wheel's prizes as they were then. `None` if none was left in the draw.
    pub position: Option<u32>,
}

impl Record for SpinOutcome {}

/// A wheel, with those of its prizes' types that this node knows.
struct Prizes {
    standing: WheelStanding,
    types: Vec<Arc<TypeEntry>>,
    /// `None` if this node's terms are behind.
    headrooms: Option<Vec<Headroom>>,
}

impl Record for Spins {}

pub struct Spinning(Mailbox<Spin>);

impl Spinning {
    pub(crate) fn start(node: &Node) -> Self {
        node.erasures.register(Arc::new(ErasedSpins(node.store.clone())));
        Self(node.shards.register(node.archive.batches.clone()))
    }

    /// Also says whether the spin is new.
    pub async fn spin(&self, user: Id, wheel: Id, id: Id) -> Result<(SpinOutcome, bool), Error> {
        self.0.send(&user, Spin { user: user.clone(), wheel, id }).await
    }
}

struct ErasedSpins(Store);

#[async_trait]
impl UserData for ErasedSpins {
    async fn erase(&self, user: &Id) -> Result<(), Error> {
        let clear = |transaction: &Transaction, key, _: &[u8]| {
            transaction.clear(key);
            Ok(())
        };
        Ok(clear_all(&self.0, keys::spins_of(user), &clear).await?)
    }
}

impl Command for Spin {
    const NAME: &str = "spin";
    type Reply = (SpinOutcome, bool);
    type Handles = ArchiveBatches;

    fn users(&self) -> Vec<Id> {
        vec![self.user.clone()]
    }

    fn class(&self) -> Class {
        Class::Claim
    }

    async fn run(&self, archive: &ArchiveBatches, context: &mut Context) -> Result<Self::Reply, Error> {
        context.decide(&Attempt(self, archive)).await
    }
}

struct Attempt<'a>(&'a Spin, &'a ArchiveBatches);

struct ReadSet {
    earlier: Option<SpinOutcome>,
    /// The user's spins with this one, unless the day allows no more.
    spins: Option<Spins>,
    prizes: Prizes,
    /// The keys of the user's spins that are past their retention.
    old_spins: Vec<Key>,
}

impl Decide for Attempt<'_> {
    /// `None` if there is no such wheel.
    type ReadSet = Option<ReadSet>;
    type Reply = (SpinOutcome, bool);

    fn user(&self) -> &Id {
        &self.0.user
    }

    async fn read(&self, context: &Context, transaction: &Transaction) -> Result<Option<ReadSet>, StoreError> {
        let Spin { user, wheel, id } = self.0;
        let (spin_key, spins_key, now) = (keys::spin(user, wheel, id), keys::spins(user, wheel), context.now());
        let (earlier, before, prizes) = futures::try_join!(
            transaction.load(&spin_key),
            transaction.load::<Spins>(&spins_key),
            read_prizes(context.terms(), transaction, wheel),
        )?;
        let Some(prizes) = prizes else { return Ok(None) };
        let (spins, mut old_spins) = (prizes.standing.wheel.one_more(before, now), Vec::new());
        if before.is_some() && spins.is_some_and(|spins| spins.is_first_today()) {
            for (key, value) in
                transaction.range(&KeyRange::extending(&spins_key).after(&spins_key), SPINS_LOOKED_AT).await?.pairs
            {
                old_spins.extend((decode::<SpinOutcome>(&value)?.at.plus(RETENTION) < now).then_some(key));
            }
        }
        Ok(Some(ReadSet { earlier, spins, prizes, old_spins }))
    }

    async fn decide(
        &self,
        context: &Context,
        wallet: &Arc<Wallet>,
        read: Option<ReadSet>,
        has_tried: bool,
    ) -> Result<Decision<Self::Reply>, Error> {
        let Spin { user, wheel, id } = self.0;
        let ReadSet { earlier, spins, prizes, old_spins } = read.ok_or_else(|| Wheel::not_found(wheel))?;
        if let Some(earlier) = earlier {
            return Ok(Decision::Reply((earlier, has_tried)));
        }
        let Some(spins) = spins else {
            let problem = format!("the wheel allows {} spins a day", prizes.standing.wheel.spins_per_day);
            return Err(Error::Conflict(Conflict::NoSpinsLeft, problem));
        };
        if prizes.headrooms.is_none() {
            return Ok(Decision::CatchUp);
        }
        let (outcome, mut change, wallet) =
            self.0.draw(context, &Holder::read(self.1, user, wallet, &prizes.types).await?, &prizes);
        change.writes.push((keys::spin(user, wheel, id), Some(encode(&outcome))));
        change.writes.push((keys::spins(user, wheel), Some(encode(&spins))));
        change.writes.extend(old_spins.into_iter().map(|key| (key, None)));
        Ok(Decision::Commit(change, wallet, Some((outcome, true))))
    }
}

async fn read_prizes(terms: &Terms, transaction: &Transaction, wheel: &Id) -> Result<Option<Prizes>, StoreError> {
    let Some(standing) = wheels::read(transaction, wheel).await? else { return Ok(None) };
    let (known, named) = (terms.types(), || standing.wheel.prizes.iter().filter_map(|it| it.type_id.as_ref()));
    let types: Vec<_> = named().filter_map(|id| terms.find(&known, id).cloned()).collect();
    let headrooms =
        read_headrooms(transaction, &types).await?.filter(|_| named().all(|id| terms.has_heard_of(&known, id)));
    Ok(Some(Prizes { standing, types, headrooms }))
}

impl Spin {
    fn draw(&self, context: &Context, holder: &Holder, prizes: &Prizes) -> (SpinOutcome, Box<Change>, Arc<Wallet>) {
        let (WheelStanding { id, version, wheel, won }, now) = (&prizes.standing, context.now());
        let has_room = context.terms().types().has_room(holder.wallet, 1, now);
        let givable = |type_id: &Id| {
            let mut types = prizes.types.iter().zip(prizes.headrooms.iter().flatten());
            let (entry, headroom) = types.find(|(entry, _)| entry.terms.id() == type_id)?;
            let is_usable = entry.terms.status(now) == TypeStatus::Active && !headroom.is_none_left();
            (has_room && is_usable && !holder.is_at_per_user(entry)).then_some(entry)
        };
        let are_open = wheel.prizes.iter().zip(won).map(|(prize, won)| {
            prize.stock.is_none_or(|stock| *won < stock)
                && prize.type_id.as_ref().is_none_or(|it| givable(it).is_some())
        });
        // A cryptographic generator that the system seeds: nothing that a shopper sends or sees bears on it.
        let position = wheel.draw(&are_open.collect::<Vec<_>>(), rand::random());
        let take = position.map(|at| Take {
            seat: id.clone(),
            counter: wheels::counters(id, wheel).swap_remove(at),
            limit: wheel.prizes[at].stock,
            rests_on: Some((keys::wheel(id), *version)),
        });
        let (prize, grant) = (
            position.and_then(|at| wheel.prizes[at].type_id.clone()),
            GrantId(Digest::of(&("spin", id, &self.id)).sha256()),
        );
        let gift = prize.as_ref().and_then(givable).map(|entry| Gift { entry, grant, wheel: Some(id) });
        let (change, wallet) = holder.claim(context, gift, take);
        (SpinOutcome { at: now, prize, position: position.map(|at| at as u32) }, change, wallet)
    }
}
