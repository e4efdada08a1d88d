//! The bounds that the operator sets, under `[limits]`.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub body_bytes: usize,
    /// The bodies of all the requests under way.
    pub bytes_in_flight: usize,
    pub json_nesting: usize,
    pub tools: usize,
    pub messages: usize,
    pub url_files: usize,
    pub tool_response_bytes: usize,
    pub file_bytes: usize,
    /// All the files that one run fetches, and all that it gives a model once they are converted.
    pub run_file_bytes: usize,
    /// For a tool that sets no `timeoutMs`.
    pub tool_timeout_ms: u64,
    pub calls_per_turn: usize,
    pub tool_rounds: u32,
    pub agent_depth: u32,
    /// All the descendants of one run.
    pub child_runs: u32,
    /// Time spent waiting does not count.
    pub run_timeout_ms: u64,
    /// How many background runs one node drives at once. Others wait their turn.
    pub background_runs: usize,
    /// How long a new run waits for a budget that other runs have reserved.
    pub budget_wait_ms: u64,
    pub connect_timeout_ms: u64,
    /// See [`Self::first_byte_timeout`].
    pub first_byte_timeout_ms: Option<u64>,
    pub silence_timeout_ms: u64,
    pub provider_retries: u32,
    pub provider_reply_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_bytes: 32 << 20,
            bytes_in_flight: 512 << 20,
            json_nesting: toolgate_wire::json::MAX_NESTING,
            tools: 1024,
            messages: 20_000,
            url_files: 20,
            tool_response_bytes: 1 << 20,
            file_bytes: 20 << 20,
            run_file_bytes: 128 << 20,
            tool_timeout_ms: 30_000,
            calls_per_turn: 64,
            tool_rounds: 16,
            agent_depth: 4,
            child_runs: 256,
            run_timeout_ms: 3_600_000,
            background_runs: 4096,
            budget_wait_ms: 8_000,
            connect_timeout_ms: 10_000,
            first_byte_timeout_ms: None,
            silence_timeout_ms: 180_000,
            provider_retries: 2,
            provider_reply_bytes: 64 << 20,
        }
    }
}

impl Limits {
    /// An unstreamed turn's first byte comes only when the model has finished, so by default it `may_take_long`.
    pub fn first_byte_timeout(&self, may_take_long: bool) -> std::time::Duration {
        let usual = if may_take_long { 1_800_000 } else { 300_000 };
        std::time::Duration::from_millis(self.first_byte_timeout_ms.unwrap_or(usual))
    }
}
