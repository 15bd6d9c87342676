//! The core with no feature crate, extended from outside by one wallet command, one kind of job and one follower.

use async_trait::async_trait;
use kupon_actors::document::{Edit, Precondition};
use kupon_actors::event::{EVENTS, Event};
use kupon_actors::job::{Job, JobHandler, JobMemory, JobStatus, JobStep};
use kupon_actors::shard::{Class, Command, Context, Mailbox, WalletTransaction};
use kupon_actors::{Error, Node, Settings, Storage, audit::Author};
use kupon_cluster::follower::{Batch, Follower};
use kupon_cluster::{Config, Failure};
use kupon_domain::{Id, coupon_type::CouponType, json, wallet::GrantId};
use kupon_store::{Priority, Transaction, Urgency, log::Log, testing, tuple::pack};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

/// Gives the user a `welcome` coupon, unless the wallet has had any coupon.
#[derive(Serialize, Deserialize)]
struct Welcome(Id, GrantId);

impl Command for Welcome {
    const NAME: &str = "welcome";
    type Reply = ();
    type Handles = ();

    fn users(&self) -> Vec<Id> {
        vec![self.0.clone()]
    }

    fn class(&self) -> Class {
        Class::Bulk
    }

    async fn run(&self, (): &(), context: &mut Context) -> Result<(), Error> {
        let (entry, now, grant) = (&context.terms().coupon_type(&id("welcome")).await?, context.now(), self.1);
        let give = |writer: WalletTransaction, users: &[Id]| {
            let users = users.to_vec();
            async move {
                for (user, mut wallet) in users.iter().zip(writer.wallets(&users).await?) {
                    if wallet.version == 0 {
                        entry.give(Arc::make_mut(&mut wallet), 1, grant, now);
                        Arc::make_mut(&mut wallet).raise_version(now);
                        writer.save(user, wallet, None);
                        let issued = Event::Issued { grant, coupons: vec![(user.clone(), vec![(entry.number, 1)])] };
                        EVENTS.append(&writer.transaction, now.millis(), vec![issued]);
                    }
                }
                Ok(Ok(()))
            }
        };
        context.write(Priority::BulkUnderWay, &self.users(), give).await.map(drop)
    }
}

/// Welcomes one user a step, and the first of them twice.
struct WelcomeJob(Mailbox<Welcome>);

#[async_trait]
impl JobHandler for WelcomeJob {
    async fn step(&self, job: &Job, _: &mut JobMemory) -> Result<JobStep, Error> {
        let mut job = job.clone();
        match ["ayse", "mert", "ayse"].get(job.lines_done as usize) {
            Some(user) => self.0.send(&id(user), Welcome(id(user), job.id)).await?,
            None => job.status = JobStatus::Done,
        }
        job.lines_done += 1;
        Ok(job.into())
    }
}

/// Counts the grants in the event log, each exactly once.
#[derive(Clone)]
struct GrantCount;

impl Follower for GrantCount {
    type Event = Vec<Event>;

    const LOG: Log<Vec<Event>> = EVENTS;
    const INTERVAL: Duration = Duration::from_millis(20);

    async fn apply(&mut self, batch: &mut Batch<Vec<Event>>) -> Result<(), Failure> {
        let count = batch.flat_map(|entry| entry.event).filter(|event| matches!(event, Event::Issued { .. })).count();
        Ok(batch.commit(&|transaction| transaction.add(pack(&("grants",)), count as i64)).await?)
    }
}

fn id(text: &str) -> Id {
    text.parse().unwrap()
}

#[tokio::test]
async fn a_command_a_job_and_a_follower_each_take_one_line_of_wiring() {
    let folder = tempfile::tempdir().unwrap();
    let (live, archive) = (testing::fresh_store(folder.path()), testing::fresh_archive(folder.path()));
    let storage = Storage { live, archive, derived_folder: folder.path().join("derived") };
    let node = Node::open(storage, Config::alone("core"), &Settings::default()).await.unwrap();

    let welcome = node.shards.register::<Welcome>(());
    node.jobs.register("welcome", Arc::new(WelcomeJob(welcome)));
    node.followers.follow_shared(&node.tasks, &node.cluster, "grant-count", GrantCount).await.unwrap();

    node.run().await.unwrap();
    let terms = br#"{"name": "Hi", "currency": "TRY", "ends_at": "2099-01-01T00:00:00Z", "discount": {"amount": 5}}"#;
    let coupon_type = CouponType::new(id("welcome"), json::parse(terms).unwrap()).unwrap();
    let edit = Edit { precondition: Precondition::Absent, by_seller: None, author: Author::default() };
    node.coupon_types.put(coupon_type, &edit).await.unwrap();
    let job = node.jobs.start(node.jobs.new_job("welcome", &Author::default()), None).await.unwrap();
    let timeout = Duration::from_secs(90);
    assert_eq!(node.jobs.wait_for(job.id, timeout).await.unwrap().status, JobStatus::Done);
    for user in ["ayse", "mert"] {
        assert_eq!(node.wallets.view(&id(user)).await.unwrap().coupon_count(), 1);
    }
    let count = |transaction: Transaction| async move { transaction.counter(&pack(&("grants",))).await };
    let counted = async { while node.store.transact(Urgency::request(), count).await.unwrap() != 2 {} };
    tokio::time::timeout(timeout, counted).await.unwrap();
    node.stop().await;
}
