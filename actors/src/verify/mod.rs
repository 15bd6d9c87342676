//! Recounts groups, wallets and the ledger from the orders, while orders go on.
//!
//! The counters are read at one moment. The orders take many transactions, so each step that the scan saw
//! and that came after that moment is taken back, as the log tells it.

mod orders;
mod wallets;

use crate::ledger::{Ledger, LedgerFilter};
use crate::terms::{Group, Terms};
use crate::{Error, bulk::BulkRequests, erasure::ErasedDraw, layout, wallets::Wallets};
use kupon_domain::Id;
use kupon_domain::order::{Drawn, Recount};
use kupon_store::{Store, StoreError, Transaction, Urgency, log::Cursor};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use utoipa::ToSchema;

const MISMATCHES_NAMED_MAX: usize = 10_000;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Mismatch {
    /// `group`, `wallet`, or `ledger` for a type's entries.
    pub kind: String,
    /// Of the group, the user or the type.
    pub id: Id,
    pub detail: String,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    pub orders: u64,
    pub wallets: u64,
    pub groups: u64,
    pub ledger_entries: u64,
    /// Groups, types and wallets that an erasure or an order changed at just the wrong moment.
    pub unchecked: u64,
    pub mismatch_count: u64,
    /// The first 10,000.
    pub mismatches: Vec<Mismatch>,
}

impl Verification {
    fn note(&mut self, kind: &str, id: &Id, detail: String) {
        self.mismatch_count += 1;
        if self.mismatches.len() < MISMATCHES_NAMED_MAX {
            self.mismatches.push(Mismatch { kind: kind.into(), id: id.clone(), detail });
        }
    }

    fn compare_groups(&mut self, groups: Vec<Group>, Recount(draws): &Recount, unsure: &BTreeSet<(Id, Option<Id>)>) {
        let mut recounted = BTreeMap::<&Id, Drawn>::new();
        for (group, drawn) in draws.iter().filter_map(|((_, group), drawn)| Some((group.as_ref()?, drawn))) {
            recounted.entry(group).or_default().add(*drawn);
        }
        let unsure = BTreeSet::from_iter(unsure.iter().filter_map(|(_, group)| group.as_ref()));
        for Group { id, usage, caps, .. } in groups {
            let Drawn { used, held, paid, on_hold } = recounted.remove(&id).unwrap_or_default();
            let says = format!("it has {} used, {} held and {} spent", usage.used, usage.held, usage.spent);
            self.groups += 1;
            if caps.headroom(usage).is_none() {
                self.note("group", &id, format!("{says}, which is past its caps"));
            } else if unsure.contains(&id) {
                self.unchecked += 1;
            } else if [usage.used, usage.held, usage.spent.0].map(i128::from)
                != [used.into(), held.into(), paid + on_hold]
            {
                self.note("group", &id, format!("{says}, but its orders make {used}, {held} and {}", paid + on_hold));
            }
        }
        for (id, _) in recounted.into_iter().filter(|(id, drawn)| *drawn != Drawn::default() && !unsure.contains(id)) {
            self.note("group", id, "orders draw on it, but it does not exist".into());
        }
    }
}

async fn erased_draws(transaction: Transaction) -> Result<Vec<ErasedDraw>, StoreError> {
    transaction.load_all(layout::space("erased-draw")).await
}

#[derive(Clone)]
pub struct Verifier {
    store: Store,
    terms: Terms,
    wallets: Wallets,
    ledger: Ledger,
    bulk: BulkRequests,
}

impl Verifier {
    pub(crate) fn new(store: &Store, terms: &Terms, wallets: &Wallets, ledger: &Ledger, bulk: &BulkRequests) -> Self {
        Self {
            store: store.clone(),
            terms: terms.clone(),
            wallets: wallets.clone(),
            ledger: ledger.clone(),
            bulk: bulk.clone(),
        }
    }

    pub async fn verify(&self) -> Result<Verification, Error> {
        let verifier = self.clone();
        self.bulk.run(async move { verifier.recount().await }).await
    }

    async fn recount(&self) -> Result<Verification, Error> {
        let start = |transaction: Transaction| async move {
            let groups = transaction.load_all::<Group>(layout::groups()).await?;
            Ok((Cursor::at(&transaction), groups, erased_draws(transaction).await?))
        };
        let ((moment, groups, erased), mut report) =
            (self.store.transact(Urgency::bulk(), start).await?, Verification::default());
        let mut recount = self.recount_orders(moment, &mut report).await?;
        let erased = BTreeMap::from_iter(erased.into_iter().map(|it| (it.type_and_group.clone(), it)));
        let since = self.store.transact(Urgency::bulk(), erased_draws).await?.into_iter();
        let unsure =
            since.filter(|it| erased.get(&it.type_and_group) != Some(it)).map(|it| it.type_and_group).collect();
        erased.into_iter().for_each(|(name, it)| recount.0.entry(name).or_default().add(it.drawn));
        report.compare_groups(groups, &recount, &unsure);

        let mut sums = BTreeMap::from_iter(recount.0.keys().map(|name| (name.clone(), 0)));
        let mut ledger = self.ledger.reader(LedgerFilter::default(), None).await?;
        while let Some(entries) = ledger.step().await? {
            for entry in entries.into_iter().filter(|entry| entry.cursor <= moment) {
                let amount = i128::from(entry.amount());
                *sums.entry((entry.funding.type_id, entry.funding.group)).or_default() += amount;
                report.ledger_entries += 1;
            }
        }
        for (name, sum) in sums {
            match recount.0.get(&name).map_or(0, |drawn| drawn.paid) {
                _ if unsure.contains(&name) => report.unchecked += 1,
                paid if paid != sum => {
                    report.note("ledger", &name.0, format!("its entries add up to {sum}, but its orders make {paid}"))
                }
                _ => {}
            }
        }
        self.check_wallets_without_orders(&mut report).await.map(|()| report)
    }
}
