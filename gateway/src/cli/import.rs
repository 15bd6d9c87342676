//! `kupon import`

use super::client::{self, Client, Connection};
use super::printable;
use crate::api::JobReply;
use anstream::{eprintln, println};
use anyhow::{Context, Result, anyhow, ensure};
use futures::TryStreamExt;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use kupon_actors::job::JobStatus;
use kupon_domain::Money;
use reqwest::{Body, Method, Response};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use tokio_util::io::ReaderStream;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The job outlives a restart of the server, so waiting for it does too.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(60);
const ERRORS_PRINTED: usize = 50;

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_parser = crate::wiring::import_kinds())]
    kind: String,
    /// NDJSON, or CSV for all but coupon types; plain or gzipped
    file: PathBuf,
    /// Say what would happen, and change nothing
    #[arg(long, env = "KUPON_DRY_RUN", value_parser = clap::builder::BoolishValueParser::new())]
    dry_run: bool,
    /// For coupons: the type of every row, so that the file needs only the column user_id
    #[arg(long = "type", env = "KUPON_TYPE", value_name = "TYPE")]
    type_id: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(Options { kind, file, dry_run, type_id, connection }: Options) -> Result<ExitCode> {
    let client = Client::new(connection)?;
    let style = ProgressStyle::with_template("{prefix:9} {wide_bar} {percent:>3}% {eta:>4} {msg}")?;
    let bar = ProgressBar::no_length().with_style(style).with_prefix("uploading");
    let name = file.file_name().map(|name| name.to_string_lossy());
    let query = serde_urlencoded::to_string((("dry_run", dry_run), ("type", type_id), ("name", name)))?;
    let id = upload(&client, &kind, &file, &query, &bar).await?;
    bar.reset();
    bar.set_prefix("loading");
    let stop = super::serve::stop_signal()?;
    bar.suspend(|| eprintln!("job {id} has the file"));
    let job = tokio::select! {
        job = wait(&client, &id, &bar) => job,
        () = stop => Err(anyhow!("interrupted; to stop the job, POST /v1/jobs/{id}/cancel")),
    };
    bar.finish_and_clear();
    Ok(report(&job.with_context(|| format!("lost sight of job {id}, which goes on by itself"))?))
}

async fn upload(client: &Client, kind: &str, path: &Path, query: &str, bar: &ProgressBar) -> Result<String> {
    let file = tokio::fs::File::open(path).await.with_context(|| format!("cannot open {}", path.display()))?;
    let metadata = file.metadata().await?;
    ensure!(!metadata.is_dir(), "{} is a folder; give a file", path.display());
    bar.set_length(metadata.len());
    // A wrong key is better found before gigabytes are sent.
    client.call::<serde_json::Value>(client.request(Method::GET, &["jobs"], Some("limit=1"))).await?;
    let (mut file, started) = (file, Instant::now());
    loop {
        let response = send(client, kind, file, query, bar).await?;
        // A pipe cannot be read again.
        if !client::is_busy(&response) || started.elapsed() > OUTAGE_PATIENCE || !metadata.is_file() {
            return Ok(client::read::<JobReply>(response).await?.id);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        file = tokio::fs::File::open(path).await?;
        bar.reset();
    }
}

async fn send(client: &Client, kind: &str, file: tokio::fs::File, query: &str, bar: &ProgressBar) -> Result<Response> {
    let bar = bar.clone();
    let chunks = ReaderStream::with_capacity(file, 256 << 10).inspect_ok(move |chunk| bar.inc(chunk.len() as u64));
    let request = client.request(Method::POST, &["imports", kind], Some(query)).body(Body::wrap_stream(chunks));
    request.send().await.context("the upload broke off; importing the file again is safe")
}

pub(super) async fn wait(client: &Client, id: &str, bar: &ProgressBar) -> Result<JobReply> {
    let mut answered = Instant::now();
    loop {
        match client.get::<JobReply>(&["jobs", id]).await {
            Ok(job) if job.status != JobStatus::Running => return Ok(job),
            Ok(job) => {
                answered = Instant::now();
                bar.set_length(job.bytes);
                bar.set_position(job.bytes_done);
                bar.set_message(format!("{} rows", HumanCount(job.accepted + job.rejected)));
            }
            Err(error) if answered.elapsed() > OUTAGE_PATIENCE => return Err(error),
            Err(_) => bar.set_message("waiting for the server"),
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn report(job: &JobReply) -> ExitCode {
    let errors = job.errors.as_deref().unwrap_or_default();
    let (rejected, failure) = errors.split_at(errors.len().saturating_sub((job.status == JobStatus::Failed).into()));
    for error in rejected.iter().take(ERRORS_PRINTED) {
        eprintln!("line {}: {}", error.row, printable(&error.detail));
    }
    if job.rejected > ERRORS_PRINTED as u64 {
        eprintln!("… and {} more; see GET /v1/jobs/{}/errors", job.rejected - ERRORS_PRINTED as u64, job.id);
    }
    for cause in failure {
        eprintln!("stopped at line {}: {}", cause.row, printable(&cause.detail));
    }
    let note = match job.status {
        JobStatus::Cancelled => ", and then it was cancelled",
        _ if job.dry_run => "; a dry run, so nothing has changed",
        _ => "",
    };
    println!("job {}: {} accepted, {} rejected{note}", job.id, job.accepted, job.rejected);
    if let Some(preview) = &job.preview {
        println!("Users: {}. New coupons: {}.", preview.users, preview.coupons);
        for cost in &preview.worst_case_cost {
            match cost.amount.and_then(|amount| u64::try_from(amount).ok()) {
                Some(amount) => println!("They can cost up to {}", cost.currency.write(Money(amount))),
                None => println!("Their cost in {} has no bound", cost.currency),
            }
        }
    }
    if job.status == JobStatus::Done && job.rejected == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
