//! A delivery, merged from its events. Any order or repetition of the same events gives the same record.

mod source;
mod times;

pub use source::Source;

use kupon_domain::limits::{DELIVERY_STEPS_MAX, DELIVERY_TEXT_CHARS_MAX};
use kupon_domain::{Id, Invalid, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// In the order of a delivery's progress.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = DeliveryState)]
pub enum State {
    Created,
    Approved,
    Shipped,
    OutForDelivery,
    Delivered,
    Returned,
    Cancelled,
}

impl State {
    pub const ALL: [Self; 7] = [
        Self::Created,
        Self::Approved,
        Self::Shipped,
        Self::OutForDelivery,
        Self::Delivered,
        Self::Returned,
        Self::Cancelled,
    ];
}

/// The delivery contract.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a delivery event object")]
pub struct DeliveryEvent {
    pub delivery_no: Id,
    pub state: State,
    pub at: Timestamp,
    pub order_id: Option<Id>,
    pub user_id: Option<Id>,
    pub seller_id: Option<Id>,
    pub city: Option<String>,
    pub region: Option<Id>,
    pub recipient: Option<String>,
    pub carrier: Option<String>,
    pub promised_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[schema(as = DeliveryStep)]
pub struct Step {
    pub at: Timestamp,
    pub state: State,
}

/// A value with the step that gave it. The later step wins, and between equal steps the greater value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Latest<T>(Option<(Step, T)>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub no: Id,
    /// By time. Never empty.
    history: Vec<Step>,
    pub order_id: Latest<Id>,
    pub user_id: Latest<Id>,
    pub seller_id: Latest<Id>,
    pub city: Latest<String>,
    pub region: Latest<Id>,
    pub recipient: Latest<String>,
    pub carrier: Latest<String>,
    pub promised_at: Latest<Timestamp>,
    /// Its user has been erased, so no later event brings back who or where that is.
    is_erased: bool,
}

impl DeliveryEvent {
    /// A blank text is an absent one, as in a CSV file.
    pub fn check(mut self) -> Result<Self, Invalid> {
        for (name, text) in
            [("city", &mut self.city), ("recipient", &mut self.recipient), ("carrier", &mut self.carrier)]
        {
            *text = text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(Into::into);
            if text.as_ref().is_some_and(|text| text.chars().count() > DELIVERY_TEXT_CHARS_MAX) {
                return Err(Invalid::value(name, format!("the limit is {DELIVERY_TEXT_CHARS_MAX} characters")));
            }
        }
        Ok(self)
    }

    /// About what it takes to store.
    pub fn bytes(&self) -> usize {
        let ids =
            [&self.order_id, &self.user_id, &self.seller_id, &self.region].into_iter().flatten().map(|id| id.len());
        let texts = [&self.city, &self.recipient, &self.carrier].into_iter().flatten().map(String::len);
        self.delivery_no.len() + ids.chain(texts).map(|bytes| bytes + 8).sum::<usize>()
    }
}

impl<T: Ord + Clone> Latest<T> {
    pub fn get(&self) -> Option<&T> {
        self.0.as_ref().map(|(_, value)| value)
    }

    fn offer(&mut self, step: Step, value: &Option<T>) {
        let wins = |value: &&T| self.0.as_ref().is_none_or(|(held_since, held)| (step, *value) > (*held_since, held));
        if let Some(value) = value.as_ref().filter(wins) {
            self.0 = Some((step, value.clone()));
        }
    }
}

impl Delivery {
    pub fn merged(earlier: Option<Self>, event: &DeliveryEvent) -> Self {
        let mut delivery = earlier.unwrap_or_else(|| Self {
            no: event.delivery_no.clone(),
            history: Vec::new(),
            order_id: Latest(None),
            user_id: Latest(None),
            seller_id: Latest(None),
            city: Latest(None),
            region: Latest(None),
            recipient: Latest(None),
            carrier: Latest(None),
            promised_at: Latest(None),
            is_erased: false,
        });
        let step = Step { at: event.at, state: event.state };
        delivery.add_step(step);
        delivery.order_id.offer(step, &event.order_id);
        delivery.user_id.offer(step, &event.user_id);
        delivery.seller_id.offer(step, &event.seller_id);
        delivery.city.offer(step, &event.city);
        delivery.region.offer(step, &event.region);
        delivery.recipient.offer(step, &event.recipient);
        delivery.carrier.offer(step, &event.carrier);
        delivery.promised_at.offer(step, &event.promised_at);
        if delivery.is_erased {
            delivery.erase();
        }
        delivery
    }

    pub fn erase(&mut self) {
        (self.user_id, self.recipient, self.city, self.is_erased) = (Latest(None), Latest(None), Latest(None), true);
    }

    /// Keeps the latest steps and the first of each state. One that is neither can never become so.
    fn add_step(&mut self, step: Step) {
        if let Err(at) = self.history.binary_search(&step) {
            self.history.insert(at, step);
        }
        let (older, mut seen) = (self.history.len().saturating_sub(DELIVERY_STEPS_MAX), [false; State::ALL.len()]);
        self.history.extract_if(..older, |step| std::mem::replace(&mut seen[step.state as usize], true)).for_each(drop);
    }

    pub fn history(&self) -> &[Step] {
        &self.history
    }

    pub fn state(&self) -> State {
        self.history.iter().map(|step| step.state).max().unwrap_or(State::Created)
    }

    pub fn first_event_at(&self) -> Timestamp {
        self.history[0].at
    }

    pub fn delivered_at(&self) -> Option<Timestamp> {
        self.history.iter().find(|step| step.state == State::Delivered).map(|step| step.at)
    }

    pub fn is_late(&self) -> bool {
        self.delivered_at().zip(self.promised_at.get()).is_some_and(|(delivered, promised)| delivered > *promised)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

    fn merge(events: &[DeliveryEvent]) -> Delivery {
        events.iter().fold(None, |delivery, event| Some(Delivery::merged(delivery, event))).unwrap()
    }

    #[test]
    fn any_order_or_repetition_gives_the_same_record() {
        let mut random = StdRng::seed_from_u64(8);
        for count in (1..40).chain([3 * DELIVERY_STEPS_MAX]) {
            let mut event = || {
                let event = serde_json::json!({
                    "delivery_no": 1,
                    "state": State::ALL[random.random_range(0..7)],
                    "at": Timestamp::from_millis(random.random_range(0..=count as i64 / 4)),
                    "user_id": random.random_bool(0.3).then(|| random.random_range(0..5)),
                    "promised_at": random.random_bool(0.3).then(|| Timestamp::from_millis(random.random_range(0..5))),
                });
                serde_json::from_value(event).unwrap()
            };
            let events: Vec<DeliveryEvent> = (0..count).map(|_| event()).collect();
            let (delivery, mut again) = (merge(&events), [&events[..], &events[count / 2..]].concat());
            again.shuffle(&mut random);
            assert_eq!(merge(&again), delivery);
            assert_eq!(Some(delivery.state()), events.iter().map(|it| it.state).max());
            let named = events.iter().filter(|it| it.user_id.is_some()).max_by_key(|it| (it.at, it.state, &it.user_id));
            assert_eq!(delivery.user_id.get(), named.and_then(|it| it.user_id.as_ref()));
            let delivered = events.iter().filter(|it| it.state == State::Delivered).map(|it| it.at).min();
            assert_eq!(delivery.delivered_at(), delivered);
            assert!(delivery.history.len() <= DELIVERY_STEPS_MAX + State::ALL.len());
        }
    }
}
