//! `GET`s, each with a path that follows from its number.

use super::Pace;
use crate::engine::{Kind, Request, Script};
use std::time::Duration;

/// Gives the path of the request with this number.
pub type Path = Box<dyn Fn(u64) -> String>;

pub struct Reads {
    pace: Pace,
    path: Path,
    sent: u64,
}

impl Reads {
    pub fn new(pace: Pace, path: Path) -> Self {
        Self { pace, path, sent: 0 }
    }
}

impl Script for Reads {
    type Ticket = ();

    fn next_due(&mut self, now: Duration) -> Option<Duration> {
        self.pace.due(self.sent, now)
    }

    fn take(&mut self, request: &mut Request) -> (Kind, ()) {
        (request.method, request.path) = ("GET", (self.path)(self.sent));
        self.sent += 1;
        (Kind::Other, ())
    }
}
