//! An endpoint that is sent pushes and the product's own events.

use crate::recipe::own;
use kupon_domain::{Id, Invalid, limits::WEBHOOK_RETRIES_MAX};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// About 51 hours in all.
const RETRY_SECONDS: [u32; 9] = [5, 30, 300, 1_800, 7_200, 18_000, 36_000, 50_400, 72_000];
const RETRY_SECONDS_MAX: u32 = 24 * 3_600;

#[derive(Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, expecting = "a webhook object")]
#[schema(as = WebhookRequest)]
pub struct WebhookSpec {
    /// If given, it repeats the id in the path.
    #[serde(skip_serializing)]
    pub id: Option<Id>,
    pub url: String,
    /// Kinds of the product's own events, such as `kupon.push.sent`.
    pub events: Vec<String>,
    /// `whsec_` and 24 to 64 bytes in base64. Unless given, the one it has, or a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// The waits between attempts. After the last, a message is a dead letter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_seconds: Option<Vec<u32>>,
    /// Messages wait while it is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
}

impl WebhookSpec {
    pub fn check(self) -> Result<Self, Invalid> {
        if self.events.is_empty() {
            return Err(Invalid::value("events", format!("is empty; for pushes give {}", own::PUSH_SENT.name)));
        }
        for (at, name) in self.events.iter().enumerate() {
            own::named(&format!("events[{at}]"), name)?;
        }
        Invalid::check_count("retry_seconds", self.waits().len(), WEBHOOK_RETRIES_MAX, "retries")?;
        match self.waits().iter().position(|wait| !(1..=RETRY_SECONDS_MAX).contains(wait)) {
            Some(at) => {
                Err(Invalid::value(format!("retry_seconds[{at}]"), format!("must be from 1 to {RETRY_SECONDS_MAX}")))
            }
            None => Ok(self),
        }
    }

    fn waits(&self) -> &[u32] {
        self.retry_seconds.as_deref().unwrap_or(&RETRY_SECONDS)
    }

    pub fn wants(&self, kind: &str) -> bool {
        self.events.iter().any(|wanted| wanted == kind)
    }

    pub fn retry_span(&self) -> Duration {
        Duration::from_secs(self.waits().iter().copied().map(u64::from).sum())
    }

    /// `None` once so many failures are final.
    pub fn wait_after(&self, failures: u32) -> Option<Duration> {
        self.waits().get(failures.checked_sub(1)? as usize).map(|&seconds| Duration::from_secs(seconds.into()))
    }
}
