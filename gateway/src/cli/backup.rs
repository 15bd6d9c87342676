//! `kupon backup` and `kupon restore`

use super::{client::Connection, stores::StoreOptions};
use anstream::println;
use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use kupon_actors::backup::{self, Contents};
use kupon_client::Method;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::{fs::File, process::ExitCode, time::Duration};

const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct BackupOptions {
    /// The file to write. One that exists is replaced only once the new one is whole
    file: PathBuf,
    /// Print what is in it as JSON, with the bytes of each kind of record
    #[arg(long, env = "KUPON_JSON", value_parser = clap::builder::BoolishValueParser::new())]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct RestoreOptions {
    /// A file that `kupon backup` wrote
    file: PathBuf,
    #[command(flatten)]
    stores: StoreOptions,
}

fn progress(doing: &'static str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{prefix} {bytes} {bytes_per_sec}")?;
    Ok(ProgressBar::no_length().with_style(style).with_prefix(doing).with_finish(indicatif::ProgressFinish::AndClear))
}

/// Leaves the file at its start.
fn check(mut file: &File) -> Result<Contents> {
    file.rewind()?;
    let contents = backup::inspect(progress("checking")?.wrap_read(file))?;
    Ok(file.rewind().map(|()| contents)?)
}

fn describe(contents: &Contents) -> String {
    format!("{} records as of {}", HumanCount(contents.records), contents.taken_at)
}

pub async fn back_up(BackupOptions { file: path, json, connection }: BackupOptions) -> Result<ExitCode> {
    let (client, cannot_write) = (connection.client()?, || format!("cannot write {}", path.display()));
    ensure!(
        path != Path::new("-"),
        "a backup is checked after it is written, so it needs a file; or pipe GET /v1/backup"
    );
    ensure!(!path.exists() || path.is_file(), "{} is not a plain file; give the name of one", path.display());
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    // Only its owner can read it.
    let mut file = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?;
    let download = async {
        let (mut response, bar) = (client.stream(Method::GET, &["backup"]).await?, progress("saving")?);
        let broke_off = "the backup broke off, and nothing was written";
        while let Some(chunk) =
            tokio::time::timeout(IDLE_TIMEOUT, response.chunk()).await.context(broke_off)?.context(broke_off)?
        {
            file.write_all(&chunk).with_context(cannot_write)?;
            bar.inc(chunk.len() as u64);
        }
        anyhow::Ok(())
    };
    tokio::select! {
        downloaded = download => downloaded?,
        () = super::serve::stop_signal()? => anyhow::bail!("stopped, and nothing was written"),
    }
    file.as_file().sync_all().with_context(cannot_write)?;
    let contents = check(file.as_file()).context("what arrived is no whole backup, and nothing was written")?;
    let bytes = file.persist(&path).with_context(cannot_write)?.metadata()?.len();
    File::open(folder)?.sync_all().with_context(cannot_write)?;
    match json {
        true => println!("{}", serde_json::to_string_pretty(&contents)?),
        false => println!("{}: {}, in {}", path.display(), describe(&contents), ByteSize(bytes)),
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn restore(RestoreOptions { file: path, stores }: RestoreOptions) -> Result<ExitCode> {
    let (data, _) = (&stores.data, stores.kind()?);
    let file = File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
    ensure!(file.metadata()?.is_file(), "{} is not a plain file; it has to be read twice", path.display());
    let contents = check(&file).with_context(|| format!("nothing was restored from {}", path.display()))?;
    let folder = if stores.fdb.is_none() {
        ensure!(
            super::data_folder::is_empty_or_claimed(data),
            "{} has other files; restore into an empty folder",
            data.display()
        );
        Some(stores.claim_folder()?)
    } else {
        None
    };
    backup::restore(progress("restoring")?.wrap_read(file), &stores.open(None)?)
        .await
        .with_context(|| format!("cannot restore into {}", stores.fdb.as_ref().unwrap_or(data).display()))?;
    drop(folder);
    println!(
        "Restored {}. Start with `kupon serve` and the same flags; the indexes are built again.",
        describe(&contents)
    );
    Ok(ExitCode::SUCCESS)
}
