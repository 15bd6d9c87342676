//! Kupon through its HTTP API and its command line.
//!
//! Nodes run on the embedded store, or on FoundationDB when `KUPON_TEST_FDB` names a cluster file.

mod archive;
mod bad_input;
mod binary;
mod cache;
mod capture;
mod catalog;
mod catalog_against_baskets;
mod cluster;
mod cluster_faults;
mod deliveries;
mod demands;
mod docs;
mod fan_out;
mod fatigue;
mod harness;
mod imports;
#[cfg(feature = "kafka")]
mod kafka;
mod orders;
mod own_events;
mod pricing;
mod races;
mod recipes;
mod roles;
mod terms;
mod top_sellers;
mod upgrade;
mod variants;
mod webhooks;
mod winning;
