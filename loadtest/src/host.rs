//! Ports and child processes on this host.

use crate::api::connect;
use anyhow::{Context, Result, ensure};
use kupon_client::Method;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::{Duration, Instant};
use std::{fs, path::Path};
use tokio::process::{Child, Command};

/// Below the ports that the kernel hands out, so that none is taken while its process restarts.
const PORTS: std::ops::Range<u16> = 20_000..32_000;
const START_TIMEOUT: Duration = Duration::from_secs(60);

pub fn free_address() -> Result<SocketAddr> {
    let mut attempts = (0..100).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, rand::random_range(PORTS))));
    Ok(attempts.find_map(Result::ok).context("no free port")?.local_addr()?)
}

/// The child ends when it is dropped.
pub fn spawn(command: &mut Command, log: &Path) -> Result<Child> {
    let log = fs::File::options().create(true).append(true).open(log)?;
    let child = command.stdout(log.try_clone()?).stderr(log).kill_on_drop(true).spawn();
    child.with_context(|| format!("cannot run {}", command.as_std().get_program().display()))
}

/// Returns once the server `answers`, or with the end of its log if it gives up.
pub async fn wait_for<F: Future<Output = bool>>(child: &mut Child, log: &Path, answers: impl Fn() -> F) -> Result<()> {
    let started = Instant::now();
    while !answers().await {
        ensure!(
            child.try_wait()?.is_none() && started.elapsed() < START_TIMEOUT,
            "{} did not start: {}",
            log.file_stem().unwrap_or_default().display(),
            fs::read_to_string(log).unwrap_or_default().lines().last().unwrap_or_default()
        );
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

/// Any reply will do. A node listens before it is ready, but answers only once it is.
pub async fn wait_for_http(child: &mut Child, log: &Path, address: SocketAddr) -> Result<()> {
    let api = &connect(&format!("http://{address}"), "none")?.once();
    wait_for(child, log, || async { api.send(Method::GET, api.url(&[], &[]), "").await.is_ok() }).await
}

/// The processor time that these processes and their children have used.
pub fn cpu_time(pids: &[u32]) -> Result<Duration> {
    let is_named = |pid: i32| pids.contains(&(pid as u32));
    let all = procfs::process::all_processes()?.filter_map(|process| process.ok()?.stat().ok());
    let ticks: u64 =
        all.filter(|stat| is_named(stat.pid) || is_named(stat.ppid)).map(|stat| stat.utime + stat.stime).sum();
    Ok(Duration::from_secs_f64(ticks as f64 / procfs::ticks_per_second() as f64))
}

pub fn resident_bytes(pid: u32) -> Result<u64> {
    Ok(procfs::process::Process::new(pid as i32)?.statm()?.resident * procfs::page_size())
}
