pub mod capture;
pub mod events;
pub mod experiments;
pub mod messages;
pub mod recipes;
