//! Kupon through its HTTP API and its command line.
//!
//! Nodes run on the embedded store, or on FoundationDB when `KUPON_TEST_FDB` names a cluster file.

mod ab_tests;
mod abuse;
mod archive;
mod audit;
mod backup;
mod bad_input;
mod binary;
mod cache;
mod capture;
mod catalog;
mod catalog_against_baskets;
mod cluster;
mod cluster_faults;
mod console;
mod deliveries;
mod demands;
mod docs;
mod documents;
mod erasure;
mod fan_out;
mod fatigue;
mod harness;
mod import_fuzz;
mod imports;
mod isolation;
#[cfg(feature = "kafka")]
mod kafka;
mod ledger;
mod orders;
mod own_events;
mod pricing;
mod races;
mod recipes;
mod retention;
mod roles;
mod terms;
mod top_sellers;
mod undo;
mod upgrade;
mod verify;
mod webhooks;
mod winning;
