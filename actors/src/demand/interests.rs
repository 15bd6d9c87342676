//! Who has shown an interest in each seller, brand and category, newest first.
//!
//! It is only appended to, one value a subject and transaction, so writers never conflict, and the
//! targeting reads the users of a few subjects and nobody else.

use crate::node::BULK_PATIENCE;
use crate::{Node, layout};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kupon_domain::demand::targeting::{Deed, Goods, Signal, Subject};
use kupon_domain::{Id, Timestamp};
use kupon_store::record::{Record, decode, encode};
use kupon_store::{Priority, StoreError, Transaction, Urgency, background, trash};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Signals are deleted by the quarter in which they arrived.
const QUARTER_MILLIS: i64 = 91 * 24 * 3_600 * 1_000;
const QUARTERS_KEPT: i64 = 8;
/// So many fit in one value, whatever their ids.
const SIGNALS_A_VALUE: usize = 500;
const KINDS_A_VALUE: usize = 12;
const VALUES_A_READ: usize = 2_000;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Interest {
    pub signals: Vec<Signal>,
    /// For a seller: the brands and categories of what was bought, and how often.
    pub sold: Vec<(Subject, u64)>,
}

impl Record for Interest {}

/// What one transaction adds. Every line of every order passes through it, so it refers by position.
#[derive(Default)]
pub(crate) struct Interests {
    signals: Vec<Signal>,
    /// Each with its signals.
    subjects: IndexMap<Subject, SmallVec<[u32; 4]>, RandomState>,
    /// A seller and a kind, for each line bought.
    sold: Vec<(u32, u32)>,
    bytes: usize,
}

impl Interests {
    pub fn note(&mut self, signal: Signal, goods: &Goods) {
        let (is_purchase, signal_bytes) = (signal.deed == Deed::Bought, signal.user.len() + 10);
        // The lines of one visit share a signal.
        if !is_purchase || self.signals.last() != Some(&signal) {
            self.signals.push(signal);
        }
        let (position, mut seller) = (self.signals.len() as u32 - 1, None);
        for subject in goods.seller.iter().cloned().map(Subject::Seller).chain(goods.kinds()) {
            let (is_seller, key_bytes) = (matches!(subject, Subject::Seller(_)), layout::interest_key_bytes(&subject));
            let entry = self.subjects.entry(subject);
            let (number, signals) = (entry.index() as u32, entry.or_default());
            if signals.last() != Some(&position) {
                self.bytes += signal_bytes + if signals.is_empty() { 4 * key_bytes } else { 0 };
                signals.push(position);
            }
            self.sold.extend(seller.filter(|_| is_purchase).map(|seller| (seller, number)));
            seller = seller.or(is_seller.then_some(number));
        }
    }

    pub fn note_purchase(&mut self, user: &Id, at: Timestamp, goods: &Goods) {
        self.note(Signal { user: user.clone(), at, deed: Deed::Bought, is_withdrawn: false }, goods);
    }

    /// About what writing them adds to a transaction.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes one seller's part of `sold`, sorted.
    fn most_sold(&self, lines: &[(u32, u32)]) -> Vec<(Subject, u64)> {
        let mut kinds: Vec<_> = lines.chunk_by(|a, b| a == b).collect();
        kinds.sort_by_key(|same| std::cmp::Reverse(same.len()));
        let named =
            |same: &&[(u32, u32)]| Some((self.subjects.get_index(same[0].1 as usize)?.0.clone(), same.len() as u64));
        kinds.iter().take(KINDS_A_VALUE).filter_map(named).collect()
    }

    pub fn write(&self, transaction: &Transaction, now: Timestamp) {
        let quarter = now.millis() / QUARTER_MILLIS;
        let mut sold = self.sold.clone();
        sold.sort_unstable();
        let mut by_seller = sold.chunk_by(|a, b| a.0 == b.0).peekable();
        for ((subject, positions), number) in self.subjects.iter().zip(0..) {
            background::step();
            let mut sold = self.most_sold(by_seller.next_if(|lines| lines[0].0 == number).unwrap_or_default());
            for positions in positions.chunks(SIGNALS_A_VALUE) {
                let signals: Vec<_> = positions.iter().map(|&at| self.signals[at as usize].clone()).collect();
                let latest = signals.iter().map(|signal| signal.at).max().unwrap_or(now);
                let interest = Interest { signals, sold: std::mem::take(&mut sold) };
                transaction.append(&layout::interest(quarter, subject, latest), encode(&interest));
            }
        }
        if !self.subjects.is_empty() {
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
