//! The stated limits. Input past one of them is refused by name.

pub const ID_BYTES_MAX: usize = 128;
pub const BASKET_LINES_MAX: usize = 2_000;
pub const LINE_UNITS_MAX: u64 = 1_000_000;
pub const MONEY_MAX: u64 = 1_000_000_000_000_000;
pub const ORDER_COUPONS_MAX: usize = 50;
pub const HOLD_SECONDS_MAX: u32 = 7 * 24 * 60 * 60;
pub const WALLET_LIVE_COUPONS_MAX: usize = 10_000;
pub const TYPE_LISTED_IDS_MAX: usize = 200_000;
pub const ISSUE_USERS_MAX: usize = 100_000;
pub const PRODUCT_NAME_CHARS_MAX: usize = 1_000;
/// Categories, and apart from them tags.
pub const PRODUCT_LABELS_MAX: usize = 200;
pub const PURCHASES_PER_REQUEST_MAX: usize = 100_000;
pub const QUERY_CHARS_MAX: usize = 200;
pub const TOP_SELLERS_MAX: usize = 100;
pub const AUDIENCE_MAX: u64 = 2_000_000;
pub const WHEEL_PRIZES_MAX: usize = 100;
pub const RELATION_DATA_BYTES_MAX: usize = 2_048;
pub const DEMAND_TERMS_BYTES_MAX: usize = 8 << 20;
pub const EVENT_DATA_BYTES_MAX: usize = 16_384;
/// Of one recipe, capture rule, webhook or delivery source, as JSON.
pub const RULE_BYTES_MAX: usize = 32_768;
pub const RECIPE_VARIANTS_MAX: usize = 20;
pub const RECIPE_FILTERS_MAX: usize = 20;
pub const VARIANT_ACTIONS_MAX: usize = 10;
/// The users that one field of an event may name.
pub const NAMED_USERS_MAX: usize = 2_000;
pub const PUSH_TITLE_CHARS_MAX: usize = 200;
pub const PUSH_BODY_CHARS_MAX: usize = 2_000;
/// What fatigue remembers of one user, and so the highest cap.
pub const PUSHES_REMEMBERED_MAX: usize = 10_000;
pub const WEBHOOK_RETRIES_MAX: usize = 20;
pub const DELIVERY_TEXT_CHARS_MAX: usize = 300;
pub const DELIVERY_STEPS_MAX: usize = 200;
