//! The load generator: one thread that sends what a script says, when it is due.
//!
//! Latency runs from when a request was due, so a server that stalls cannot hide it by holding the
//! generator up. It speaks HTTP/1.1 on bare sockets, because it often shares the server's cores, where
//! hyper's extra cost lowers the measured peak. docs/load-testing.md has the measurement.

mod connection;
mod pool;
mod record;

pub use record::{Counts, Figures, Kind, Record, Second};

use crate::api::Target;
use anyhow::Result;
use indicatif::ProgressBar;
use mio::{Events, Interest, Poll, Token, unix::SourceFd};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use pool::Pool;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

/// A request fails if it waits this long for a connection, or for its reply.
const TIMEOUT: Duration = Duration::from_secs(5);
const TIMER: Token = Token(usize::MAX);
const UPKEEP: Duration = Duration::from_millis(100);
/// So that a backlog does not keep replies waiting.
const SENDS_PER_TURN_MAX: usize = 256;

#[derive(Default)]
pub struct Request {
    pub method: &'static str,
    pub path: String,
    pub body: Vec<u8>,
}

#[derive(Clone, Copy)]
pub enum Outcome<'a> {
    Answered {
        status: u16,
        body: &'a [u8],
    },
    /// It may have reached the server.
    Unanswered,
    /// Every connection was busy until it was too late.
    Unsent,
}

/// Times count from the start of the run.
pub trait Script {
    /// What the script wants back with a request's outcome.
    type Ticket;

    /// When the next request is due. The run ends once this is `None` with nothing in flight.
    fn next_due(&mut self, now: Duration) -> Option<Duration>;

    /// Writes that request into an empty `request`.
    fn take(&mut self, request: &mut Request) -> (Kind, Self::Ticket);

    fn hear(&mut self, _ticket: Self::Ticket, _outcome: Outcome, _due: Duration, _now: Duration) {}

    /// Leads the progress line.
    fn caption(&self, now: Duration) -> String {
        format!("{} s", now.as_secs())
    }
}

/// Blocks until the script has run out.
pub fn run<S: Script>(target: &Target, connections: usize, script: &mut S) -> Result<Record> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(1_024));
    // epoll's own timeout counts in milliseconds, which would show in the latency.
    let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_NONBLOCK)?;
    poll.registry().register(&mut SourceFd(&timer.as_fd().as_raw_fd()), TIMER, Interest::READABLE)?;
    let mut pool = Pool::new(target, connections, poll.registry().try_clone()?)?;
    let (line, started) = (ProgressBar::new_spinner(), Instant::now());
    let mut run = Run { script, record: Record::default(), request: Request::default(), started };
    let (mut armed_for, mut next_upkeep) = (None, UPKEEP);
    loop {
        let (due, now) = (run.send_due(&mut pool), started.elapsed());
        let wait = match due {
            None if pool.is_idle() => break,
            Some(due) if due <= now && pool.has_room() => Duration::ZERO,
            Some(due) if due > now && armed_for.replace(due) != Some(due) => {
                timer.set(Expiration::OneShot((due - now).into()), TimerSetTimeFlags::empty())?;
                UPKEEP
            }
            _ => UPKEEP,
        };
        match poll.poll(&mut events, Some(wait)) {
            Err(error) if error.kind() != std::io::ErrorKind::Interrupted => return Err(error.into()),
            _ => {}
        }
        for event in events.iter().filter(|event| event.token() != TIMER) {
            pool.attend(event, |sent, outcome| run.settle(sent, outcome))?;
        }
        if now >= next_upkeep {
            next_upkeep = now + UPKEEP;
            crate::interrupt::check()?;
            pool.give_up(|sent| sent.at + TIMEOUT < now, |sent| run.settle(sent, Outcome::Unanswered));
            line.set_message(format!("{}  {}", run.script.caption(now), run.record.last_second()));
        }
    }
    line.finish_and_clear();
    Ok(run.record.finish(started.elapsed()))
}

struct Sent<T> {
    kind: Kind,
    due: Duration,
    at: Duration,
    ticket: T,
}

struct Run<'a, S> {
    script: &'a mut S,
    record: Record,
    request: Request,
    started: Instant,
}

impl<S: Script> Run<'_, S> {
    /// Returns when the first request that is left is due. The backlog stays in the script, unmade.
    fn send_due(&mut self, pool: &mut Pool<Sent<S::Ticket>>) -> Option<Duration> {
        for _ in 0..SENDS_PER_TURN_MAX {
            let now = self.started.elapsed();
            let due = self.script.next_due(now)?;
            let is_too_late = due + TIMEOUT < now;
            if due > now || !(pool.has_room() || is_too_late) {
                return Some(due);
            }
            self.request.path.clear();
            self.request.body.clear();
            let (kind, ticket) = self.script.take(&mut self.request);
            let sent = Sent { kind, due, at: now, ticket };
            self.record.note_due(due);
            if is_too_late {
                self.settle(sent, Outcome::Unsent);
            } else if let Err(sent) = pool.send(&self.request, sent) {
                self.settle(sent, Outcome::Unanswered);
            }
        }
        self.script.next_due(self.started.elapsed())
    }

    fn settle(&mut self, Sent { kind, due, ticket, .. }: Sent<S::Ticket>, outcome: Outcome) {
        let now = self.started.elapsed();
        self.record.note(kind, outcome, due, now);
        self.script.hear(ticket, outcome, due, now);
    }
}
