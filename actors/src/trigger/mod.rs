//! Triggers: an event is stored with a run for each recipe that answers it. A run is worked off page by
//! page, and each user's part is decided and stored in that user's shard.
//!
//! A user's outcome of a run has one key. So whatever is done twice finds it, and does nothing.

mod capture;
mod events;
mod fan_out;
mod inbox;
mod mailing;
mod people;
mod preview;
mod recipes;
mod reminders;
mod round;

pub use capture::{CaptureReport, CapturedLine};
pub use events::{EventHeading, Run, RunState};
pub use inbox::{Filed, MessageId};
pub(crate) use mailing::Mailing;
pub use preview::{Reach, VariantReach};
pub(crate) use recipes::Counts;
pub(crate) use reminders::{Holders, file_holders};
pub(crate) use {events::Offer, fan_out::Lane, inbox::OutcomeList};
#[cfg(test)]
pub(crate) use {fan_out::QueuedRuns, reminders::HolderScan};

use crate::Node;
use std::time::Duration;
use tokio::sync::Notify;

/// Of events, and of what came of them. An event's id counts once for this long.
const RETENTION: Duration = Duration::from_secs(30 * 24 * 3_600);

/// Spare this node's workers the wait for their next look at the store.
#[derive(Default)]
pub(crate) struct Bells {
    lanes: [Notify; Lane::ALL.len()],
    pub outboxes: Notify,
}

pub(crate) fn start(node: &Node) {
    for lane in Lane::ALL {
        let work = fan_out::work_forever(node.clone(), lane);
        if lane == Lane::Prompt { node.spawn(work) } else { node.spawn_bulk(work) }
    }
    node.spawn_bulk(reminders::remind_forever(node.clone()));
}
