//! Threads whose work can wait.

use std::cell::Cell;

/// When all cores are busy, such a thread gets about a tenth of another's time: little, but never none.
const NICENESS: i32 = 10;
/// A step is some microseconds of work, such as reading a key.
const STEPS_BETWEEN_YIELDS: u32 = 16;

thread_local!(static STEPS: Cell<Option<u32>> = const { Cell::new(None) });

/// Lowers the calling thread's priority for good, and that of the threads that it starts.
pub fn enter() {
    use rustix::process::{getpid, getpriority_process, setpriority_process};
    let lowered = getpriority_process(Some(getpid())).unwrap_or(0) + NICENESS;
    _ = setpriority_process(Some(rustix::thread::gettid()), lowered);
    STEPS.set(Some(0));
}

pub(crate) fn is_entered() -> bool {
    STEPS.get().is_some()
}

/// Now and then offers the core to other threads, if this one is in the background. However low its
/// priority, the kernel would let it keep the core for milliseconds.
pub fn step() {
    if let Some(steps) = STEPS.get() {
        STEPS.set(Some((steps + 1) % STEPS_BETWEEN_YIELDS));
        if steps == 0 {
            std::thread::yield_now();
        }
    }
}
