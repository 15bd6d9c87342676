//! The load tools against nodes in this process.

mod rig;

use clap::ValueEnum;
use loadtest::chaos::{self, ADMIN_KEY, Fault, Plan, Report, Rig};
use loadtest::replay;
use rig::{InProcess, LEASE};
use serde_json::json;

async fn run(mut rig: InProcess, kinds: &[Fault], faults: usize) -> Report {
    let plan =
        Plan { seed: 1, nodes: rig::NODES, faults, kinds: kinds.to_vec(), requests_per_second: 150, lease: LEASE };
    chaos::run(&mut rig, &plan).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_fault_leaves_a_clean_audit() {
    let kinds = Fault::value_variants();
    let report = run(InProcess::new(0.05, false), kinds, kinds.len()).await;
    assert!(report.violations.is_empty(), "{report}");
    assert_eq!(report.episodes.len(), kinds.len());
    let unknown = report.count(|outcome| outcome.is_unknown());
    assert!(
        unknown > 0 && unknown < report.requests.len() - 500,
        "the faults must bite, and the load get through: {report}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_audit_fails_without_the_epoch_and_version_checks() {
    let report = run(InProcess::new(0.3, true), &[Fault::CutPeers, Fault::Pause], 3).await;
    assert!(
        report
            .violations
            .iter()
            .any(|violation| !violation.contains("no progress") && !violation.contains("could not")),
        "{report}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_passes_only_if_the_redemptions_match() {
    let (mut rig, folder) = (InProcess::new(0.0, false), tempfile::tempdir().unwrap());
    let write = |name: &str, text: String| std::fs::write(folder.path().join(name), text).unwrap();
    let terms = json!({"id": "c", "name": "Tea", "currency": "USD", "discount": {"amount": 50}, "ends_at": "2045-01-01", "time_zone": "America/New_York"});
    let basket = |at| json!({"user_id": "u", "at": at, "basket": {"currency": "USD", "lines": [{"id": 1, "product_id": "tea", "total": 99}]}});
    write("coupon-types.ndjson", terms.to_string());
    write("coupons.csv", "user_id,type\nu,c\n".into());
    write(
        "baskets.ndjson",
        format!("{}\n{}\n", basket("2045-01-01T23:59:00-05:00"), basket("2045-01-02T00:01:00-05:00")),
    );
    let url = rig.start(0).await.unwrap();
    for (first_day, second_day, matches) in
        [("True", "False", true), ("True", "True", false), ("False", "False", false)]
    {
        write(
            "redemptions.csv",
            format!("user_id,type,date,applicable\nu,c,2045-01-01,{first_day}\nu,c,2045-01-02,{second_day}\n"),
        );
        let options = replay::Options {
            folder: folder.path().into(),
            url: url.clone(),
            key: ADMIN_KEY.into(),
            connections: 2,
            no_import: false,
        };
        assert_eq!(replay::run(options).await.unwrap(), matches);
    }
}
