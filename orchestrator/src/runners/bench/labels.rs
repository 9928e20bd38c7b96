//! The labels under which `benchmark_serving` prints its figures, and the metrics that they become.
//!
//! The built-in client prints the same labels, so that one parser reads the output of any client.

pub const SUCCESSFUL_REQUESTS: &str = "Successful requests";
pub const FAILED_REQUESTS: &str = "Failed requests";

/// A rate, for which higher is better.
pub struct Throughput {
    pub metric_name: &'static str,
    /// The label without its unit.
    title: &'static str,
    pub unit: &'static str,
}

impl Throughput {
    pub fn label(&self) -> String {
        format!("{} ({})", self.title, self.unit)
    }
}

pub const REQUEST_THROUGHPUT: Throughput = Throughput {
    metric_name: "seq_throughput",
    title: "Request throughput",
    unit: "req/s",
};
pub const OUTPUT_THROUGHPUT: Throughput = Throughput {
    metric_name: "token_throughput",
    title: "Output token throughput",
    unit: "tok/s",
};
pub const TOTAL_THROUGHPUT: Throughput = Throughput {
    metric_name: "total_token_throughput",
    title: "Total Token throughput",
    unit: "tok/s",
};
pub const USER_THROUGHPUT: Throughput = Throughput {
    metric_name: "user_throughput",
    title: "User throughput",
    unit: "tok/s",
};

/// Time to first token.
pub const TTFT: &str = "TTFT";
/// Time per output token, after the first.
pub const TPOT: &str = "TPOT";
/// Inter-token latency: the time between two events of a stream.
pub const ITL: &str = "ITL";
/// End-to-end latency: the time that a whole request takes.
pub const E2EL: &str = "E2EL";

pub const MEAN: &str = "Mean";
pub const MEDIAN: &str = "Median";
pub const P99: &str = "P99";

/// The label of one statistic of one latency, such as `Mean TTFT (ms)`.
pub fn latency_label(statistic: &str, latency: &str) -> String {
    format!("{statistic} {latency} (ms)")
}

/// The mean number of tokens that a step of speculative decoding yields.
pub const ACCEPTANCE_LENGTH: &str = "Mean Avg Decoded Tokens per Iter";
