//! The Wheel of Fortune: its prizes, its days and its draw.

use kupon_domain::{Id, Invalid, Timestamp, json::ReadOnly, limits::WHEEL_PRIZES_MAX, time_zone};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const WEIGHT_MAX: f64 = 1e15;

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a wheel object")]
#[schema(as = WheelRequest)]
pub struct WheelSpec {
    /// If given, it repeats the id in the path.
    pub id: Option<Id>,
    prizes: Vec<PrizeSpec>,
    /// For each user; 1 unless given. At 0 nobody can spin.
    spins_per_day: Option<u32>,
    /// An IANA name, where a day begins. UTC unless given.
    time_zone: Option<String>,
}

#[expect(dead_code, reason = "the fields of a reply are accepted, and ignored")]
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a prize object")]
#[schema(as = Prize)]
struct PrizeSpec {
    /// Null wins nothing.
    r#type: Option<Id>,
    /// Its chance is its share of the weights that are in the draw.
    weight: f64,
    /// How often it can be won in all. No limit unless given.
    stock: Option<u64>,
    name: Option<ReadOnly>,
    won: Option<ReadOnly>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prize {
    #[serde(rename = "type")]
    pub type_id: Option<Id>,
    pub weight: f64,
    pub stock: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wheel {
    pub prizes: Vec<Prize>,
    pub spins_per_day: u32,
    pub time_zone: String,
}

/// A user's spins on the last day that had any.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Spins {
    last_at: Timestamp,
    count: u32,
}

impl WheelSpec {
    pub fn check(self) -> Result<Wheel, Invalid> {
        Invalid::check_count("prizes", self.prizes.len(), WHEEL_PRIZES_MAX, "prizes a wheel")?;
        if let Some(at) = self.prizes.iter().position(|prize| !(0.0..=WEIGHT_MAX).contains(&prize.weight)) {
            return Err(Invalid::value(format!("prizes[{at}].weight"), "must be from 0 to 10^15"));
        }
        if self.prizes.iter().all(|prize| prize.weight == 0.0) {
            return Err(Invalid::value("prizes", "needs one with a weight above 0"));
        }
        let zone = self.time_zone.unwrap_or_else(|| "UTC".into());
        time_zone(&zone)?;
        Ok(Wheel {
            prizes: self
                .prizes
                .into_iter()
                .map(|it| Prize { type_id: it.r#type, weight: it.weight, stock: it.stock })
                .collect(),
            spins_per_day: self.spins_per_day.unwrap_or(1),
            time_zone: zone,
        })
    }
}

impl Spins {
    pub fn is_first_today(self) -> bool {
        self.count == 1
    }
}

impl Wheel {
    /// `None` if the user has no spin left today.
    pub fn one_more(&self, earlier: Option<Spins>, now: Timestamp) -> Option<Spins> {
        let zone = time_zone(&self.time_zone).unwrap_or(jiff::tz::TimeZone::UTC);
        let date = |at: Timestamp| zone.to_datetime(at.to_jiff()).date();
        // A node whose clock is behind must not open the day before again.
        let today = earlier.filter(|earlier| date(earlier.last_at) >= date(now));
        let Spins { last_at, count } = today.unwrap_or(Spins { last_at: now, count: 0 });
        (count < self.spins_per_day).then(|| Spins { last_at: last_at.max(now), count: count + 1 })
    }

    /// What tells each prize from the others through changes to the wheel: its type, and how many before it have that.
    pub fn prize_names(&self) -> impl Iterator<Item = (Option<&Id>, usize)> {
        let before = |at: usize| self.prizes[..at].iter().filter(|it| it.type_id == self.prizes[at].type_id).count();
        self.prizes.iter().enumerate().map(move |(at, prize)| (prize.type_id.as_ref(), before(at)))
    }

    /// The position of a prize among those that `are_open`. `luck` is uniform from 0 up to 1.
    pub fn draw(&self, are_open: &[bool], luck: f64) -> Option<usize> {
        let open = || self.prizes.iter().enumerate().filter(|&(at, prize)| are_open[at] && prize.weight > 0.0);
        let mut rest = luck * open().map(|(_, prize)| prize.weight).sum::<f64>();
        let is_hit = |(_, prize): &(usize, &Prize)| {
            rest -= prize.weight;
            rest < 0.0
        };
        open().find(is_hit).or_else(|| open().next_back()).map(|(at, _)| at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wheel(json: &str) -> Wheel {
        kupon_domain::json::parse::<WheelSpec>(json.as_bytes()).unwrap().check().unwrap()
    }

    #[test]
    fn the_open_prizes_share_the_draw_by_weight() {
        let wheel = wheel(r#"{"prizes": [{"weight": 1}, {"weight": 0}, {"weight": 6}, {"weight": 3}]}"#);
        let wins = |are_open: [bool; 4]| {
            let draws: Vec<_> =
                (0..1_000).map(|step| wheel.draw(&are_open, (f64::from(step) + 0.5) / 1_000.0)).collect();
            [0, 1, 2, 3].map(|at| draws.iter().filter(|draw| **draw == Some(at)).count())
        };
        assert_eq!(wins([true; 4]), [100, 0, 600, 300]);
        assert_eq!(wins([true, true, false, true]), [250, 0, 0, 750]);
        assert_eq!(wins([false, true, false, false]), [0; 4]);
    }

    #[test]
    fn a_day_ends_at_local_midnight_and_never_comes_back() {
        let wheel = wheel(r#"{"prizes": [{"weight": 1}], "time_zone": "Europe/Istanbul"}"#);
        let at = |time: &str| format!("2027-11-26T{time}Z").parse().unwrap();
        let evening = wheel.one_more(None, at("20:00:00"));
        assert!(evening.is_some() && wheel.one_more(evening, at("20:59:59")).is_none());
        let next_day = wheel.one_more(evening, at("21:00:00"));
        assert!(next_day.is_some() && wheel.one_more(next_day, at("20:59:59")).is_none());
    }
}
