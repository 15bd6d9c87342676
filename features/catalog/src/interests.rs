//! Who has shown an interest in each seller, brand and category, newest first.
//!
//! It is only appended to, one value a subject and transaction, so writers never conflict, and the
//! targeting reads the users of a few subjects and nobody else.

use crate::keys;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kupon_actors::erasure::{SharedList, UserData, edit};
use kupon_domain::{Id, Timestamp, order::Goods};
use kupon_store::record::{Record, decode, encode};
use kupon_store::{Store, StoreError, Transaction, Urgency, background, trash};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Signals are deleted by the quarter in which they arrived.
const QUARTER_MILLIS: i64 = 91 * 24 * 3_600 * 1_000;
const QUARTERS_KEPT: i64 = 8;
/// So many fit in one value, whatever their ids.
const SIGNALS_PER_VALUE: usize = 500;
const KINDS_PER_VALUE: usize = 12;
const VALUES_PER_READ: usize = 2_000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Subject {
    Seller(Id),
    Brand(Id),
    Category(Id),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Deed {
    Bought,
    Followed,
    Favoured,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Signal {
    pub user: Id,
    pub at: Timestamp,
    pub deed: Deed,
    /// Cancels one that is otherwise the same.
    pub is_withdrawn: bool,
}

impl Subject {
    pub(crate) fn in_key(&self) -> (u16, &str) {
        match self {
            Self::Seller(id) => (0, id),
            Self::Brand(id) => (1, id),
            Self::Category(id) => (2, id),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Interest {
    pub signals: Vec<Signal>,
    /// For a seller: the brands and categories of what was bought, and how often.
    pub sold: Vec<(Subject, u64)>,
}

impl Record for Interest {}

/// What one transaction adds. Every line of every order passes through it, so it refers by position.
#[derive(Default)]
pub struct Interests {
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
        let kinds = goods
            .brand
            .iter()
            .cloned()
            .map(Subject::Brand)
            .chain(goods.categories.iter().cloned().map(Subject::Category));
        for subject in goods.seller.iter().cloned().map(Subject::Seller).chain(kinds) {
            let (is_seller, key_bytes) = (matches!(subject, Subject::Seller(_)), subject.in_key().1.len() + 40);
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
        kinds.iter().take(KINDS_PER_VALUE).filter_map(named).collect()
    }

    pub fn write(&self, transaction: &Transaction, now: Timestamp) {
        let quarter = now.millis() / QUARTER_MILLIS;
        let mut sold = self.sold.clone();
        sold.sort_unstable();
        let mut by_seller = sold.chunk_by(|a, b| a.0 == b.0).peekable();
        for ((subject, positions), number) in self.subjects.iter().zip(0..) {
            background::step();
            let mut sold = self.most_sold(by_seller.next_if(|lines| lines[0].0 == number).unwrap_or_default());
            for positions in positions.chunks(SIGNALS_PER_VALUE) {
                let signals: Vec<_> = positions.iter().map(|&at| self.signals[at as usize].clone()).collect();
                let latest = signals.iter().map(|signal| signal.at).max().unwrap_or(now);
                let interest = Interest { signals, sold: std::mem::take(&mut sold) };
                transaction.append(&keys::interest(quarter, subject.in_key(), latest), encode(&interest));
            }
        }
        if !self.subjects.is_empty() {
            trash::mark(
                transaction,
                (quarter + 1 + QUARTERS_KEPT) * QUARTER_MILLIS,
                &keys::interests_of_quarter(quarter),
            );
        }
    }
}

/// The newest signals, until there are `count` or no more.
pub async fn read_interest(
    store: &Store,
    subject: &Subject,
    count: usize,
    now: Timestamp,
) -> Result<Interest, StoreError> {
    let (quarter, mut all) = (now.millis() / QUARTER_MILLIS, Interest::default());
    for quarter in (quarter - QUARTERS_KEPT..=quarter).rev() {
        let mut scan = store.scan(keys::interests(quarter, subject.in_key()), VALUES_PER_READ, Urgency::bulk);
        while all.signals.len() < count
            && let Some(pairs) = scan.next_page().await?
        {
            for (_, value) in pairs {
                let Interest { signals, sold } = decode(&value)?;
                all.signals.extend(signals);
                all.sold.extend(sold);
            }
        }
    }
    Ok(all)
}

pub(crate) struct ErasedInterests;

impl UserData for ErasedInterests {
    fn shared_lists(&self) -> Vec<Box<dyn SharedList>> {
        vec![<dyn SharedList>::plain(keys::all_interests(), |transaction, erased, key, value| {
            edit(transaction, key, value, |interest: &mut Interest| {
                interest.signals.retain(|it| !erased.had_at_key(&it.user, key) && !erased.had(&it.user, it.at));
                !interest.signals.is_empty()
            })
        })]
    }
}
