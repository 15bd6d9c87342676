//! Kupon through its HTTP API and its command line.
//!
//! Nodes run on the embedded store, or on FoundationDB when `KUPON_TEST_FDB` names a cluster file.

mod archive;
mod bad_input;
mod binary;
mod cache;
mod catalog;
mod catalog_against_baskets;
mod cluster;
mod cluster_faults;
mod demands;
mod docs;
mod harness;
mod imports;
mod orders;
mod pricing;
mod races;
mod roles;
mod terms;
mod top_sellers;
mod upgrade;
mod winning;
