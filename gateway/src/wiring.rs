//! The one place that knows the core and every feature, and puts them together.

use crate::migrations;
use kupon_actors::import::{COUPON_TYPES, COUPONS, Importer};
use kupon_actors::{Node, StartError, Storage, erasure::ERASURE, revocation::REVOCATION};
use kupon_campaigns::{Campaigns, DEMAND};
use kupon_catalog::{Catalog, HalfLife, PRODUCTS};
use kupon_cluster::Config;
use kupon_deliveries::Deliveries;
use kupon_triggers::{RELATIONS, Triggers};
use std::{ops::Deref, sync::Arc};

type MakeImporter = fn(&App) -> Arc<dyn Importer>;

/// The features' kinds of import.
const IMPORTS: [(&str, MakeImporter); 4] = [
    (PRODUCTS, |app| Arc::new(app.catalog.products.clone())),
    ("purchases", |app| Arc::new(app.catalog.purchases.clone())),
    (RELATIONS, |app| Arc::new(app.triggers.relations.clone())),
    ("deliveries", |app| Arc::new(app.deliveries.records.clone())),
];

/// The names that a file or a topic can be imported as.
pub fn import_kinds() -> Vec<&'static str> {
    [COUPON_TYPES, COUPONS].into_iter().chain(IMPORTS.map(|(kind, _)| kind)).collect()
}

pub fn job_kinds() -> Vec<&'static str> {
    [import_kinds(), vec![DEMAND, REVOCATION, ERASURE]].concat()
}

#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub core: kupon_actors::Settings,
    pub triggers: kupon_triggers::Settings,
    /// Replaces the stored one at the start.
    pub half_life: Option<HalfLife>,
}

/// A running node with its features. It leads on to the core's handles.
#[derive(Clone)]
pub struct App(Arc<Parts>);

pub struct Parts {
    node: Node,
    pub catalog: Catalog,
    pub deliveries: Deliveries,
    pub triggers: Triggers,
    pub campaigns: Campaigns,
}

impl Deref for App {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Deref for Parts {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl App {
    /// Its actors and tasks run on the runtime that calls this.
    pub async fn start(storage: Storage, config: Config, settings: Settings) -> Result<Self, StartError> {
        migrations::run(&storage.live, &settings.core.clock, &config).await?;
        let node = Node::open(storage, config, &settings.core).await?;
        let started = node.tasks.stop_on_drop();
        let catalog = Catalog::start(&node, settings.half_life).await?;
        let deliveries = Deliveries::start(&node);
        let triggers = Triggers::start(&node, &settings.triggers).await?;
        let campaigns = Campaigns::start(&node, &catalog).await?;
        let app = Self(Arc::new(Parts { node, catalog, deliveries, triggers, campaigns }));
        IMPORTS.into_iter().for_each(|(kind, importer)| app.imports.register(kind, importer(&app)));
        app.run().await?;
        app.catalog.rankings.warm_up().await;
        started.disarm();
        Ok(app)
    }
}
