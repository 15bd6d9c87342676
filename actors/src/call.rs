//! Typed calls to another node, or to a shard's owner wherever that is.
//!
//! Registering a handler gives the `Method` by which it is called, so none can be called that a peer does not know.
//! A call that stays on this node is not encoded.

use crate::error::Error;
use bytes::Bytes;
use foldhash::HashMap;
use futures::{FutureExt, future::BoxFuture};
use kupon_cluster::{Cluster, Member, ShardId};
use parking_lot::RwLock;
use serde::{Serialize, de::DeserializeOwned};
use std::{fmt::Display, sync::Arc, time::Duration};
use tokio::time::{Instant, timeout_at};

/// The callee's deadline is this much earlier, so that its own error arrives before the caller gives up.
const REPLY_MARGIN: Duration = Duration::from_millis(50);

/// What can cross to another node.
pub trait Message: Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Message for T {}

type Handler<Q, R> = Arc<dyn Fn(Q, Instant) -> BoxFuture<'static, Result<R, Error>> + Send + Sync>;
type EncodedHandler = Box<dyn Fn(&[u8], Instant) -> Option<BoxFuture<'static, Bytes>> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Calls {
    pub cluster: Cluster,
    handlers: Arc<RwLock<HashMap<&'static str, EncodedHandler>>>,
}

pub(crate) struct Method<Q, R> {
    name: &'static str,
    pub cluster: Cluster,
    handler: Handler<Q, R>,
}

impl<Q, R> Clone for Method<Q, R> {
    fn clone(&self) -> Self {
        Self { name: self.name, cluster: self.cluster.clone(), handler: self.handler.clone() }
    }
}

fn encode(message: &impl Serialize) -> Bytes {
    postcard::to_stdvec(message).expect("a message can be encoded").into()
}

impl Calls {
    pub fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), handlers: Arc::default() }
    }

    pub fn register<Q: Message, R: Message, F: Future<Output = Result<R, Error>> + Send + 'static>(
        &self,
        name: &'static str,
        handle: impl Fn(Q, Instant) -> F + Send + Sync + 'static,
    ) -> Method<Q, R> {
        let handler: Handler<Q, R> = Arc::new(move |request, deadline| handle(request, deadline).boxed());
        let method = Method { name, cluster: self.cluster.clone(), handler: handler.clone() };
        let encoded = move |request: &[u8], deadline| {
            Some(handler(postcard::from_bytes(request).ok()?, deadline).map(|outcome| encode(&outcome)).boxed())
        };
        assert!(self.handlers.write().insert(name, Box::new(encoded)).is_none(), "{name} is registered twice");
        method
    }

    pub async fn answer(&self, request: &[u8]) -> Bytes {
        let answering = postcard::take_from_bytes::<(&str, Duration)>(request)
            .ok()
            .and_then(|((name, timeout), request)| self.handlers.read().get(name)?(request, Instant::now() + timeout));
        match answering {
            Some(answering) => answering.await,
            None => encode(&Err::<(), _>(Error::NoOwner("it cannot read the call".into()))),
        }
    }

    pub fn clear(&self) {
        self.handlers.write().clear();
    }
}

impl<Q: Message + Clone, R: Message> Method<Q, R> {
    /// Sends `request` to the owner of `shard`, following the shard if it moves.
    pub async fn route(&self, shard: ShardId, request: Q, timeout: Duration) -> Result<R, Error> {
        let (deadline, mut silent) = (Instant::now() + timeout, None);
        loop {
            let owner = if self.cluster.hosts(shard) { None } else { self.cluster.remote_owner(shard) };
            let outcome = match owner {
                // What is rare or remote is boxed, so that a local call's future stays small.
                Some(owner) => match Box::pin(self.exchange(&owner, &request, deadline)).await {
                    // The unanswered call may yet reach that node and succeed, so this refusal is not final.
                    Ok(Err(Error::Order(_))) if silent == Some(owner.incarnation) => Err(Error::TimedOut),
                    answer => answer.inspect_err(|_| silent = Some(owner.incarnation)).flatten(),
                },
                None => (self.handler)(request.clone(), deadline).await,
            };
            match outcome {
                Err(Error::NoOwner(_)) if Instant::now() + REPLY_MARGIN * 2 < deadline => {
                    Box::pin(self.cluster.wait_for_news()).await
                }
                outcome => return outcome,
            }
        }
    }

    /// Sends `request` once to `member`, which may be this node.
    pub async fn call(&self, member: &Member, request: Q, deadline: Instant) -> Result<R, Error> {
        match member.name == self.cluster.name() {
            true => (self.handler)(request, deadline).await,
            false => self.exchange(member, &request, deadline).await.flatten(),
        }
    }

    /// The outer error says that no answer came.
    async fn exchange(&self, peer: &Member, request: &Q, deadline: Instant) -> Result<Result<R, Error>, Error> {
        let timeout = deadline.duration_since(Instant::now()).saturating_sub(REPLY_MARGIN);
        let reply = send(&self.cluster, peer, encode(&(self.name, timeout, request)), deadline).await?;
        postcard::from_bytes(&reply).map_err(|error| no_answer(peer, &error))
    }
}

async fn send(cluster: &Cluster, peer: &Member, request: Bytes, deadline: Instant) -> Result<Bytes, Error> {
    let reply = timeout_at(deadline, cluster.call(peer, request)).await;
    reply.map_err(|_| no_answer(peer, &"no answer in time"))?.map_err(|error| no_answer(peer, &error))
}

fn no_answer(peer: &Member, cause: &dyn Display) -> Error {
    Error::NoOwner(format!("node {:?}: {cause}", peer.name))
}
