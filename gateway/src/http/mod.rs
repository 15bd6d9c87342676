//! What all routes share: keys and roles, reading input, problems, paging and measurement.

pub mod body;
pub mod connections;
pub mod grants;
pub mod guard;
pub mod input;
pub mod observe;
pub mod paging;
pub mod patch;
pub mod problem;
mod shed;
mod slow;
pub mod spreadsheet;
pub mod tls;
