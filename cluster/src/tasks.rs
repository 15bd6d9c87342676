//! The one way to start background work: every task stops with its node, and no panic goes unseen.
//!
//! A loop that panics is started again after a pause that grows. One that keeps dying fails the node's health check,
//! since the node may answer requests while it does none of that loop's work.

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};
use tokio::{runtime::Handle, sync::oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

const RESTART_PAUSE: Duration = Duration::from_millis(100);
const RESTART_PAUSE_MAX: Duration = Duration::from_secs(10);
/// A loop that has run this long since its last panic is healthy again.
const RECOVERY: Duration = Duration::from_secs(60);
const PANICS_TO_FAIL: u32 = 3;
/// The least time that periodic work rests after an error.
const ERROR_PAUSE: Duration = Duration::from_secs(1);

/// Why a step of background work has to be tried again.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
pub struct Tasks {
    /// Where this handle starts its tasks. It is one of the two below.
    runtime: Handle,
    prompt_runtime: Handle,
    bulk_runtime: Handle,
    stopping: CancellationToken,
    tracker: TaskTracker,
    /// By loop, its panics in a row and the time of the last.
    panics: Arc<Mutex<BTreeMap<String, (u32, Instant)>>>,
}

/// Runs `work`, and turns a panic into a count, a log line and `None`.
pub(crate) async fn catch_panic<T>(name: &str, work: impl Future<Output = T>) -> Option<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await.ok();
    if outcome.is_none() {
        tracing::error!(task = name, "a background task panicked");
        metrics::counter!("kupon_task_panics_total", "task" => name.to_owned()).increment(1);
    }
    outcome
}

/// The pause after the `nth` failure in a row.
pub(crate) fn backoff(nth: u32) -> Duration {
    RESTART_PAUSE.saturating_mul(1 << nth.min(16)).min(RESTART_PAUSE_MAX)
}

impl Tasks {
    /// Tasks run on the runtime that calls this, and so does bulk work unless it has one of its own.
    pub fn new(bulk_runtime: Option<Handle>) -> Self {
        let (runtime, (stopping, tracker, panics)) = (Handle::current(), Default::default());
        let bulk_runtime = bulk_runtime.unwrap_or_else(Handle::current);
        Self { prompt_runtime: runtime.clone(), runtime, bulk_runtime, stopping, tracker, panics }
    }

    /// Tasks that can be stopped ahead of the others.
    pub fn child(&self) -> Self {
        Self { stopping: self.stopping.child_token(), tracker: TaskTracker::new(), ..self.clone() }
    }

    /// A handle for work that must not hold up shoppers.
    pub fn bulk(&self) -> Self {
        self.on(self.bulk_runtime.clone())
    }

    /// A handle for work at full priority.
    pub fn prompt(&self) -> Self {
        self.on(self.prompt_runtime.clone())
    }

    pub fn on(&self, runtime: Handle) -> Self {
        Self { runtime, ..self.clone() }
    }

    /// Runs `task` once, until it ends or the node stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_boxed(Box::pin(task));
    }

    /// Boxed, since spawning copies a future several times, and is compiled again for each type.
    pub fn spawn_boxed(&self, task: BoxFuture<'static, ()>) {
        let task = self.stopping.clone().run_until_cancelled_owned(catch_panic("one-off", task));
        self.tracker.spawn_on(task, &self.runtime);
    }

    /// Runs `work` to its end even if the caller leaves. `None` if it panics or the node stops.
    pub fn run<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Option<T>> + use<T, F> {
        let (sender, outcome) = oneshot::channel();
        self.spawn(work.map(|value| _ = sender.send(value)));
        outcome.map(Result::ok)
    }

    /// Starts blocking work at once; a node that stops lets it finish. `None` if it panics.
    pub fn block<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Option<T>> + use<T, F> {
        let (sender, outcome) = oneshot::channel();
        let work: Box<dyn FnOnce() + Send> = Box::new(move || _ = sender.send(work()));
        self.tracker.spawn_blocking_on(work, &self.runtime);
        outcome.map(Result::ok)
    }

    /// Runs `start(state)` until it returns or the node stops, and starts it again whenever it panics.
    pub fn supervise<S, F>(&self, name: &str, state: S, start: impl Fn(S) -> F + Send + 'static)
    where
        S: Clone + Send + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        self.supervise_boxed(name.into(), Box::new(move || start(state.clone()).boxed()));
    }

    fn supervise_boxed(&self, name: String, mut start: Box<dyn FnMut() -> BoxFuture<'static, ()> + Send>) {
        let panics = self.panics.clone();
        metrics::counter!("kupon_task_panics_total", "task" => name.clone()).increment(0);
        self.spawn(async move {
            while catch_panic(&name, async { start().await }).await.is_none() {
                let earlier = panics.lock().get(&name).filter(|(_, at)| at.elapsed() < RECOVERY).map_or(0, |it| it.0);
                panics.lock().insert(name.clone(), (earlier + 1, Instant::now()));
                sleep(backoff(earlier)).await;
            }
        });
    }

    /// Runs `step` at intervals, and again at once while it says that it has more to do.
    pub fn every<S, F>(&self, name: &'static str, interval: Duration, state: S, step: fn(S) -> F)
    where
        S: Clone + Send + 'static,
        F: Future<Output = Result<bool, Failure>> + Send + 'static,
    {
        self.supervise(name, state, move |state| repeat(name, interval, Box::new(move || step(state.clone()).boxed())));
    }

    /// The cause, while some loop keeps dying.
    pub fn failure(&self) -> Option<String> {
        let panics = self.panics.lock();
        let (name, (count, _)) = panics.iter().find(|(_, it)| it.0 >= PANICS_TO_FAIL && it.1.elapsed() < RECOVERY)?;
        Some(format!("the background task {name:?} has panicked {count} times in a row; see the log"))
    }

    pub fn stop_on_drop(&self) -> DropGuard {
        self.stopping.clone().drop_guard()
    }

    /// Ends every task at its next wait, and waits for blocking work.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

type Step = Box<dyn FnMut() -> BoxFuture<'static, Result<bool, Failure>> + Send>;

async fn repeat(name: &str, interval: Duration, mut step: Step) {
    sleep(interval).await;
    loop {
        match step().await {
            Ok(true) => tokio::task::yield_now().await,
            Ok(false) => sleep(interval).await,
            Err(error) => {
                tracing::warn!(task = name, %error, "periodic work waits");
                sleep(interval.max(ERROR_PAUSE)).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::sync::mpsc;

    #[tokio::test(start_paused = true)]
    async fn a_loop_that_panics_is_started_again_and_fails_the_health_check_until_it_has_recovered() {
        let (tasks, (sender, mut starts)) = (Tasks::new(None), mpsc::channel(1));
        tasks.supervise("flaky", sender, async |sender| {
            let (order, should_panic) = oneshot::channel::<bool>();
            sender.send(order).await.unwrap();
            assert!(!should_panic.await.unwrap());
        });
        for _ in 0..PANICS_TO_FAIL {
            let order = starts.recv().await.unwrap();
            assert_eq!(tasks.failure(), None);
            order.send(true).unwrap();
        }
        let _running = starts.recv().await.unwrap();
        assert!(tasks.failure().unwrap().contains("\"flaky\" has panicked 3 times"));
        tokio::time::advance(RECOVERY).await;
        assert_eq!(tasks.failure(), None);
    }
}
