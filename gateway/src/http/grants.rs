//! Which roles may call which routes.

use axum::http::Method;
use kupon_actors::terms::Role;

const CRM: u8 = 1;
const STOREFRONT: u8 = 2;
const SELLER: u8 = 4;
const SUPPORT: u8 = 8;

/// A route that is not here is admin-only. Handlers confine a seller to its own things.
const GRANTS: &[(&str, &str, u8)] = &[
    ("GET", "/metrics", CRM | STOREFRONT | SELLER | SUPPORT),
    ("GET", "/v1/me", CRM | STOREFRONT | SELLER | SUPPORT),
    ("GET", "/v1/groups", CRM | SELLER),
    ("GET PUT PATCH", "/v1/groups/{id}", CRM | SELLER),
    ("GET", "/v1/coupon-types", CRM | SELLER),
    ("GET", "/v1/coupon-types/{id}", CRM | SELLER | SUPPORT),
    ("PUT PATCH", "/v1/coupon-types/{id}", CRM | SELLER),
    ("POST", "/v1/coupon-types/{id}/coupons", CRM),
    ("GET", "/v1/users/{user}/coupons", CRM | STOREFRONT | SUPPORT),
    ("POST", "/v1/users/{user}/basket", STOREFRONT | SUPPORT),
    ("GET", "/v1/users/{user}/orders", STOREFRONT | SUPPORT),
    ("GET", "/v1/users/{user}/orders/{id}", STOREFRONT | SUPPORT),
    ("PUT", "/v1/users/{user}/orders/{id}", STOREFRONT),
    ("POST", "/v1/users/{user}/orders/{id}/confirm", STOREFRONT),
    ("POST", "/v1/users/{user}/orders/{id}/cancel", STOREFRONT),
    ("PUT", "/v1/users/{user}/orders/{id}/refunds/{refund}", STOREFRONT),
    ("GET", "/v1/products/{id}", CRM | STOREFRONT | SELLER | SUPPORT),
    ("PUT DELETE", "/v1/products/{id}", SELLER),
    ("GET", "/v1/products/{id}/coupon-types", CRM | STOREFRONT | SELLER | SUPPORT),
    ("GET", "/v1/coupon-types/{id}/products", CRM | STOREFRONT | SELLER | SUPPORT),
    ("POST", "/v1/purchases", STOREFRONT),
    ("GET", "/v1/top-sellers", CRM | STOREFRONT),
    ("POST", "/v1/users/{user}/coupons", STOREFRONT),
    ("GET", "/v1/collectable", CRM | STOREFRONT | SELLER),
    ("GET", "/v1/wheels", CRM),
    ("GET", "/v1/wheels/{id}", CRM | STOREFRONT),
    ("PUT", "/v1/wheels/{id}", CRM),
    ("PUT", "/v1/users/{user}/wheels/{id}/spins/{spin}", STOREFRONT),
    ("PUT DELETE", "/v1/users/{user}/relations/{kind}/{target}", CRM | STOREFRONT),
    ("GET", "/v1/users/{user}/relations/{kind}", CRM | STOREFRONT),
    ("GET", "/v1/relations/{kind}/{target}", CRM),
    ("GET", "/v1/demands", CRM | SELLER),
    ("GET PUT PATCH", "/v1/demands/{id}", CRM | SELLER),
    ("POST", "/v1/demands/{id}/approve", CRM),
    ("POST", "/v1/demands/{id}/reject", CRM),
    ("GET", "/v1/statistics", CRM | SELLER),
    ("GET", "/v1/sellers/{id}/recommendation", CRM | SELLER),
    ("POST", "/v1/sellers/{id}/preview", CRM | SELLER),
    ("GET", "/v1/recipes", CRM),
    ("GET PUT DELETE", "/v1/recipes/{id}", CRM),
    ("POST", "/v1/recipes/{id}/preview", CRM),
    ("GET", "/v1/recipes/{id}/results", CRM),
    ("GET PUT", "/v1/fatigue", CRM),
    ("GET", "/v1/events", CRM),
    ("GET PUT", "/v1/events/{id}", CRM),
    ("GET", "/v1/events/{id}/users/{user}", CRM),
    ("GET", "/v1/users/{user}/messages", CRM | STOREFRONT | SUPPORT),
    ("POST", "/v1/users/{user}/messages/{id}/click", STOREFRONT),
    ("GET", "/v1/users/{user}/outcomes", CRM | SUPPORT),
    ("GET", "/v1/capture-rules", CRM),
    ("GET", "/v1/capture-rules/{id}", CRM),
    ("POST", "/v1/request-log", STOREFRONT),
    ("GET", "/v1/deliveries", STOREFRONT | SELLER | SUPPORT),
    ("GET", "/v1/deliveries/{no}", STOREFRONT | SELLER | SUPPORT),
    ("POST", "/v1/imports/{kind}", CRM | SELLER),
    ("GET", "/v1/jobs", CRM | SELLER),
    ("GET", "/v1/jobs/{id}", CRM | SELLER),
    ("GET", "/v1/jobs/{id}/errors", CRM | SELLER),
    ("GET", "/v1/ledger", SELLER),
    ("GET", "/v1/sellers/{id}/statement", SELLER),
    ("GET", "/v1/audit", CRM),
    ("POST", "/v1/coupon-types/{id}/revoke", CRM),
    ("POST", "/v1/jobs/{id}/cancel", CRM | SELLER),
];

#[derive(Clone, Copy)]
pub struct Roles(u8);

pub fn of(method: &Method, path: &str) -> Roles {
    let grant = GRANTS.iter().find(|(methods, granted, _)| *granted == path && methods.contains(method.as_str()));
    Roles(grant.map_or(0, |grant| grant.2))
}

impl Roles {
    pub fn admit(self, role: &Role) -> bool {
        let bit = match role {
            Role::Admin => return true,
            Role::Crm => CRM,
            Role::Storefront => STOREFRONT,
            Role::Seller(_) => SELLER,
            Role::Support => SUPPORT,
        };
        self.0 & bit != 0
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let others = [(CRM, "crm"), (STOREFRONT, "storefront"), (SELLER, "seller"), (SUPPORT, "support")];
        ["admin"].into_iter().chain(others.into_iter().filter(move |(bit, _)| self.0 & bit != 0).map(|(_, name)| name))
    }
}
