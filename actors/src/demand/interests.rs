//! Who has shown an interest in each seller, brand and category, newest first.
//!
//! It is only appended to, one value a subject and transaction, so writers never conflict, and the
//! targeting reads the users of a few subjects and nobody else.

use crate::node::BULK_PATIENCE;
use crate::{Node, layout};
use foldhash::HashMap;
use kupon_domain::demand::targeting::{Deed, Goods, Signal, Subject};
use kupon_domain::{Id, Timestamp};
use kupon_store::record::{Record, decode, encode};
use kupon_store::{Priority, StoreError, Transaction, Urgency, background, trash};
use serde::{Deserialize, Serialize};

/// Signals are deleted by the quarter in which they arrived.
const QUARTER_MILLIS: i64 = 91 * 24 * 3_600 * 1_000;
const QUARTERS_KEPT: i64 = 8;
/// So many fit in one value, whatever their ids.
const SIGNALS_A_VALUE: usize = 500;
const KINDS_A_VALUE: usize = 32;
const VALUES_A_READ: usize = 2_000;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Interest {
    pub signals: Vec<Signal>,
    /// For a seller: the brands and categories of what was bought, and how often.
    pub sold: Vec<(Subject, u64)>,
}

impl Record for Interest {}

/// What one transaction adds.
#[derive(Default)]
pub(crate) struct Interests {
    signals: HashMap<Subject, Vec<Signal>>,
    sold: HashMap<Id, HashMap<Subject, u64>>,
    bytes: usize,
}

impl Interests {
    pub fn note(&mut self, signal: Signal, goods: &Goods) {
        for subject in goods.seller.iter().cloned().map(Subject::Seller).chain(goods.kinds()) {
            let key_bytes = layout::interest_key_bytes(&subject);
            let signals = self.signals.entry(subject).or_default();
            self.bytes += if signals.is_empty() { 4 * key_bytes } else { 0 };
            if signal.deed != Deed::Bought || signals.last() != Some(&signal) {
                self.bytes += signal.user.len() + 10;
                signals.push(signal.clone());
            }
        }
        if let Some(seller) = goods.seller.as_ref().filter(|_| signal.deed == Deed::Bought) {
            let sold = self.sold.entry(seller.clone()).or_default();
            goods.kinds().for_each(|kind| *sold.entry(kind).or_default() += 1);
        }
    }

    pub fn note_purchase(&mut self, user: &Id, at: Timestamp, goods: &Goods) {
        self.note(Signal { user: user.clone(), at, deed: Deed::Bought, is_withdrawn: false }, goods);
    }

    /// About what writing them adds to a transaction.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn write(&self, transaction: &Transaction, now: Timestamp) {
        let quarter = now.millis() / QUARTER_MILLIS;
        for (subject, signals) in &self.signals {
            background::step();
            let sold = if let Subject::Seller(seller) = subject { self.sold.get(seller) } else { None };
            let mut sold: Vec<_> = sold.into_iter().flatten().map(|(kind, count)| (kind.clone(), *count)).collect();
            sold.sort_unstable_by_key(|(_, count)| std::cmp::Reverse(*count));
            sold.truncate(KINDS_A_VALUE);
            for signals in signals.chunks(SIGNALS_A_VALUE) {
                let latest = signals.iter().map(|signal| signal.at).max().unwrap_or(now);
                let interest = Interest { signals: signals.to_vec(), sold: std::mem::take(&mut sold) };
                transaction.append(&layout::interest(quarter, subject, latest), encode(&interest));
            }
        }
        if !self.signals.is_empty() {
            trash::mark(
                transaction,
                (quarter + 1 + QUARTERS_KEPT) * QUARTER_MILLIS,
                &layout::interests_of_quarter(quarter),
            );
        }
    }
}

impl Node {
    /// The newest signals, until there are `count` or no more.
    pub(super) async fn read_interest(&self, subject: &Subject, count: usize) -> Result<Interest, StoreError> {
        let (quarter, mut all) = (self.clock.now().millis() / QUARTER_MILLIS, Interest::default());
        for quarter in (quarter - QUARTERS_KEPT..=quarter).rev() {
            let mut rest = Some(layout::interests(quarter, subject));
            while let Some(range) = rest.as_ref().filter(|_| all.signals.len() < count) {
                let read = |transaction: Transaction| async move { transaction.range(range, VALUES_A_READ).await };
                let page = self.store.transact(Urgency::within(BULK_PATIENCE).at(Priority::Bulk), read).await?;
                for (_, value) in &page.pairs {
                    let Interest { signals, sold } = decode(value)?;
                    all.signals.extend(signals);
                    all.sold.extend(sold);
                }
                rest = page.rest_of(range);
            }
        }
        Ok(all)
    }
}
