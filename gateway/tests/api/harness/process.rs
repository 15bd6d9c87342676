//! The real binary.

use super::{ADMIN_KEY, Api, TIMEOUT};
use nix::{sys::signal, unistd::Pid};
use std::ops::Deref;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;

pub fn kupon(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kupon"));
    std::env::vars_os()
        .filter(|(name, _)| name.to_string_lossy().starts_with("KUPON_"))
        .for_each(|(name, _)| _ = command.env_remove(name));
    command.args(arguments).env("KUPON_KEY", ADMIN_KEY).kill_on_drop(true);
    command
}

pub async fn refusal_to_start(command: &mut Command) -> String {
    let output = tokio::time::timeout(TIMEOUT, command.output()).await.unwrap().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

pub struct Process {
    child: Child,
    api: Api,
    /// All that it printed up to its address.
    pub greeting: String,
    /// All that it has printed since.
    pub printed: watch::Receiver<String>,
}

impl Deref for Process {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Process {
    pub fn serve_command(data: &Path) -> Command {
        kupon(&["serve", "--listen", "127.0.0.1:0", "--data", data.to_str().unwrap()])
    }

    pub async fn serve(data: &Path) -> Self {
        Self::start(&mut Self::serve_command(data)).await
    }

    pub async fn start(command: &mut Command) -> Self {
        _ = rlimit::increase_nofile_limit(1 << 16);
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let output: Box<dyn AsyncRead + Send + Unpin> = match child.stdout.take() {
            Some(stdout) => Box::new(stdout),
            None => Box::new(child.stderr.take().unwrap()),
        };
        let (mut lines, mut greeting) = (BufReader::new(output).lines(), String::new());
        let url = loop {
            let line = tokio::time::timeout(TIMEOUT, lines.next_line()).await.unwrap().unwrap();
            let line = line.unwrap_or_else(|| panic!("it ended before listening: {greeting}"));
            greeting += &format!("{line}\n");
            if let Some((_, rest)) = line.split_once("listening on ") {
                break rest.split(' ').next().unwrap().trim_end_matches('.').to_owned();
            }
        };
        let (sender, printed) = watch::channel(String::new());
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                sender.send_modify(|printed| *printed += &format!("{line}\n"));
            }
        });
        Self { child, api: Api::new(url), greeting, printed }
    }

    /// Runs a client command against this server, and returns whether it succeeded and all that it printed.
    pub async fn run(&self, arguments: &[&str]) -> (bool, String) {
        let output = kupon(arguments).env("KUPON_URL", &self.url).output().await.unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    pub fn id(&self) -> u32 {
        self.child.id().unwrap()
    }

    pub fn signal(&self, signal: signal::Signal) {
        signal::kill(Pid::from_raw(self.id() as i32), signal).unwrap();
    }

    /// Stops it, and returns all that it printed.
    pub async fn log(mut self) -> String {
        self.signal(signal::SIGTERM);
        while self.printed.changed().await.is_ok() {}
        self.greeting + &self.printed.borrow()
    }

    pub async fn end_by(mut self, signal: signal::Signal) -> ExitStatus {
        self.signal(signal);
        self.child.wait().await.unwrap()
    }
}
