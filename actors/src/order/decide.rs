//! Turns a command and its facts into what must be written. No I/O.

use super::facts::Facts;
use super::not_found;
use crate::catalog::Sale;
use crate::event::Event;
use crate::group::Change;
use crate::layout::{self, Stored};
use crate::{Error, LedgerEntry, OrderCommand, OrderOutcome};
use kupon_cluster::Tenure;
use kupon_domain::order::{self, Effects, Order, OrderRequest, Refund};
use kupon_domain::pricing::Holding;
use kupon_domain::{Id, Timestamp, wallet::Wallet};
use kupon_store::{log::Items, record::encode};
use std::sync::Arc;

pub(super) enum Decision {
    Repeat(OrderOutcome),
    Write(Box<Step>),
}

pub(super) struct Step {
    pub change: Change,
    pub wallet: Arc<Wallet>,
    pub outcome: OrderOutcome,
    /// False when a hold that ran out has to be expired before the command is decided.
    pub is_answer: bool,
}

/// The order and the wallet after a step.
struct After {
    order: Order,
    wallet: Wallet,
    effects: Effects,
    refund: Option<(Id, Refund)>,
}

impl Facts<'_> {
    pub fn decide(&self, command: &OrderCommand, tenure: Tenure, now: Timestamp) -> Result<Decision, Error> {
        let write = |after, is_answer| Ok(Decision::Write(Box::new(self.step(after, is_answer, tenure, now))));
        let Some(stored) = &self.order else {
            return write(self.create(command, now)?, true);
        };
        let (mut order, mut wallet, mut refund) = (Order::clone(stored), Wallet::clone(&self.wallet), None);
        if let Some(effects) = order.expire(&mut wallet, now) {
            return write(After { order, wallet, effects, refund }, matches!(command, OrderCommand::Expire));
        }
        let effects = match (command, &self.refund) {
            (OrderCommand::Place(request), _) => request.check_repeats(&order).map(|()| None)?,
            (OrderCommand::Confirm, _) => order.confirm(&mut wallet)?,
            (OrderCommand::Cancel, _) => order.cancel(&mut wallet),
            (OrderCommand::Expire, _) => None,
            (OrderCommand::Refund(_, request), Some(earlier)) => request.check_repeats(earlier).map(|()| None)?,
            (OrderCommand::Refund(id, request), None) => {
                let (made, effects) = order.refund(request, &mut wallet)?;
                refund = Some((id.clone(), made));
                Some(effects)
            }
        };
        match effects {
            Some(effects) => write(After { order, wallet, effects, refund }, true),
            None => {
                Ok(Decision::Repeat(OrderOutcome { order: stored.clone(), refund: self.refund.clone(), is_new: false }))
            }
        }
    }

    fn create(&self, command: &OrderCommand, now: Timestamp) -> Result<After, Error> {
        let (order, wallet, effects) = match command {
            OrderCommand::Place(request) => self.place(request, now)?,
            OrderCommand::Cancel => (Order::cancelled_unseen(now), Wallet::clone(&self.wallet), Effects::default()),
            _ => return Err(not_found(self.user, self.id)),
        };
        Ok(After { order, wallet, effects, refund: None })
    }

    fn place(&self, request: &OrderRequest, now: Timestamp) -> Result<(Order, Wallet, Effects), Error> {
        let holding = |id: &Id| {
            let (entry, headroom) = self.types.iter().find(|(entry, _)| entry.terms.id() == id)?;
            Some(Holding { terms: &entry.terms, coupons: self.wallet.of_type(entry.number), headroom: *headroom })
        };
        Ok(order::place(request, &self.wallet, holding, now)?)
    }

    fn step(
        &self,
        After { order, mut wallet, effects, refund }: After,
        is_answer: bool,
        tenure: Tenure,
        now: Timestamp,
    ) -> Step {
        wallet.raise_version(now);
        let (user, id, order, wallet) = (self.user, self.id, Arc::new(order), Arc::new(wallet));
        let refund = refund.map(|(id, refund)| (id, Arc::new(refund)));
        let (wallet_key, order_key) = (layout::wallet(tenure.shard, user), layout::order(user, id));
        let mut writes = vec![
            (wallet_key.clone(), Some(encode(&Stored(wallet.clone())))),
            (order_key.clone(), Some(encode(&Stored(order.clone())))),
        ];
        let hold_key = |order: &Order| order.deadline().map(|deadline| layout::hold(tenure.shard, deadline, user, id));
        writes.extend(self.order.as_deref().and_then(hold_key).map(|key| (key, None)));
        writes.extend(hold_key(&order).map(|key| (key, Some(Default::default()))));
        let event = match refund.clone() {
            Some((refund, made)) => {
                writes.push((layout::refund(user, id, &refund), Some(encode(&Stored(made)))));
                Event::Refund { user: user.clone(), order: id.clone(), refund }
            }
            None => {
                let was = self.order.as_ref().map(|order| order.status);
                Event::Order { user: user.clone(), order: id.clone(), was, is: order.status }
            }
        };
        let names = (user, id, refund.as_ref().map(|(id, _)| id));
        let entries = effects.ledger.into_iter().filter_map(|entry| LedgerEntry::new(names, &order, entry, now));
        let ledger = entries.map(|entry| (layout::ledger(), encode(&entry)));
        let mut events = Event::of_trade(user, &order, self.order.as_deref());
        events.insert(0, event);
        let priced_on = self.types.iter().filter(|_| self.order.is_none());
        let change = Change {
            tenure,
            wallet_key,
            wallet_version: self.wallet.version,
            type_versions: priced_on.map(|(entry, _)| (entry.number, entry.version)).collect(),
            must_be_absent: self.is_assumed.then_some(order_key),
            draws: effects.draws,
            appends: ledger.collect(),
            writes,
            events: Items::of(&events),
            take: None,
            sales: Items::of(&Sale::of_order(&order, self.order.as_deref())),
        };
        let outcome = OrderOutcome { order, refund: refund.map(|(_, made)| made), is_new: true };
        Step { change, wallet, outcome, is_answer }
    }
}
