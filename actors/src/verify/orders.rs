//! The scan of all orders.

use super::{Verification, Verifier, wallets::Account};
use crate::Error;
use crate::event::{EVENTS, Event};
use crate::layout::{self, Stored};
use kupon_domain::order::{Order, Recount, Refund};
use kupon_domain::wallet::Wallet;
use kupon_store::log::{Cursor, Reading};
use kupon_store::{BULK_TIMEOUT, Key, Pairs, StoreError, Transaction, Urgency, background, batches};

const ORDERS_PER_READ: usize = 500;
const ENTRIES_PER_READ: usize = 200;

impl Verifier {
    /// What the orders drew at `moment`. On the way it holds each user's orders against the wallet.
    pub(super) async fn recount_orders(&self, moment: Cursor, report: &mut Verification) -> Result<Recount, Error> {
        let (mut recount, mut account, mut pages) = (Recount::default(), None::<Account>, Vec::new());
        let mut scan = self.store.scan(layout::orders(), ORDERS_PER_READ, Urgency::bulk);
        let read = |transaction: Transaction, pairs: Pairs| async move {
            let mut orders = Vec::new();
            for (key, head) in &pairs {
                background::step();
                if let Some((user, _)) = layout::parse_order(key) {
                    orders.push((user, transaction.complete::<Stored<Order>>(key, head).await?.0));
                }
            }
            let keys = Vec::from_iter(orders.chunk_by(|a, b| a.0 == b.0).map(|same| self.wallets.key(&same[0].0)));
            Ok((transaction.load_many::<Stored<Wallet>>(&keys).await?, orders, Cursor::at(&transaction)))
        };
        while let Some((wallets, orders, seen)) = scan.next_with(read).await? {
            pages.push((scan.rest().map_or_else(|| layout::orders().end, |rest| rest.begin.clone()), seen));
            for (same, wallet) in orders.chunk_by(|a, b| a.0 == b.0).zip(wallets) {
                if let Some(done) = account.take_if(|account| account.user != same[0].0) {
                    self.check_account(done, report).await?;
                }
                let Stored(wallet) = wallet.unwrap_or_default();
                let account = account.get_or_insert_with(|| Account::new(same[0].0.clone(), wallet.clone()));
                account.has_changed |= account.wallet.version != wallet.version;
                account.claims.extend(same.iter().flat_map(|(_, order)| order.claims()));
                same.iter().for_each(|(_, order)| recount.add(order));
            }
            report.orders += orders.len() as u64;
        }
        if let Some(done) = account {
            self.check_account(done, report).await?;
        }
        self.undo_later_steps(&mut recount, moment, &pages).await.map(|()| recount)
    }

    /// `pages` has the end of each range that was read, and how much of the log that read saw.
    async fn undo_later_steps(
        &self,
        recount: &mut Recount,
        mut after: Cursor,
        pages: &[(Key, Cursor)],
    ) -> Result<(), Error> {
        let last = pages.iter().map(|(_, seen)| *seen).max().unwrap_or(after);
        let was_seen = |key: &Key, step: Cursor| step <= pages[pages.partition_point(|(end, _)| end <= key)].1;
        while after < last {
            let read = |transaction| async move { EVENTS.read(&transaction, after, ENTRIES_PER_READ).await };
            let Reading::Entries { entries, cursor, more } = self.store.transact(Urgency::bulk(), read).await? else {
                return Err(StoreError::Unavailable(
                    "the event log overflowed during the check; raise its caps".into(),
                )
                .into());
            };
            let (mut order_keys, mut steps, mut refund_keys) = (Vec::new(), Vec::new(), Vec::new());
            for (event, at) in entries.iter().flat_map(|entry| entry.event.iter().map(|event| (event, entry.cursor))) {
                match event {
                    Event::Order { user, order, was, is } if was_seen(&layout::order(user, order), at) => {
                        order_keys.push(layout::order(user, order));
                        steps.push((*was, *is));
                    }
                    Event::Refund { user, order, refund } if was_seen(&layout::order(user, order), at) => {
                        refund_keys.push(layout::refund(user, order, refund));
                    }
                    _ => {}
                }
            }
            let (orders, refunds) = futures::try_join!(
                batches::read::<Stored<Order>>(&self.store, &order_keys, BULK_TIMEOUT),
                batches::read::<Stored<Refund>>(&self.store, &refund_keys, BULK_TIMEOUT),
            )?;
            for (order, (was, is)) in orders.into_iter().zip(steps) {
                order.inspect(|Stored(order)| recount.undo_step(order, was, is));
            }
            refunds.iter().flatten().for_each(|Stored(refund)| recount.undo_refund(refund));
            after = if more { cursor } else { last };
        }
        Ok(())
    }
}
