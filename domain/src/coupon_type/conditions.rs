//! What a coupon type asks of the basket as a whole.

use super::{Schedule, TypeSpec};
use crate::{Id, Invalid};
use foldhash::HashSet;
use jiff::tz::TimeZone;

#[derive(Debug)]
pub(crate) struct BasketConditions {
    pub channels: Option<HashSet<Id>>,
    pub payment_methods: Option<HashSet<Id>>,
    pub regions: Option<HashSet<Id>>,
    pub segments: Option<HashSet<Id>>,
    pub first_order: bool,
    pub schedule: Option<Schedule>,
}

impl BasketConditions {
    pub(super) fn new(spec: &TypeSpec, zone: Option<&TimeZone>) -> Result<Option<Box<Self>>, Invalid> {
        let set = |field, ids: &Option<Vec<Id>>| match ids {
            Some(ids) if ids.is_empty() => Err(Invalid::value(field, "is empty; list some, or leave it out for all")),
            ids => Ok(ids.as_ref().map(|ids| ids.iter().cloned().collect())),
        };
        let conditions = Self {
            channels: set("channels", &spec.channels)?,
            payment_methods: set("payment_methods", &spec.payment_methods)?,
            regions: set("regions", &spec.regions)?,
            segments: set("segments", &spec.segments)?,
            first_order: spec.first_order.unwrap_or(false),
            schedule: spec.schedule.as_ref().map(|schedule| Schedule::new(schedule, zone)).transpose()?,
        };
        let has_any = condition_lists(spec).count() > 0 || conditions.first_order || conditions.schedule.is_some();
        Ok(has_any.then(|| Box::new(conditions)))
    }
}

pub(super) fn condition_lists(spec: &TypeSpec) -> impl Iterator<Item = &Vec<Id>> {
    [&spec.channels, &spec.payment_methods, &spec.regions, &spec.segments].into_iter().flatten()
}
