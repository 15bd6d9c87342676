//! The HTTP client that the command line, the API tests and the load tools share.
//!
//! It knows the API's conventions (keys, problems, retries, pages and jobs) but none of its documents, so it depends on
//! no other crate of Kupon's. A caller that acts on a refusal reads the [`Reply`]; errors are for showing to a person.

mod client;
mod jobs;
mod reading;
mod reply;

pub use client::{Client, Policy, RetryOn};
pub use reply::Reply;
pub use reqwest::{Body, Method, Url, header};
