//! `kupon verify`

use super::{client::Connection, printable};
use anstream::println;
use anyhow::Result;
use kupon_actors::verify::{Mismatch, Verification};
use kupon_client::{Method, Reply};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Options {
    /// Print the report as JSON
    #[arg(long, env = "KUPON_JSON", value_parser = clap::builder::BoolishValueParser::new())]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(Options { json, connection }: Options) -> Result<ExitCode> {
    let response = connection.client()?.stream(Method::POST, &["verify"]).await?;
    let report: Verification = Reply::receive(response).await?.read()?;
    if json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        print(&report);
    }
    Ok(if report.mismatch_count == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print(report: &Verification) {
    let Verification { orders, wallets, groups, ledger_entries, unchecked, mismatch_count, mismatches } = report;
    for Mismatch { kind, id, detail } in mismatches {
        println!("{}", printable(&format!("{kind} {id:?}: {detail}")));
    }
    println!(
        "Orders: {orders}. Wallets: {wallets}. Groups: {groups}. Ledger entries: {ledger_entries}. Mismatches: {mismatch_count}."
    );
    if *unchecked > 0 {
        println!("Not checked, since they changed at just the wrong moment: {unchecked}. Run this again.");
    }
}
