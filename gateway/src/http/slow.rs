//! Notices clients that hold on to a connection without getting anywhere.
//!
//! hyper times only the head of an HTTP/1 request: not the wait for a first byte, an idle HTTP/2 connection, or a reply
//! that is not read. tower-http's body timeouts either let a trickle run forever or cut off a large upload.

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::AsyncWrite;
use tokio::time::{Instant, Sleep, sleep};
use tokio_util::io::InspectWriter;

/// In timeouts. A proxy in front must give up an idle connection sooner, or its next request may meet a closed one.
const IDLE_FACTOR: u32 = 4;
const BODY_BYTES_PER_SECOND_MIN: u32 = 10_000;

/// Of one connection.
#[derive(Default)]
pub struct Activity {
    requests: AtomicU64,
    answers: AtomicU64,
    writes: AtomicU64,
}

/// Stands for a request until the head of its reply is ready.
pub struct Answering(Arc<Activity>);

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.answers.fetch_add(1, Relaxed);
    }
}

impl Activity {
    pub fn begin_request(self: &Arc<Self>) -> Answering {
        self.requests.fetch_add(1, Relaxed);
        Answering(self.clone())
    }

    pub fn count_writes<S: AsyncWrite>(self: Arc<Self>, stream: S) -> InspectWriter<S, impl FnMut(&[u8])> {
        InspectWriter::new(stream, move |_: &[u8]| _ = self.writes.fetch_add(1, Relaxed))
    }

    /// Returns once the client has sent no first request in time, or later neither sends one nor reads its reply.
    pub async fn stall(&self, timeout: Duration) {
        let look = || [&self.requests, &self.answers, &self.writes].map(|count| count.load(Relaxed));
        sleep(timeout).await;
        let mut before = look();
        while before[0] > 0 {
            sleep(timeout * IDLE_FACTOR).await;
            let now @ [requests, answers, _] = look();
            if std::mem::replace(&mut before, now) == now && requests == answers {
                break;
            }
        }
    }
}

/// A request's body, which fails if it stalls or only trickles. Waiting uses up an allowance, and bytes earn it back.
pub struct Paced {
    body: Incoming,
    timeout: Duration,
    allowance: Duration,
    waiting: Option<Pin<Box<Sleep>>>,
}

impl Paced {
    pub fn new(body: Incoming, timeout: Duration) -> Self {
        Self { body, timeout, allowance: timeout, waiting: None }
    }
}

impl Body for Paced {
    type Data = Bytes;
    type Error = axum::BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let Self { body, timeout, allowance, waiting } = self.get_mut();
        let Poll::Ready(frame) = Pin::new(body).poll_frame(context) else {
            ready!(waiting.get_or_insert_with(|| Box::pin(sleep(*allowance))).as_mut().poll(context));
            let problem =
                format!("it stalled for {timeout:?}, or came at under {BODY_BYTES_PER_SECOND_MIN} bytes a second");
            return Poll::Ready(Some(Err(problem.into())));
        };
        let left = waiting.take().map_or(*allowance, |sleep| sleep.deadline().duration_since(Instant::now()));
        let bytes = frame.iter().flatten().filter_map(Frame::data_ref).map(Bytes::len).sum::<usize>();
        *allowance = (left + Duration::from_secs(bytes as u64) / BODY_BYTES_PER_SECOND_MIN).min(*timeout);
        Poll::Ready(frame.map(|frame| Ok(frame?)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
