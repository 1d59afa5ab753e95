//! From TOML to validated, immutable settings.
//!
//! Loading has two steps. First serde fills the *shapes*: structs that mirror the file's tables,
//! with a [`Setting`](setting::Setting) for each field. That step takes a value of any type. Then
//! each module's `read` function validates its shape, and notes every mistake in one
//! [`Report`](report::Report), so that the user sees them all at once.
//!
//! To add a setting, give its shape a documented field, and read that field in the function beside
//! it. The schema and the advice on unknown keys follow from the shapes. Tests then ask for a row
//! in `docs/configuration.md` and for a regenerated `config/schema.json`.

mod admin;
mod answer;
mod choice;
mod client;
mod environment;
mod error_page;
mod file;
mod first_release;
mod handling;
mod kinds;
mod limits;
mod log;
mod lookup;
mod order;
mod queue;
mod report;
mod route;
mod schema;
mod server;
mod setting;
mod sources;
mod store;
mod syntax;
mod tls;
mod unknown;
mod upstream;
mod webhook;

use std::sync::Arc;

pub use self::admin::Admin;
pub use self::choice::name_of;
pub use self::client::{AuthUrl, ClientRules, Issuer, Jwt, JwtKeys};
pub use self::error_page::{ErrorPage, Placeholder};
pub use self::handling::Handling;
pub use self::limits::{Limits, Rate};
pub use self::log::Log;
pub use self::report::Mistakes;
pub use self::route::{Mode, Routes, Rule};
pub use self::schema::{schema, setting_names};
pub use self::server::Server;
pub use self::sources::{OperatorSettings, Sources};
pub use self::store::{
    Durability, Location, PostgresServer, PostgresSettings, RedisServer, RedisSettings,
    StoreSettings, Topology,
};
pub use self::upstream::{Address, Target, Url};
pub use self::webhook::Endpoint;
use crate::request::naming::NamingRules;
use crate::rules::policy::QueuePolicy;

pub struct Settings {
    pub server: Server,
    pub store: StoreSettings,
    pub client: ClientRules,
    pub limits: Limits,
    pub routes: Routes,
    /// All of `client` and `routes` that a request's id depends on.
    pub naming: NamingRules,
    /// `naming`, as the store remembers it.
    pub naming_text: String,
    pub webhooks: Vec<Endpoint>,
    pub queue: QueuePolicy,
    pub order_states: Vec<String>,
    pub admin: Admin,
    pub log: Log,
}

impl Settings {
    /// The upstream of each route and webhook. One that several of them share comes several times.
    pub fn targets(&self) -> impl Iterator<Item = &Arc<Target>> {
        let of_routes = self.routes.all().map(|rule| &rule.target);
        let of_webhooks = self.webhooks.iter().map(|endpoint| &endpoint.target);
        of_routes.chain(of_webhooks)
    }
}
