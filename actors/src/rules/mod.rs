//! What is set up at run time: recipes, fatigue, capture rules, webhooks and delivery sources.
//!
//! All share one version. Work reads it in its own transaction, and so never acts on a rule that has
//! been replaced, whichever node did that.

mod edit;

use crate::access::{hash, key_id};
use crate::layout::{self, Json};
use crate::node::PATIENCE;
use crate::webhook::Endpoint;
use crate::{Audited, Error, Listing, Node, PageRequest};
use foldhash::HashSet;
use kupon_domain::Id;
use kupon_domain::delivery::Source;
use kupon_domain::trigger::{Fatigue, Recipe, VariantNumber, capture::CaptureRule};
use kupon_domain::webhook::WebhookSpec;
use kupon_store::record::{Record, decode};
use kupon_store::{StoreError, Transaction, Urgency, log::Cursor};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::{collections::BTreeMap, ops::Bound, sync::Arc};

/// Every recipe listens to this too: orders and coupons' uses, for its results.
pub(crate) const RESULTS: &str = "results";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    pub version: u64,
    pub variants_numbered: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "T: Serialize + DeserializeOwned")]
pub struct Saved<T> {
    pub(crate) id: Id,
    /// For each kind of event that it listens to, where in the logs it began to.
    pub(crate) since: Vec<(String, Cursor)>,
    pub(crate) body: Json<T>,
}

impl Record for Head {}
impl<T: Rule> Record for Saved<T> {}

type Shelf<T> = BTreeMap<Id, Saved<T>>;

#[derive(Default)]
pub struct Rules {
    version: u64,
    recipes: Shelf<Recipe>,
    caps: Shelf<Fatigue>,
    captures: Shelf<CaptureRule>,
    webhooks: Shelf<Endpoint>,
    sources: Shelf<Source>,
    variants: HashSet<VariantNumber>,
    no_caps: Fatigue,
}

pub trait Rule: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// For people, and in its keys.
    const WHAT: &str;
    const AUDITED: Audited;
    const COUNT_MAX: usize;

    fn shelf(rules: &Rules) -> &Shelf<Self>;

    /// As the audit trail shows it.
    fn shown(&self) -> Value {
        json!(self)
    }

    fn listens_to(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The prefixes of what is kept for it, and goes when it no longer names them.
    fn belongings(&self) -> Vec<kupon_store::Key> {
        Vec::new()
    }
}

macro_rules! rule {
    ($rule:ty, $shelf:ident, $what:literal, $audited:ident, $count_max:literal $(, $more:item)*) => {
        impl Rule for $rule {
            const WHAT: &str = $what;
            const AUDITED: Audited = Audited::$audited;
            const COUNT_MAX: usize = $count_max;

            fn shelf(rules: &Rules) -> &Shelf<Self> {
                &rules.$shelf
            }

            $($more)*
        }
    };
}

rule!(Fatigue, caps, "fatigue", Fatigue, 1);
rule!(CaptureRule, captures, "capture rule", CaptureRule, 200);
rule!(Source, sources, "delivery source", DeliverySource, 100);
rule!(
    Recipe,
    recipes,
    "recipe",
    Recipe,
    500,
    fn shown(&self) -> Value {
        json!(self.spec)
    },
    fn listens_to(&self) -> Vec<&str> {
        (!self.is_paused()).then_some(&*self.spec.on).into_iter().chain([RESULTS]).collect()
    },
    fn belongings(&self) -> Vec<kupon_store::Key> {
        self.variants().map(|(_, number)| layout::variant_counts(number)).collect()
    }
);
rule!(
    Endpoint,
    webhooks,
    "webhook",
    Webhook,
    50,
    fn shown(&self) -> Value {
        let secret = self.spec.secret.as_deref().map(|secret| format!("digest {}", key_id(&hash(secret))));
        json!(WebhookSpec { secret, ..self.spec.clone() })
    },
    fn listens_to(&self) -> Vec<&str> {
        self.spec.events.iter().map(String::as_str).collect()
    },
    fn belongings(&self) -> Vec<kupon_store::Key> {
        vec![layout::outbox(self.serial)]
    }
);

pub(crate) fn not_found<T: Rule>(id: &Id) -> Error {
    Error::NotFound(format!("there is no {} {id:?}", T::WHAT))
}

async fn read_shelf<T: Rule>(transaction: &Transaction) -> Result<Shelf<T>, StoreError> {
    let pairs = transaction.scan(layout::rules_of(T::WHAT)).await?;
    pairs.iter().map(|(_, value)| decode::<Saved<T>>(value).map(|saved| (saved.id.clone(), saved))).collect()
}

impl Rules {
    async fn read(transaction: &Transaction, version: u64) -> Result<Self, StoreError> {
        let (recipes, caps, captures, webhooks, sources) = futures::try_join!(
            read_shelf::<Recipe>(transaction),
            read_shelf(transaction),
            read_shelf(transaction),
            read_shelf(transaction),
            read_shelf(transaction),
        )?;
        let variants = recipes.values().flat_map(|it| it.body.0.variants()).map(|(_, number)| number).collect();
        Ok(Self { version, recipes, caps, captures, webhooks, sources, variants, no_caps: Fatigue::default() })
    }

    pub(crate) fn get<T: Rule>(&self, id: &Id) -> Option<&T> {
        T::shelf(self).get(id).map(|saved| &saved.body.0)
    }

    /// By id.
    pub(crate) fn all<T: Rule>(&self) -> impl Iterator<Item = (&Id, &T)> {
        T::shelf(self).iter().map(|(id, saved)| (id, &saved.body.0))
    }

    pub(crate) fn fatigue(&self) -> &Fatigue {
        self.all().next().map_or(&self.no_caps, |(_, caps)| caps)
    }

    pub(crate) fn has_variant(&self, number: VariantNumber) -> bool {
        self.variants.contains(&number)
    }

    /// Those that listened to `kind` before the entry at `cursor` was written.
    pub(crate) fn listening<'a, T: Rule>(&'a self, kind: &'a str, cursor: Cursor) -> impl Iterator<Item = &'a T> {
        let listens = move |saved: &&Saved<T>| saved.since.iter().any(|(own, since)| own == kind && *since < cursor);
        T::shelf(self).values().filter(listens).map(|saved| &saved.body.0)
    }

    /// Where the first of those who listen to such kinds began to.
    pub(crate) fn listened_since(&self, is_kind: impl Fn(&str) -> bool) -> Option<Cursor> {
        let all = self.recipes.values().flat_map(|it| &it.since).chain(self.webhooks.values().flat_map(|it| &it.since));
        all.filter(|(kind, _)| is_kind(kind)).map(|(_, since)| *since).min()
    }
}

impl Node {
    /// At least as new as `transaction` sees them.
    pub(crate) async fn rules_in(&self, transaction: &Transaction) -> Result<Arc<Rules>, StoreError> {
        let transaction = transaction.snapshot();
        let (head, known) = (transaction.load::<Head>(&layout::rules_head()).await?, self.rules.load_full());
        let Some(Head { version, .. }) = head.filter(|head| head.version > known.version) else {
            return Ok(known);
        };
        let read = Arc::new(Rules::read(&transaction, version).await?);
        self.rules.rcu(|known| Arc::clone(if known.version < version { &read } else { known }));
        Ok(read)
    }

    pub(crate) async fn current_rules(&self) -> Result<Arc<Rules>, StoreError> {
        self.store
            .transact(Urgency::within(PATIENCE), |transaction| async move { self.rules_in(&transaction).await })
            .await
    }

    pub async fn rule<T: Rule>(&self, id: &Id) -> Result<T, Error> {
        self.current_rules().await?.get(id).cloned().ok_or_else(|| not_found::<T>(id))
    }

    /// By id.
    pub async fn list_rules<T: Rule>(&self, page: &PageRequest) -> Result<Listing<(Id, T)>, Error> {
        let after = page.cursor.as_deref().and_then(|cursor| str::from_utf8(cursor).ok()?.parse::<Id>().ok());
        let rules = self.current_rules().await?;
        let following = T::shelf(&rules).range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        let items = following.map(|(id, saved)| (id.clone(), saved.body.0.clone()));
        Ok(Listing::of(items, page.limit, |(id, _)| id.as_bytes().to_vec()))
    }
}
