//! Chooses whom a demand's coupons go to.

use crate::targeting::{Affinities, related_subjects};
use foldhash::{HashMap, HashSet};
use kupon_actors::{Clock, Error, erasure::Erasures, terms::TypeEntry};
use kupon_catalog::interests::{Signal, Subject, read_interest};
use kupon_catalog::{Offered, ProductFilter, ProductLists, ProductSort};
use kupon_cluster::Tasks;
use kupon_domain::{Id, coupon_type::Attribute};
use kupon_store::{PageRequest, Store};
use std::{ops::RangeInclusive, sync::Arc};

/// What is read of the seller's signals, and again of all related subjects' together.
const SIGNALS_PER_USER: usize = 40;
const SIGNALS_READ: RangeInclusive<usize> = 400_000..=3_000_000;

pub(super) struct Targeting {
    pub store: Store,
    pub clock: Clock,
    pub tasks: Tasks,
    pub erasures: Erasures,
    pub lists: ProductLists,
}

impl Targeting {
    /// At most `size` users, all of whom have shown some interest.
    pub(super) async fn choose_audience(&self, entry: &Arc<TypeEntry>, size: usize) -> Result<Vec<Id>, Error> {
        // Before and after, since an erasure may end or begin while the signals are read.
        let erased = self.erasures.users_under_way().await?;
        let allowance = (size * SIGNALS_PER_USER).clamp(*SIGNALS_READ.start(), *SIGNALS_READ.end());
        let (mut affinities, mut sold) = (Affinities::default(), HashMap::<Subject, u64>::default());
        if let Some(seller) = entry.terms.seller() {
            let own = read_interest(&self.store, &Subject::Seller(seller.clone()), allowance, self.clock.now()).await?;
            own.sold.into_iter().for_each(|(subject, count)| *sold.entry(subject).or_default() += count);
            affinities = self.weigh(affinities, own.signals, 1.0).await?;
        }
        let related = self.related_to(entry, sold).await?;
        for (subject, weight) in &related {
            let signals =
                read_interest(&self.store, subject, allowance / related.len(), self.clock.now()).await?.signals;
            affinities = self.weigh(affinities, signals, *weight).await?;
        }
        let mut users = self.tasks.bulk().block(move || affinities.keenest(size)).await.ok_or(Error::Interrupted)?;
        let erased: HashSet<Id> = erased.into_iter().chain(self.erasures.users_under_way().await?).collect();
        users.retain(|user| !erased.contains(user));
        Ok(users)
    }

    /// Sorts millions, so it leaves the threads that keep the indexes current.
    async fn weigh(&self, mut affinities: Affinities, signals: Vec<Signal>, weight: f64) -> Result<Affinities, Error> {
        let add = move || {
            affinities.add(signals, weight);
            affinities
        };
        self.tasks.bulk().block(add).await.ok_or(Error::Interrupted)
    }

    /// The brands and categories that the terms name; else those that the seller has sold; else those that it lists.
    async fn related_to(
        &self,
        entry: &Arc<TypeEntry>,
        sold: HashMap<Subject, u64>,
    ) -> Result<Vec<(Subject, f64)>, Error> {
        let named = entry.terms.required_ids().flat_map(|(attribute, ids)| {
            ids.iter().cloned().filter_map(move |id| match attribute {
                Attribute::Brand => Some(Subject::Brand(id)),
                Attribute::Category => Some(Subject::Category(id)),
                _ => None,
            })
        });
        let named: Vec<_> = named.map(|subject| (subject.clone(), 1 + sold.get(&subject).unwrap_or(&0))).collect();
        if !named.is_empty() {
            return Ok(related_subjects(named, true));
        }
        if !sold.is_empty() {
            return Ok(related_subjects(sold, false));
        }
        let page = PageRequest { limit: 1, cursor: None };
        let facets = self
            .lists
            .of_type(Offered::Stored(entry.clone()), ProductFilter::default(), ProductSort::Newest, &page)
            .await?
            .facets;
        let brands = facets.brands.into_iter().map(|(id, count)| (Subject::Brand(id), count));
        Ok(related_subjects(
            brands.chain(facets.categories.into_iter().map(|(id, count)| (Subject::Category(id), count))),
            false,
        ))
    }
}
