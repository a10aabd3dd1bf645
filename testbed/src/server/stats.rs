//! What a server says about its own work.

use std::time::Duration;

use redis::Value;

use super::Server;

/// An entry of the slow log.
#[derive(Clone, Debug)]
pub struct SlowCommand {
    /// How long the server spent on it.
    pub duration: Duration,
    /// The command and its arguments, as the server abridged them.
    pub command: String,
}

impl Server {
    /// One field of `INFO`, such as `"role"` or `"evicted_keys"`.
    pub fn info(&self, field: &str) -> Option<String> {
        // Sentinel closes every client's connection when it changes a server's role.
        let ask = ["INFO", "all"];
        let info: String = self.try_query(&ask).unwrap_or_else(|_| self.query(&ask));
        info.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned()))
    }

    /// How often a command ran since [`reset_stats`](Self::reset_stats), within scripts too.
    /// Subcommands count towards their parent, such as `"client"`.
    pub fn command_calls(&self, name: &str) -> u64 {
        let stats: String = self.query(&["INFO", "commandstats"]);
        let calls = stats.lines().filter_map(|line| {
            let (command, rest) = line.strip_prefix("cmdstat_")?.split_once(":calls=")?;
            let calls: u64 = rest.split(',').next()?.parse().ok()?;
            command.split('|').next()?.eq_ignore_ascii_case(name).then_some(calls)
        });
        calls.sum()
    }

    /// Zeroes the counters and empties the slow log.
    pub fn reset_stats(&self) {
        self.run(&["SLOWLOG", "RESET"]);
        self.run(&["CONFIG", "RESETSTAT"]);
    }

    /// How many clients are connected, besides the one that asks.
    pub fn client_count(&self) -> u64 {
        self.number("connected_clients") - 1
    }

    /// The bytes that the server has allocated.
    pub fn used_memory(&self) -> u64 {
        self.number("used_memory")
    }

    /// The slowest command since [`reset_stats`](Self::reset_stats), if any took over 1 ms.
    pub fn slowest_command(&self) -> Option<SlowCommand> {
        let entries: Vec<Vec<Value>> = self.query(&["SLOWLOG", "GET", "1000000"]);
        let commands = entries.iter().map(|entry| parse_slow(entry).expect("a slow log entry"));
        commands.max_by_key(|command| command.duration)
    }

    fn number(&self, field: &str) -> u64 {
        self.info(field).and_then(|text| text.parse().ok()).expect("a number in INFO")
    }
}

fn parse_slow(entry: &[Value]) -> Option<SlowCommand> {
    let words: Vec<Vec<u8>> = redis::from_redis_value_ref(entry.get(3)?).ok()?;
    Some(SlowCommand {
        duration: Duration::from_micros(redis::from_redis_value_ref(entry.get(2)?).ok()?),
        command: String::from_utf8_lossy(&words.join(&b' ')).into_owned(),
    })
}
