pub mod search;
pub mod sources;
