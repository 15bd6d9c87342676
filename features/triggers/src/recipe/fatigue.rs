//! Caps on a user's pushes over sliding windows: in all, from one sender, and jointly over services.

use kupon_domain::{Id, Invalid, Timestamp, limits::PUSHES_REMEMBERED_MAX};
use serde::{Deserialize, Serialize};
use std::{fmt, time::Duration};
use utoipa::ToSchema;

const WINDOW_SECONDS_MAX: u32 = 366 * 24 * 3_600;
/// So many are remembered whatever the caps, for a cap that is set later.
const LATEST_KEPT: usize = 20;

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a fatigue object")]
pub struct Fatigue {
    user: Option<Cap>,
    sender: Option<Cap>,
    services: Option<Vec<ServiceCap>>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with max and per_seconds")]
#[schema(as = FatigueCap)]
pub struct Cap {
    max: u32,
    per_seconds: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with services, max and per_seconds")]
pub struct ServiceCap {
    services: Vec<Id>,
    max: u32,
    per_seconds: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FatigueLevel {
    User,
    Service,
    Sender,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SentPush {
    at: Timestamp,
    sender: Option<Id>,
    service: Id,
}

impl fmt::Display for FatigueLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["user", "service", "sender"][*self as usize])
    }
}

impl Cap {
    fn check(self) -> Result<(), Invalid> {
        if self.max as usize > PUSHES_REMEMBERED_MAX {
            return Err(Invalid::value(
                "max",
                format!("the limit is {PUSHES_REMEMBERED_MAX}; leave the cap out for none"),
            ));
        }
        if !(1..=WINDOW_SECONDS_MAX).contains(&self.per_seconds) {
            return Err(Invalid::value("per_seconds", format!("must be from 1 to {WINDOW_SECONDS_MAX}")));
        }
        Ok(())
    }

    fn covers(self, push: &SentPush, now: Timestamp) -> bool {
        push.at > now.minus(Duration::from_secs(self.per_seconds.into()))
    }
}

impl ServiceCap {
    fn cap(&self) -> Cap {
        Cap { max: self.max, per_seconds: self.per_seconds }
    }
}

impl Fatigue {
    pub fn check(self) -> Result<Self, Invalid> {
        for (name, cap) in [("user", self.user), ("sender", self.sender)] {
            cap.map_or(Ok(()), Cap::check).map_err(|invalid| invalid.within(name))?;
        }
        for (at, joint) in self.services.iter().flatten().enumerate() {
            let empty = joint.services.is_empty().then(|| Invalid::value("services", "is empty"));
            empty.map_or(joint.cap().check(), Err).map_err(|invalid| invalid.within(format_args!("services[{at}]")))?;
        }
        Ok(self)
    }

    /// The caps that `push` counts against. One over services comes with them.
    fn caps_on<'a>(&'a self, push: &'a SentPush) -> impl Iterator<Item = (FatigueLevel, Cap, &'a [Id])> {
        let joint = self.services.iter().flatten().filter(|joint| joint.services.contains(&push.service));
        (self.user.map(|cap| (FatigueLevel::User, cap, &[][..])).into_iter())
            .chain(joint.map(|joint| (FatigueLevel::Service, joint.cap(), &joint.services[..])))
            .chain(self.sender.filter(|_| push.sender.is_some()).map(|cap| (FatigueLevel::Sender, cap, &[][..])))
    }

    /// Adds one more to `sent`, or names the cap that it would pass.
    pub(super) fn admit(
        &self,
        sent: &mut Vec<SentPush>,
        sender: Option<&Id>,
        service: &Id,
        now: Timestamp,
    ) -> Result<(), FatigueLevel> {
        let next = SentPush { at: now, sender: sender.cloned(), service: service.clone() };
        for (level, cap, services) in self.caps_on(&next) {
            let counts = |push: &&SentPush| match level {
                FatigueLevel::User => true,
                FatigueLevel::Service => services.contains(&push.service),
                FatigueLevel::Sender => push.sender == next.sender,
            };
            if sent.iter().filter(|push| cap.covers(push, now)).filter(counts).count() >= cap.max as usize {
                return Err(level);
            }
        }
        sent.push(next);
        let older = sent.len().saturating_sub(LATEST_KEPT);
        sent.extract_if(..older, |push| !self.caps_on(push).any(|(_, cap, _)| cap.covers(push, now))).for_each(drop);
        sent.drain(..sent.len().saturating_sub(PUSHES_REMEMBERED_MAX));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    #[test]
    fn a_push_is_refused_exactly_when_the_whole_history_says_so() {
        let fatigue = br#"{"user": {"max": 45, "per_seconds": 100}, "sender": {"max": 25, "per_seconds": 170},
            "services": [{"services": [0, 1], "max": 8, "per_seconds": 30}, {"services": [1], "max": 30, "per_seconds": 400}]}"#;
        let (fatigue, mut random) = (kupon_domain::json::parse::<Fatigue>(fatigue).unwrap(), StdRng::seed_from_u64(1));
        let (mut remembered, mut all, mut second, mut refused) = (Vec::new(), Vec::new(), 0_i64, [0; 3]);
        let id = |number: u8| number.to_string().parse::<Id>().unwrap();
        for _ in 0..3_000 {
            second += random.random_range(0..3);
            let (sender, service) = (Some(random.random_range(0..3)).filter(|it| *it > 0), random.random_range(0..3));
            let within = |seconds: i64| all.iter().filter(move |(at, _, _)| second - at < seconds);
            let has_room = within(100).count() < 45
                && (sender.is_none() || within(170).filter(|it| it.1 == sender).count() < 25)
                && (service > 1 || within(30).filter(|it| it.2 <= 1).count() < 8)
                && (service != 1 || within(400).filter(|it| it.2 == 1).count() < 30);
            let now = Timestamp::from_millis(second * 1_000);
            let outcome = fatigue.admit(&mut remembered, sender.map(id).as_ref(), &id(service), now);
            assert_eq!(outcome.is_ok(), has_room);
            match outcome {
                Ok(()) => all.push((second, sender, service)),
                Err(level) => refused[level as usize] += 1,
            }
        }
        assert!(refused.iter().all(|count| *count > 0) && remembered.len() < 120, "{refused:?}");
    }
}
