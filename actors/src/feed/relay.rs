//! Hands the product's own events to the recipes and webhooks that listen, and keeps recipes' results.

use super::{Feed, FeedPage};
use crate::delivery::DELIVERY_CHANGES;
use crate::event::{EVENTS, Event as Item};
use crate::rules::{RESULTS, Rules};
use crate::trigger::{Counts, Offer, file_holders};
use crate::webhook::{self, Endpoint};
use crate::{Error, Node, batches, layout};
use kupon_domain::coupon_type::TypeNumber;
use kupon_domain::order::OrderStatus;
use kupon_domain::trigger::results::Measure;
use kupon_domain::trigger::{Event, Recipe, own};
use kupon_domain::{Id, Timestamp};
use kupon_store::{StoreError, Transaction, log::Cursor};
use std::time::Duration;

const READER: &str = "rules";
const POLL_INTERVAL: Duration = Duration::from_millis(40);
const IDLE_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) async fn relay_forever(node: Node, feed: Feed) {
    loop {
        let pause = if node.reads_feeds() { node.relay(feed).await } else { Ok(Some(IDLE_INTERVAL)) };
        let pause = pause.inspect_err(|error| tracing::warn!(%error, ?feed, "the product's own events wait"));
        if let Some(pause) = pause.unwrap_or(Some(IDLE_INTERVAL)) {
            tokio::time::sleep(pause).await;
        }
    }
}

/// A recipe that answered its own coupons would go round in a circle.
fn is_from_recipe(event: &Event) -> bool {
    event.data.get("via").is_some_and(|via| via == "recipe")
}

fn is_carried(feed: Feed) -> impl Fn(&str) -> bool {
    move |kind| feed.has(kind) && (kind == RESULTS || own::named("", kind).is_ok())
}

impl Node {
    /// Whether recipes and webhooks have had all that was logged up to `last`.
    pub(crate) async fn has_relayed(
        &self,
        transaction: &Transaction,
        feed: Feed,
        last: Cursor,
    ) -> Result<bool, StoreError> {
        let Some(since) = self.rules_in(transaction).await?.listened_since(is_carried(feed)) else {
            return Ok(true);
        };
        let cursor = since.max(transaction.load(&layout::feed_cursor(READER, feed as u16)).await?.unwrap_or_default());
        match feed {
            Feed::Coupons => EVENTS.is_read_through(transaction, cursor, last).await,
            Feed::Deliveries => DELIVERY_CHANGES.is_read_through(transaction, cursor, last).await,
        }
    }

    /// One page. Returns how long to wait before the next.
    async fn relay(&self, feed: Feed) -> Result<Option<Duration>, Error> {
        let Some(since) = self.current_rules().await?.listened_since(is_carried(feed)) else {
            return Ok(Some(IDLE_INTERVAL));
        };
        let mut page = self.read_page(READER, feed, Some(since)).await?;
        if page.end.is_none() {
            return Ok(Some(POLL_INTERVAL));
        }
        // Read after the page, so that they have whatever was saved before its last entry.
        let rules = self.current_rules().await?;
        let wanted =
            Vec::from_iter(own::KINDS.iter().filter(|it| rules.listened_since(|kind| kind == it.name).is_some()));
        self.describe_page(&mut page, &|kind| wanted.contains(&kind)).await?;
        self.hand_on(&page, &rules).await?;
        self.note_buyers_of(&rules, &orders(&page, &rules)).await?;
        let holders = if wanted.contains(&&own::COUPON_EXPIRING) { holders(&page) } else { Vec::new() };
        let counts = uses(&page, &rules);
        let write = |transaction: &Transaction| {
            file_holders(transaction, &holders);
            counts.write(transaction);
        };
        self.pass_feed_with(&page, write).await?;
        Ok((!page.has_more).then_some(POLL_INTERVAL))
    }

    /// After a crash this is done again: recipes know an event by its id, and so can a webhook's receiver.
    async fn hand_on(&self, page: &FeedPage, rules: &Rules) -> Result<(), StoreError> {
        let (mut offers, mut posts) = (Vec::<Offer>::new(), Vec::new());
        for (cursor, event) in &page.events {
            let recipes = Vec::from_iter(rules.listening::<Recipe>(&event.kind, *cursor));
            offers.extend((!recipes.is_empty() && !is_from_recipe(event)).then_some((event, recipes)));
            let endpoints = Vec::from_iter(rules.listening::<Endpoint>(&event.kind, *cursor));
            posts.extend((!endpoints.is_empty()).then_some((event, endpoints)));
        }
        self.accept_events(&offers).await?;
        let write = |transaction: Transaction, posts: &[(&Event, Vec<&Endpoint>)]| {
            posts
                .iter()
                .for_each(|(event, to)| webhook::post(&transaction, to.iter().copied(), event, self.clock.now()));
            async { Ok(Vec::<()>::new()) }
        };
        let batches = batches::cut(&posts, |(event, endpoints)| event.bytes() * endpoints.len(), |_, _| false);
        batches::write(&self.store, batches, write).await?;
        self.bells.outboxes.notify_waiters();
        Ok(())
    }
}

fn orders(page: &FeedPage, rules: &Rules) -> Vec<(Id, Timestamp)> {
    let has_recipes = rules.all::<Recipe>().next().is_some();
    let confirmed = page.items.iter().filter(|_| has_recipes).filter_map(|(place, item)| match item {
        Item::Order { user, is: OrderStatus::Confirmed, .. } => Some((user.clone(), place.at)),
        _ => None,
    });
    confirmed.collect()
}

fn uses(page: &FeedPage, rules: &Rules) -> Counts {
    let mut counts = Counts::default();
    for (_, item) in &page.items {
        if let Item::Redeemed { variant, is_used } = *item
            && rules.has_variant(variant)
        {
            counts.add(variant, Measure::CouponsUsed, if is_used { 1 } else { -1 });
        }
    }
    counts
}

fn holders(page: &FeedPage) -> Vec<(Id, TypeNumber, Timestamp)> {
    let mut holders = Vec::new();
    for (place, item) in &page.items {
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
