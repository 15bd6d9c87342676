//! Hands the product's own events to the recipes and webhooks that listen, and keeps recipes' results.

use crate::events::{Events, Offer};
use crate::feed::{self, CouponFeed, DeliveryFeed, Feed, Place, take_page};
use crate::recipe::{Event, own};
use crate::recipes::{Counts, Recipes};
use crate::rules::{Endpoint, RESULTS, TriggerRules};
use crate::webhooks::{self, Webhooks};
use crate::{recipe::results::Measure, reminders::file_holders};
use kupon_actors::{Node, event::Event as Item};
use kupon_cluster::follower::{Batch, Follower};
use kupon_cluster::{Failure, queue::Wakeup};
use kupon_domain::{Id, Timestamp, coupon_type::TypeNumber, order::OrderStatus};
use kupon_store::log::{Cursor, Log};
use kupon_store::{StoreError, Transaction, batches};
use std::time::Duration;

/// In the names of its checkpoints.
pub const RELAY: &str = "triggers";

#[derive(Clone)]
struct Relay<F> {
    feed: F,
    events: Events,
    recipes: Recipes,
    /// Of the webhooks' outboxes.
    outboxes: Wakeup,
}

pub(crate) async fn start(
    node: &Node,
    events: &Events,
    recipes: &Recipes,
    webhooks: &Webhooks,
) -> Result<(), StoreError> {
    let (events, recipes, outboxes) = (events.clone(), recipes.clone(), webhooks.wakeup.clone());
    let (tasks, feed) = (node.tasks.bulk(), CouponFeed { store: node.store.clone(), terms: node.terms.clone() });
    let relay = Relay { feed, events: events.clone(), recipes: recipes.clone(), outboxes: outboxes.clone() };
    node.followers.follow_shared(&tasks, &node.cluster, &CouponFeed::reader_name(RELAY), relay).await?;
    let relay = Relay { feed: DeliveryFeed, events, recipes, outboxes };
    node.followers.follow_shared(&tasks, &node.cluster, &DeliveryFeed::reader_name(RELAY), relay).await
}

/// A recipe that answered its own coupons would go round in a circle.
fn is_from_recipe(event: &Event) -> bool {
    event.data.get("via").is_some_and(|via| via == "recipe")
}

impl<F: Feed> Follower for Relay<F> {
    type Event = Vec<F::Item>;

    const LOG: Log<Self::Event> = F::LOG;
    const INTERVAL: Duration = Duration::from_millis(40);
    const ENTRIES_PER_READ: usize = feed::ENTRIES_PER_READ;

    async fn start_after(&mut self) -> Result<Option<Cursor>, Failure> {
        let is_carried = |kind: &str| F::has(kind) && (kind == RESULTS || own::named("", kind).is_ok());
        Ok(self.events.rules.current().await?.listened_since(is_carried))
    }

    async fn apply(&mut self, batch: &mut Batch<Self::Event>) -> Result<(), Failure> {
        // Read after the batch, so that they have whatever was saved before its last entry.
        let (items, rules) = (take_page::<F>(batch), self.events.rules.current().await?);
        let wanted =
            Vec::from_iter(own::KINDS.iter().filter(|it| rules.listened_since(|kind| kind == it.name).is_some()));
        self.hand_on(&self.feed.describe(&items, &|kind| wanted.contains(&kind)).await?, &rules).await?;
        let items = F::of_core(&items);
        self.recipes.note_buyers_of(&rules, &orders(items, &rules)).await?;
        let holders = if wanted.contains(&&own::COUPON_EXPIRING) { holders(items) } else { Vec::new() };
        let counts = uses(items, &rules);
        let write = |transaction: &Transaction| {
            file_holders(transaction, &holders);
            counts.write(transaction);
        };
        Ok(batch.commit(&write).await?)
    }
}

impl<F> Relay<F> {
    /// After a crash this is done again: recipes know an event by its id, and so can a webhook's receiver.
    async fn hand_on(&self, events: &[(Cursor, Event)], rules: &TriggerRules) -> Result<(), StoreError> {
        let (mut offers, mut posts) = (Vec::<Offer>::new(), Vec::new());
        for (cursor, event) in events {
            let recipes = Vec::from_iter(rules.recipes.listening(&event.kind, *cursor));
            offers.extend((!recipes.is_empty() && !is_from_recipe(event)).then_some((event, recipes)));
            let endpoints = Vec::from_iter(rules.webhooks.listening(&event.kind, *cursor));
            posts.extend((!endpoints.is_empty()).then_some((event, endpoints)));
        }
        self.events.accept_events(&offers).await?;
        let write = |transaction: Transaction, posts: &[(&Event, Vec<&Endpoint>)]| {
            posts.iter().for_each(|(event, to)| {
                webhooks::post(&transaction, to.iter().copied(), event, self.events.clock.now())
            });
            async { Ok(Vec::<()>::new()) }
        };
        let batches = batches::cut(&posts, |(event, endpoints)| event.bytes() * endpoints.len(), |_, _| false);
        batches::write(&self.events.store, batches, write).await?;
        if !posts.is_empty() {
            self.outboxes.wake();
        }
        Ok(())
    }
}

fn orders(items: &[(Place, Item)], rules: &TriggerRules) -> Vec<(Id, Timestamp)> {
    let has_recipes = rules.recipes.all().next().is_some();
    let confirmed = items.iter().filter(|_| has_recipes).filter_map(|(place, item)| match item {
        Item::Order { user, is: OrderStatus::Confirmed, .. } => Some((user.clone(), place.at)),
        _ => None,
    });
    confirmed.collect()
}

fn uses(items: &[(Place, Item)], rules: &TriggerRules) -> Counts {
    let mut counts = Counts::default();
    for (_, item) in items {
        if let Item::Redeemed { variant, is_used } = *item
            && rules.has_variant(variant)
        {
            counts.add(variant, Measure::CouponsUsed, if is_used { 1 } else { -1 });
        }
    }
    counts
}

fn holders(items: &[(Place, Item)]) -> Vec<(Id, TypeNumber, Timestamp)> {
    let mut holders = Vec::new();
    for (place, item) in items {
        match item {
            Item::Issued { coupons, .. } => coupons.iter().for_each(|(user, given)| {
                holders.extend(given.iter().map(|(number, _)| (user.clone(), *number, place.at)));
            }),
            Item::Won { user, type_number, .. } => holders.push((user.clone(), *type_number, place.at)),
            _ => {}
        }
    }
    holders
}
