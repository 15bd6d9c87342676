//! `kupon import`

use super::{client::Connection, printable};
use crate::api::JobReply;
use anstream::{eprintln, println};
use anyhow::{Context, Result, anyhow, ensure};
use futures::TryStreamExt;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use kupon_actors::job::JobStatus;
use kupon_client::{Body, Client, Method, Url};
use kupon_domain::Money;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use tokio_util::io::ReaderStream;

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
    let client = connection.client()?;
    let style = ProgressStyle::with_template("{prefix:9} {wide_bar} {percent:>3}% {eta:>4} {msg}")?;
    let bar = ProgressBar::no_length().with_style(style).with_prefix("uploading");
    let name = file.file_name().map(|name| name.to_string_lossy());
    let query = serde_urlencoded::to_string((("dry_run", dry_run), ("type", type_id), ("name", name)))?;
    let id = upload(&client, client.raw_url(&format!("/v1/imports/{kind}?{query}"))?, &file, &bar).await?;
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

async fn upload(client: &Client, url: Url, path: &Path, bar: &ProgressBar) -> Result<String> {
    let file = tokio::fs::File::open(path).await.with_context(|| format!("cannot open {}", path.display()))?;
    let metadata = file.metadata().await?;
    ensure!(!metadata.is_dir(), "{} is a folder; give a file", path.display());
    bar.set_length(metadata.len());
    // A wrong key is better found before gigabytes are sent.
    client.send(Method::GET, client.url(&["jobs"], &[("limit", "1")]), "").await?.read::<Value>()?;
    let body = |file: tokio::fs::File| {
        let bar = bar.clone();
        bar.reset();
        Body::wrap_stream(ReaderStream::with_capacity(file, 256 << 10).inspect_ok(move |it| bar.inc(it.len() as u64)))
    };
    // A pipe cannot be read again.
    let reopen = || metadata.is_file().then(|| std::fs::File::open(path))?.ok().map(|file| body(file.into()));
    client.upload(url, body(file), reopen).await
}

async fn wait(client: &Client, id: &str, bar: &ProgressBar) -> Result<JobReply> {
    let show = |job: Option<&Value>| {
        let Some(job) = job else { return bar.set_message("waiting for the server") };
        let count = |field: &str| job[field].as_u64().unwrap_or(0);
        bar.set_length(count("bytes"));
        bar.set_position(count("bytes_done"));
        bar.set_message(format!("{} rows", HumanCount(count("accepted") + count("rejected"))));
    };
    Ok(serde_json::from_value(client.wait_for_job(id, show).await?)?)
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
