//! Saving recipes and fatigue caps, and counting what each variant does.

use crate::layout::{self, Owned};
use crate::node::PATIENCE;
use crate::rules::Rules;
use crate::{Author, Error, Node, batches};
use foldhash::HashMap;
use futures::future::try_join_all;
use kupon_domain::trigger::results::{MEASURES, Measure};
use kupon_domain::trigger::{Fatigue, Profile, Recipe, RecipeSpec, VariantNumber};
use kupon_domain::{Id, Invalid, Timestamp};
use kupon_store::{KeyRange, StoreError, Transaction, Urgency};

/// What a transaction adds to the variants' counters.
#[derive(Default)]
pub(crate) struct Counts(HashMap<(VariantNumber, Measure), i64>);

impl Counts {
    pub fn add(&mut self, variant: VariantNumber, measure: Measure, more: i64) {
        if more != 0 {
            *self.0.entry((variant, measure)).or_default() += more;
        }
    }

    pub fn write(&self, transaction: &Transaction) {
        self.0.iter().for_each(|(&(variant, it), &more)| transaction.add(layout::variant_count(variant, it), more));
    }
}

async fn read_counts(transaction: &Transaction, variant: VariantNumber) -> Result<[u64; MEASURES], StoreError> {
    let mut counts = [0; MEASURES];
    for (key, value) in transaction.scan(KeyRange::extending(&layout::variant_counts(variant))).await? {
        let count = i64::from_le_bytes(value[..].try_into().map_err(layout::unreadable)?);
        counts[layout::parse_variant_count(&key)?] = count.max(0) as u64;
    }
    Ok(counts)
}

impl Node {
    /// Also says whether it is new.
    pub async fn put_recipe(&self, id: &Id, spec: &RecipeSpec, author: &Author) -> Result<(Recipe, bool), Error> {
        self.check_coupon_types(spec).await?;
        self.make_rule(id, author, |before, head| {
            Recipe::new(id.clone(), spec.clone(), before, || {
                head.variants_numbered += 1;
                VariantNumber(head.variants_numbered)
            })
        })
        .await
    }

    pub(super) async fn check_coupon_types(&self, spec: &RecipeSpec) -> Result<(), Error> {
        self.terms.catch_up().await?;
        let types = self.terms.types();
        for (at, variant) in spec.variants.iter().enumerate() {
            if let Some((action, id)) = variant.coupon_types().find(|(_, id)| self.terms.find(&types, id).is_none()) {
                let field = format!("variants[{at}].actions[{action}].grant.type");
                return Err(Invalid::value(field, format!("there is no coupon type {id:?}")).into());
            }
        }
        Ok(())
    }

    pub async fn put_fatigue(&self, fatigue: &Fatigue, author: &Author) -> Result<(Fatigue, bool), Error> {
        self.put_rule(&"all".parse().expect("this is an id"), fatigue, author).await
    }

    pub async fn fatigue(&self) -> Result<Fatigue, Error> {
        Ok(self.current_rules().await?.fatigue().clone())
    }

    /// By variant, and within one by `Measure`.
    pub async fn recipe_counts(&self, recipe: &Recipe) -> Result<Vec<[u64; MEASURES]>, Error> {
        let numbers = &Vec::from_iter(recipe.variants().map(|(_, number)| number));
        let read = |transaction: Transaction| async move {
            try_join_all(numbers.iter().map(|number| read_counts(&transaction, *number))).await
        };
        Ok(self.store.transact(Urgency::within(PATIENCE), read).await?)
    }

    /// Counts each user's first order since joining a variant. Doing it twice changes nothing.
    pub(crate) async fn note_buyers_of(&self, rules: &Rules, orders: &[(Id, Timestamp)]) -> Result<(), StoreError> {
        let write = |transaction: Transaction, orders: &[(Id, Timestamp)]| {
            let latest = orders.iter().map(|(user, at)| (layout::profile(self.cluster.shard_of(user), user), *at));
            let (keys, times): (Vec<_>, Vec<_>) = HashMap::from_iter(latest).into_iter().unzip();
            async move {
                let (profiles, mut counts) = (transaction.load_many::<Owned<Profile>>(&keys).await?, Counts::default());
                for ((key, at), profile) in keys.into_iter().zip(times).zip(profiles) {
                    let Some(mut profile) = profile else { continue };
                    let variants = profile.0.note_order(at);
                    variants.iter().for_each(|&it| counts.add(it, Measure::Buyers, rules.has_variant(it).into()));
                    if !variants.is_empty() {
                        transaction.save(key, &profile);
                    }
                }
                counts.write(&transaction);
                Ok(Vec::<()>::new())
            }
        };
        batches::write(&self.store, batches::cut(orders, |_| 1_000, |_, _| false), write).await.map(drop)
    }
}
