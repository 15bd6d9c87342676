//! Recorded requests: one JSON object a line, each sent as long after the first as it was recorded.

use crate::engine::{Kind, Outcome, Request, Script};
use crate::files::read_lines;
use crate::history::{self, Call, Step};
use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::http::uri::PathAndQuery;
use kupon_domain::Timestamp;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use std::{collections::VecDeque, path::Path, time::Duration};

const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];
const SPAN_MAX: Duration = Duration::from_secs(24 * 3_600);

/// A log has other fields too, which are ignored.
#[derive(Deserialize)]
#[serde(expecting = "an object with at, method, path and body")]
struct Line<'a> {
    at: Value,
    method: String,
    path: String,
    #[serde(borrow)]
    body: Option<&'a RawValue>,
}

pub struct Recording {
    pub history: Vec<history::Request>,
    requests: VecDeque<(Duration, Request)>,
}

impl Recording {
    /// Reads all of it first, so that a bad line stops the run before anything is sent.
    pub fn read(file: &Path, speed: f64) -> Result<Self> {
        let mut requests = read_lines(file, parse_line)?;
        requests.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        let (first, last) = requests
            .first()
            .zip(requests.last())
            .map(|(a, b)| (a.0, b.0))
            .with_context(|| format!("{} has no requests", file.display()))?;
        ensure!(
            (last - first) / speed <= SPAN_MAX.as_secs_f64(),
            "the recording would take over a day; is `at` in seconds? Or raise --speed"
        );
        eprintln!("Sending {} requests over {:.0} s", requests.len(), (last - first) / speed);
        let timed = requests.into_iter().map(|(at, request)| (Duration::from_secs_f64((at - first) / speed), request));
        Ok(Self { history: Vec::new(), requests: timed.collect() })
    }
}

/// With its time in seconds.
fn parse_line(text: &str) -> Result<(f64, Request)> {
    let Line { at, method, path, body } = serde_json::from_str(text).map_err(|error| {
        anyhow!("{}; write one JSON object a line", error.to_string().replace(" at line 1 ", " at "))
    })?;
    let at = match at {
        Value::Number(seconds) => seconds.as_f64().unwrap_or_default(),
        Value::String(text) => {
            text.parse::<Timestamp>().map_err(anyhow::Error::msg).context("at")?.millis() as f64 / 1_000.0
        }
        _ => bail!("at: give an RFC 3339 instant, or a number of seconds"),
    };
    let known = METHODS.into_iter().find(|known| known.eq_ignore_ascii_case(&method));
    let method = known.with_context(|| format!("method: {method:?} is none of {}", METHODS.join(", ")))?;
    let checked = path.parse::<PathAndQuery>().ok().filter(|_| path.starts_with('/'));
    let path =
        checked.with_context(|| format!("path: {path:?} is not a percent-encoded path such as /v1/users/7/basket"))?;
    // Logs often keep a body as one string.
    let body = body.map_or("", RawValue::get);
    let body = if body.starts_with('"') { serde_json::from_str(body)? } else { body.to_owned() };
    Ok((at, Request { method, path: path.to_string(), body: body.into() }))
}

fn classify(request: &Request) -> (Kind, Option<Call>) {
    let segments: Vec<_> = request.path.split('?').next().unwrap_or_default().split('/').skip(1).collect();
    let (user, id, step) = match (request.method, segments.as_slice()) {
        ("POST", ["v1", "users", _, "basket"]) => return (Kind::Basket, None),
        ("PUT", ["v1", "users", user, "orders", id]) => (user, id, Step::Place),
        ("POST", ["v1", "users", user, "orders", id, "confirm"]) => (user, id, Step::Confirm),
        ("POST", ["v1", "users", user, "orders", id, "cancel"]) => (user, id, Step::Cancel),
        ("PUT", ["v1", "users", user, "orders", id, "refunds", _]) => (user, id, Step::Refund),
        _ => return (Kind::Other, None),
    };
    let decode = |segment: &str| percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned();
    // A recording may begin in the middle of an order's life, so its terms explain nothing.
    let call = Call { user: decode(user), step, order: decode(id), terms: None };
    (if step == Step::Place { Kind::Checkout } else { Kind::FollowUp }, Some(call))
}

impl Script for Recording {
    type Ticket = Option<Call>;

    fn next_due(&mut self, _: Duration) -> Option<Duration> {
        self.requests.front().map(|(due, _)| *due)
    }

    fn take(&mut self, request: &mut Request) -> (Kind, Self::Ticket) {
        (_, *request) = self.requests.pop_front().expect("a request is due");
        classify(request)
    }

    fn hear(&mut self, ticket: Self::Ticket, outcome: Outcome, due: Duration, now: Duration) {
        self.history.extend(ticket.map(|call| history::Request::generated(call, due, now, outcome)));
    }
}
