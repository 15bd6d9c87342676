//! All that one step of an order writes: the order, its hold, the ledger and the logs. No I/O.

use super::OrderOutcome;
use crate::event::{Event, Sale};
use crate::layout::{self, Stored};
use crate::ledger::{LEDGER, LedgerEntry};
use crate::{commit::Change, shard::Context};
use kupon_domain::order::{Effects, Order, Refund};
use kupon_domain::{Id, wallet::Wallet};
use kupon_store::{log::Items, record::encode};
use std::sync::Arc;

pub(super) struct Step<'a> {
    pub user: &'a Id,
    pub id: &'a Id,
    pub before: Option<&'a Order>,
    /// As the step leaves it.
    pub order: Order,
    pub refund: Option<(&'a Id, Refund)>,
}

impl Step<'_> {
    /// `after` is what the step makes of `wallet`.
    pub fn change(
        self,
        context: &Context,
        wallet: &Wallet,
        after: Wallet,
        effects: Effects,
    ) -> (Box<Change>, Arc<Wallet>, OrderOutcome) {
        let Self { user, id, before, order, refund } = self;
        let (order, refund, now) = (Arc::new(order), refund.map(|(id, refund)| (id, Arc::new(refund))), context.now());
        let (mut change, wallet) = context.change(user, wallet, after);
        change.writes.push((layout::order(user, id), Some(encode(&Stored(order.clone())))));
        let hold_key =
            |order: &Order| order.deadline().map(|deadline| layout::hold(context.shard(), deadline, user, id));
        change.writes.extend(before.and_then(hold_key).map(|key| (key, None)));
        change.writes.extend(hold_key(&order).map(|key| (key, Some(Default::default()))));
        let event = match refund.clone() {
            Some((refund, made)) => {
                change.writes.push((layout::refund(user, id, refund), Some(encode(&Stored(made)))));
                Event::Refund { user: user.clone(), order: id.clone(), refund: refund.clone() }
            }
            None => Event::Order {
                user: user.clone(),
                order: id.clone(),
                was: before.map(|it| it.status),
                is: order.status,
            },
        };
        let names = (user, id, refund.as_ref().map(|(id, _)| *id));
        let entries = effects.ledger.into_iter().filter_map(|entry| LedgerEntry::new(names, &order, entry, now));
        change.appends.extend(entries.map(|entry| (LEDGER.prefix(), encode(&entry))));
        let mut events = Event::of_trade(user, &order, before);
        events.insert(0, event);
        (change.draws, change.events) = (effects.draws, Items::of(&events));
        change.sales = Items::of(&Sale::of_order(&order, before));
        (change, wallet, OrderOutcome { order, refund: refund.map(|(_, made)| made), is_new: true })
    }
}
