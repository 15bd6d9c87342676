//! The command line.

mod backup;
mod client;
mod cluster;
mod data_folder;
mod demo;
mod examples;
mod import;
mod logging;
mod serve;
mod stores;
mod threads;
mod verify;

use anyhow::Context;
use std::net::{SocketAddr, ToSocketAddrs};
use std::process::ExitCode;

/// An open coupon platform for marketplaces.
#[derive(clap::Parser)]
#[command(name = "kupon", version, after_help = examples::KUPON)]
pub enum Command {
    /// Start a generated marketplace with a console and a shop, price a basket, race for a coupon, and keep serving
    #[command(after_help = examples::DEMO)]
    Demo(demo::Options),
    /// Run a node: alone on the embedded store, or in a cluster on FoundationDB
    #[command(after_help = examples::SERVE)]
    Serve(Box<serve::Options>),
    /// Upload a file and wait until it is loaded; exits non-zero if a row was rejected
    #[command(after_help = examples::IMPORT)]
    Import(import::Options),
    /// Look at the cluster, and move its shards
    #[command(after_help = examples::CLUSTER)]
    Cluster(cluster::Options),
    /// Save a node on the embedded store, with its archive, to one file while it serves
    #[command(after_help = examples::BACKUP)]
    Backup(backup::BackupOptions),
    /// Fill an empty data folder, or an empty FoundationDB namespace, from a backup
    #[command(after_help = examples::RESTORE)]
    Restore(backup::RestoreOptions),
    /// Recount groups, wallets and the ledger from the orders; exits non-zero on a mismatch
    #[command(after_help = examples::VERIFY)]
    Verify(verify::Options),
    /// Print a completion script for a shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        _ = crate::make_room_for_files();
        let threads = threads::Threads::start()?;
        let outcome = threads.http.block_on(async {
            match self {
                Self::Demo(options) => demo::run(options, &threads).await,
                Self::Serve(options) => serve::run(*options, &threads).await,
                Self::Import(options) => import::run(options).await,
                Self::Cluster(options) => cluster::run(options).await,
                Self::Backup(options) => backup::back_up(options).await,
                Self::Restore(options) => backup::restore(options).await,
                Self::Verify(options) => verify::run(options).await,
                Self::Completions { shell } => print_completions(shell),
            }
        });
        threads.stop();
        #[cfg(feature = "fdb")]
        kupon_store::fdb::stop_network();
        outcome
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut <Command as clap::CommandFactory>::command(), "kupon", &mut script);
    std::io::Write::write_all(&mut std::io::stdout(), &script)?;
    Ok(ExitCode::SUCCESS)
}

fn socket_address(text: &str) -> anyhow::Result<SocketAddr> {
    text.to_socket_addrs().ok().and_then(|mut found| found.next()).context("give HOST:PORT, such as 127.0.0.1:7340")
}

/// Text from a server or a file, with nothing that a terminal would act on.
fn printable(text: &str) -> String {
    text.chars().map(|char| if char.is_control() { char::REPLACEMENT_CHARACTER } else { char }).collect()
}
