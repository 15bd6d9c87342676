use clap::Parser;
use loadtest::{chaos, replay};
use std::process::ExitCode;

/// Load and fault runs against Kupon. Exits non-zero if a check fails.
#[derive(Parser)]
enum Command {
    /// Send recorded baskets through a running server, and compare with recorded redemptions
    Replay(replay::Options),
    /// Start a cluster on this host, break it under checkout load, and audit what happened
    Chaos(chaos::processes::Options),
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = Command::parse();
    let run = async {
        match command {
            Command::Replay(options) => replay::run(options).await,
            Command::Chaos(options) => chaos::processes::run(options).await,
        }
    };
    // Dropping the run ends the processes that it started.
    let outcome = tokio::select! {
        outcome = run => outcome,
        _ = interrupted() => Err(anyhow::anyhow!("interrupted")),
    };
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn interrupted() -> std::io::Result<()> {
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    tokio::select! {
        interrupt = tokio::signal::ctrl_c() => interrupt,
        _ = terminate.recv() => Ok(()),
    }
}
