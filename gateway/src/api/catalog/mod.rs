pub mod lists;
pub mod products;
pub mod top_sellers;
