//! The contenders, as processes on loopback that end with the run.

use super::Options;
use crate::api::Target;
use crate::baselines::{KEY, postgres, redis};
use crate::host::{free_address, spawn, wait_for, wait_for_http};
use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, User, geteuid};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use tokio::process::{Child, Command};

/// An HTTP server with whatever stands behind it.
pub struct Contender {
    pub target: Target,
    /// Where its data is.
    pub store: String,
    /// The HTTP server comes first.
    processes: Vec<Child>,
}

impl Contender {
    pub fn pids(&self) -> Vec<u32> {
        self.processes.iter().filter_map(Child::id).collect()
    }

    pub async fn stop(mut self) -> Result<()> {
        for child in &mut self.processes {
            // PostgreSQL takes this for a fast shutdown, and frees its shared memory.
            kill(Pid::from_raw(child.id().context("a server has died")? as i32), Signal::SIGINT)?;
            child.wait().await?;
        }
        Ok(())
    }
}

pub struct Servers<'a> {
    pub options: &'a Options,
    pub folder: &'a Path,
    pub namespace: String,
}

impl Servers<'_> {
    async fn serve(&self, command: &mut Command, name: &str, address: SocketAddr) -> Result<Contender> {
        let target = Target { urls: vec![format!("http://{address}").parse()?], key: KEY.into() };
        // Nothing in the caller's environment may change what is measured.
        std::env::vars_os()
            .filter(|(name, _)| name.as_encoded_bytes().starts_with(b"KUPON_"))
            .for_each(|(name, _)| _ = command.env_remove(name));
        let log = self.folder.join(format!("{name}.log"));
        let mut child = spawn(command, &log)?;
        wait_for_http(&mut child, &log, address).await?;
        Ok(Contender { target, store: String::new(), processes: vec![child] })
    }

    /// On the same data each time.
    pub async fn kupon(&self, flags: &[&str]) -> Result<Contender> {
        let program = self.options.kupon.clone().unwrap_or(std::env::current_exe()?.with_file_name("kupon"));
        let (mut command, address) = (Command::new(program), free_address()?);
        command.args(["serve", "--key", KEY, "--listen", &address.to_string()]).args(flags);
        command.arg("--data").arg(self.folder.join("kupon"));
        if let Some(cluster_file) = &self.options.fdb {
            command.args(["--fdb-namespace", &self.namespace, "--peer-listen", &free_address()?.to_string()]);
            command.arg("--fdb").arg(cluster_file);
        }
        self.serve(&mut command, "kupon", address).await
    }

    pub async fn baseline(&self, design: &str, store: String, behind: Option<Child>) -> Result<Contender> {
        let (mut command, address) = (Command::new(std::env::current_exe()?), free_address()?);
        let mut contender =
            self.serve(command.args(["baseline", design, &address.to_string(), &store]), design, address).await?;
        contender.processes.extend(behind);
        Ok(Contender { store, ..contender })
    }

    pub async fn redis(&self) -> Result<Contender> {
        let (mut command, address) = (Command::new(&self.options.redis_server), free_address()?);
        command
            .args(["--bind", "127.0.0.1", "--port", &address.port().to_string(), "--save", ""])
            .current_dir(self.folder);
        let url = format!("redis://{address}");
        let log = self.folder.join("redis-server.log");
        let mut server = spawn(&mut command, &log).context("install Redis, or name it with --redis-server")?;
        wait_for(&mut server, &log, || async { redis::connect(&url).await.is_ok() }).await?;
        redis::load(&url, self.options.market).await?;
        self.baseline("redis", url, Some(server)).await
    }

    pub async fn postgres(&self) -> Result<Contender> {
        let programs = self.options.postgres_bin.clone().or_else(debian_postgres);
        let programs = programs.context("install PostgreSQL, or name its programs' folder with --postgres-bin")?;
        let (data, address) = (self.folder.join("postgres"), free_address()?);
        // It refuses to run as root.
        let owner = if geteuid().is_root() { User::from_name("nobody")? } else { None };
        std::fs::create_dir(&data)?;
        nix::unistd::chown(&data, owner.as_ref().map(|owner| owner.uid), None)?;
        let program = |name| {
            let mut command = Command::new(programs.join(name));
            owner.iter().for_each(|owner| _ = command.uid(owner.uid.as_raw()).gid(owner.gid.as_raw()));
            command.arg("-D").arg(&data).current_dir(&data).kill_on_drop(true);
            command
        };
        let password = format!("{:x}", rand::random::<u128>());
        let password_file = self.folder.join("postgres-password");
        std::fs::write(&password_file, &password)?;
        let mut initdb = program("initdb");
        initdb
            .args(["--username=compare", "--auth=scram-sha-256", "--no-locale", "--no-sync", "--pwfile"])
            .arg(&password_file);
        let made = initdb.output().await.with_context(|| format!("cannot run initdb in {}", programs.display()))?;
        std::fs::remove_file(password_file)?;
        ensure!(made.status.success(), "initdb: {}", String::from_utf8_lossy(&made.stderr));
        let mut command = program("postgres");
        command.args(["-h", "127.0.0.1", "-p", &address.port().to_string(), "-k", ""]);
        command.args(["-c", "shared_buffers=1GB", "-c", "max_wal_size=8GB"]);
        let store = format!("host=127.0.0.1 port={} user=compare password={password} dbname=postgres", address.port());
        let log = self.folder.join("postgres-server.log");
        let mut server = spawn(&mut command, &log)?;
        wait_for(&mut server, &log, || async { postgres::connect(&store).await.is_ok() }).await?;
        postgres::load(&store, self.options.market).await?;
        self.baseline("postgres", store, Some(server)).await
    }
}

/// The newest that is installed.
pub fn debian_postgres() -> Option<PathBuf> {
    let versions = std::fs::read_dir("/usr/lib/postgresql").ok()?.flatten();
    versions.map(|version| version.path().join("bin")).filter(|folder| folder.join("initdb").exists()).max()
}
