//! Spinning a wheel.

use super::wheel::{self, WheelStanding};
use super::{Gift, Holder};
use crate::call::{Call, Reply};
use crate::grant::digest;
use crate::group::{Change, Take};
use crate::layout::Owned;
use crate::node::PATIENCE;
use crate::order::read_headrooms;
use crate::shard::{Task, Turn};
use crate::{Conflict, Error, Node, TypeEntry, layout};
use kupon_domain::coupon_type::TypeStatus;
use kupon_domain::wallet::{GrantId, Wallet};
use kupon_domain::{Id, Timestamp, group::Headroom, wheel::Spins};
use kupon_store::record::{Record, decode, encode};
use kupon_store::{Key, KeyRange, StoreError, Transaction};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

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

impl Node {
    /// Also says whether the spin is new.
    pub async fn spin(&self, user: Id, wheel: Id, id: Id) -> Result<(SpinOutcome, bool), Error> {
        let shard = self.cluster.shard_of(&user);
        match self.route(shard, Call::Shard(shard, Task::Spin(Spin { user, wheel, id })), PATIENCE).await? {
            Reply::Spun(outcome, is_new) => Ok((outcome, is_new)),
            other => Err(other.unexpected()),
        }
    }

    async fn read_prizes(&self, transaction: &Transaction, wheel: &Id) -> Result<Option<Prizes>, StoreError> {
        let Some(standing) = wheel::read(transaction, wheel).await? else {
            return Ok(None);
        };
        let (known, named) = (self.terms.types(), || standing.wheel.prizes.iter().filter_map(|it| it.type_id.as_ref()));
        let types: Vec<_> = named().filter_map(|id| self.terms.find(&known, id).cloned()).collect();
        let headrooms = read_headrooms(transaction, &types).await?.filter(|_| types.len() == named().count());
        Ok(Some(Prizes { standing, types, headrooms }))
    }
}

impl Turn {
    pub(crate) async fn run_spin(&mut self, spin: &Spin) -> Result<(SpinOutcome, bool), Error> {
        let (Spin { user, wheel, id }, mut has_tried) = (spin, false);
        let (spin_key, spins_key) = (&layout::spin(user, wheel, id), &layout::spins(user, wheel));
        while Instant::now() < self.deadline {
            self.settle().await?;
            let turn = &*self;
            let read = |transaction: Transaction| async move {
                futures::try_join!(
                    turn.read_own_wallet(&transaction, user),
                    transaction.load::<SpinOutcome>(spin_key),
                    transaction.load::<Owned<Spins>>(spins_key),
                    turn.node.read_prizes(&transaction, wheel),
                )
            };
            let (wallet, earlier, spins, prizes) = self.node.store.transact(self.urgency(), read).await?;
            let (wallet, prizes) = (wallet.ok_or_else(Error::moved)?, prizes.ok_or_else(|| wheel::not_found(wheel))?);
            if let Some(earlier) = earlier {
                return Ok((earlier, has_tried));
            }
            let has_spun = spins.is_some();
            let Some(spins) = prizes.standing.wheel.one_more(spins.map(|it| it.0), self.node.clock.now()) else {
                let problem = format!("the wheel allows {} spins a day", prizes.standing.wheel.spins_per_day);
                return Err(Error::Conflict(Conflict::NoSpinsLeft, problem));
            };
            if prizes.headrooms.is_none() {
                self.catch_up().await?;
                continue;
            }
            let archived = self.node.archived_among(user, &wallet, prizes.types.iter()).await?;
            let (outcome, mut change, wallet) = self.draw(spin, &Holder { user, wallet, archived }, &prizes);
            change
                .writes
                .extend([(spin_key.clone(), Some(encode(&outcome))), (spins_key.clone(), Some(encode(&Owned(spins))))]);
            if has_spun && spins.is_first_today() {
                change.writes.extend(self.old_spins(spins_key).await?.into_iter().map(|key| (key, None)));
            }
            has_tried = true;
            if self.commit(user, change, wallet).await? {
                return Ok((outcome, true));
            }
        }
        Err(Error::TimedOut)
    }

    async fn old_spins(&self, spins_key: &Key) -> Result<Vec<Key>, StoreError> {
        let (range, mut old) = (&KeyRange::extending(spins_key).after(spins_key), Vec::new());
        let read = |transaction: Transaction| async move { transaction.range(range, SPINS_LOOKED_AT).await };
        for (key, value) in self.node.store.transact(self.urgency(), read).await?.pairs {
            old.extend((decode::<SpinOutcome>(&value)?.at.plus(RETENTION) < self.node.clock.now()).then_some(key));
        }
        Ok(old)
    }

    fn draw(&self, spin: &Spin, holder: &Holder, prizes: &Prizes) -> (SpinOutcome, Change, Arc<Wallet>) {
        let (WheelStanding { id, version, wheel, won }, now) = (&prizes.standing, self.node.clock.now());
        let has_room = self.node.terms.types().has_room(&holder.wallet, 1, now);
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
            counter: wheel::counters(id, wheel).swap_remove(at),
            limit: wheel.prizes[at].stock,
            rests_on: Some((layout::wheel(id), *version)),
        });
        let (prize, grant) =
            (position.and_then(|at| wheel.prizes[at].type_id.clone()), GrantId(digest(&("spin", id, &spin.id))));
        let gift = prize.as_ref().and_then(givable).map(|entry| Gift { entry, grant, wheel: Some(id) });
        let (change, wallet) = self.giving(holder, gift, take);
        (SpinOutcome { at: now, prize, position: position.map(|at| at as u32) }, change, wallet)
    }
}
