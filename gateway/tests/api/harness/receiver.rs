//! A webhook's receiver on loopback.

use super::{Api, Identity, eventually};
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

pub const SECRET: &str = "whsec_a3Vwb24gdGVzdHMgc2lnbiB3aXRoIHRoaXM=";

pub struct Receiver {
    pub url: String,
    address: std::net::SocketAddr,
    status: Arc<AtomicU16>,
    hangs: Arc<AtomicBool>,
    calls: Arc<Mutex<Vec<Call>>>,
}

#[derive(Clone)]
pub struct Call {
    pub answered: u16,
    headers: HeaderMap,
    body: bytes::Bytes,
}

impl Call {
    /// By the specification's reference library.
    pub fn is_signed_with(&self, secret: &str) -> bool {
        standardwebhooks::Webhook::new(secret).unwrap().verify(&self.body, &self.headers).is_ok()
    }

    pub fn json(&self) -> Value {
        let body: Value = serde_json::from_slice(&self.body).unwrap();
        assert_eq!(body["id"], self.headers["webhook-id"].to_str().unwrap());
        body
    }
}

impl Receiver {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let url = format!("http://{address}/hook");
        let receiver =
            Self { url, address, status: Arc::new(204.into()), hangs: Arc::default(), calls: Arc::default() };
        let (status, hangs, calls) = (receiver.status.clone(), receiver.hangs.clone(), receiver.calls.clone());
        let answer = move |headers, body| async move {
            if hangs.swap(false, Relaxed) {
                std::future::pending::<()>().await;
            }
            let answered = status.load(Relaxed);
            calls.lock().unwrap().push(Call { answered, headers, body });
            (StatusCode::from_u16(answered).unwrap(), [("location", "/hook")])
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        receiver
    }

    pub async fn subscribed(api: &Api, id: &str, events: &[&str]) -> Self {
        let receiver = Self::start().await;
        let webhook = json!({"url": receiver.url, "events": events, "secret": SECRET, "retry_seconds": [1, 1]});
        api.put(&format!("/v1/webhooks/{id}"), webhook).await.is(201);
        receiver
    }

    /// Another URL of it, behind TLS.
    pub async fn url_as(&self, identity: &Identity) -> String {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}/hook", listener.local_addr().unwrap());
        let (acceptor, plain) = (identity.acceptor(), self.address);
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let handshake = acceptor.accept(socket);
                tokio::spawn(async move {
                    let mut receiver = tokio::net::TcpStream::connect(plain).await?;
                    tokio::io::copy_bidirectional(&mut handshake.await?, &mut receiver).await
                });
            }
        });
        url
    }

    pub fn answer(&self, status: u16) {
        self.status.store(status, Relaxed);
    }

    /// That call is never answered, and not recorded.
    pub fn hang_on_next(&self) {
        self.hangs.store(true, Relaxed);
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    /// Waits until it has taken so many, and returns each once.
    pub async fn events(&self, count: usize) -> Vec<Value> {
        let taken = || {
            let mut events = Vec::from_iter(self.calls().iter().filter(|it| it.answered < 300).map(Call::json));
            events.sort_by_key(|event| ["type", "id"].map(|field| event[field].to_string()));
            events.dedup();
            events
        };
        eventually(&format!("{count} events arrive"), async || taken().len() >= count).await;
        taken()
    }
}
