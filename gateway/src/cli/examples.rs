//! What `--help` shows below the flags. A test parses every line.

pub const KUPON: &str = "Examples:
  kupon demo                          # a marketplace to look around in
  kupon serve --data kupon-data       # your own node; its console is at /console/
  kupon import coupons audience.csv   # client commands read KUPON_URL and KUPON_KEY
  kupon help serve                    # a command's flags and examples";

pub const DEMO: &str = "Examples:
  kupon demo
  kupon demo --listen 127.0.0.1:8080 --nodes 1";

pub const SERVE: &str = "Examples:
  kupon serve --data kupon-data
  kupon serve --data /var/lib/kupon --listen 0.0.0.0:7340 --tls-cert chain.pem --tls-key key.pem
  kupon serve --fdb /etc/foundationdb/fdb.cluster --node a --listen 10.0.0.1:7340 --peer-listen 10.0.0.1:7341";

pub const IMPORT: &str = "Examples:
  kupon import coupon-types types.ndjson
  kupon import coupons audience.csv --type shoes50 --dry-run   # users, errors and the worst-case cost
  kupon import products catalog.csv.gz";

pub const CLUSTER: &str = "Examples:
  kupon cluster status
  kupon cluster rebalance --dry-run
  kupon cluster drain b
  kupon cluster move 17 a";

pub const BACKUP: &str = "Examples:
  kupon backup kupon.backup";

pub const RESTORE: &str = "Examples:
  kupon restore kupon.backup --data restored
  kupon restore kupon.backup --fdb /etc/foundationdb/fdb.cluster --data /var/lib/kupon";

pub const VERIFY: &str = "Examples:
  kupon verify
  kupon verify --url https://kupon.example:7340";

pub const COMPLETIONS: &str = "Examples:
  kupon completions bash > ~/.local/share/bash-completion/completions/kupon
  kupon completions zsh > ~/.zfunc/_kupon
  kupon completions fish > ~/.config/fish/completions/kupon.fish";

#[cfg(test)]
mod tests {
    use crate::cli::Command;
    use clap::{CommandFactory, Parser, error::ErrorKind};

    #[test]
    fn every_command_has_examples_that_parse() {
        let kupon = Command::command();
        for command in kupon.get_subcommands().chain([&kupon]) {
            let examples = command.get_after_help().unwrap_or_else(|| panic!("{command} has no examples")).to_string();
            for line in examples.lines().skip(1) {
                let parsed = Command::try_parse_from(line.split(['#', '>']).next().unwrap().split_whitespace());
                assert!(parsed.err().is_none_or(|error| error.kind() == ErrorKind::DisplayHelp), "{line}");
            }
        }
    }
}
