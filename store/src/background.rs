//! Threads whose work can wait.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// When all cores are busy, such a thread gets about a tenth of another's time: little, but never none.
const NICENESS: i32 = 10;
/// A step is some microseconds of work, such as reading a key.
const STEPS_BETWEEN_YIELDS: u32 = 16;

/// A yield that takes this long shows that no core is idle. Yielding on would then stretch the work
/// so far that the checkouts which wait for it would time out.
const SLOW_YIELD: Duration = Duration::from_millis(2);
const STEPS_AFTER_PER_SLOW_YIELD: u32 = 1_024;

thread_local!(static STEPS_TO_YIELD: Cell<Option<u32>> = const { Cell::new(None) });

/// Lowers the calling thread's priority for good, and that of the threads that it starts.
pub fn enter() {
    use rustix::process::{getpid, getpriority_process, setpriority_process};
    let lowered = getpriority_process(Some(getpid())).unwrap_or(0) + NICENESS;
    _ = setpriority_process(Some(rustix::thread::gettid()), lowered);
    STEPS_TO_YIELD.set(Some(0));
}

pub(crate) fn is_entered() -> bool {
    STEPS_TO_YIELD.get().is_some()
}

/// Now and then offers the core to other threads, if this one is in the background. However low its
/// priority, the kernel would let it keep the core for milliseconds.
pub fn step() {
    STEPS_TO_YIELD.set(STEPS_TO_YIELD.get().map(|steps| steps.checked_sub(1).unwrap_or_else(give_way)));
}

/// Returns the steps until the next time.
fn give_way() -> u32 {
    let started = Instant::now();
    std::thread::yield_now();
    if started.elapsed() < SLOW_YIELD { STEPS_BETWEEN_YIELDS } else { STEPS_AFTER_PER_SLOW_YIELD }
}
