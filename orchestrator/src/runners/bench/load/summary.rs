//! Computes and prints a load's figures, with the definitions and labels of `benchmark_serving`.

use std::collections::BTreeMap;
use std::fmt::{self, Formatter};
use std::time::Duration;

use super::client::{Answer, RequestResult};
use crate::runners::bench::labels::{
    E2EL, FAILED_REQUESTS, ITL, MEAN, MEDIAN, OUTPUT_THROUGHPUT, P99, REQUEST_THROUGHPUT,
    SUCCESSFUL_REQUESTS, TOTAL_THROUGHPUT, TPOT, TTFT, USER_THROUGHPUT, latency_label,
};

/// The results of all requests of a load. `Display` gives the table of figures.
pub struct Summary {
    answers: Vec<Answer>,
    /// How many requests failed for each cause.
    pub failures: BTreeMap<String, usize>,
    /// How long the whole load took.
    seconds: f64,
}

impl Summary {
    pub fn new(results: Vec<RequestResult>, duration: Duration) -> Self {
        let mut summary = Self {
            answers: Vec::new(),
            failures: BTreeMap::new(),
            seconds: duration.as_secs_f64(),
        };
        for result in results {
            match result {
                Ok(answer) => summary.answers.push(answer),
                Err(cause) => *summary.failures.entry(cause).or_default() += 1,
            }
        }
        summary
    }

    fn write_throughputs(&self, f: &mut Formatter) -> fmt::Result {
        let mut input_tokens = 0.0;
        let mut output_tokens = 0.0;
        let mut sum_of_user_rates = 0.0;
        for answer in &self.answers {
            input_tokens += answer.prompt_tokens as f64;
            output_tokens += answer.output_tokens as f64;
            sum_of_user_rates += answer.output_tokens as f64 * 1000.0 / end_to_end_ms(answer);
        }
        write_figure(f, "Benchmark duration (s)", self.seconds)?;
        write_count(f, "Total input tokens", input_tokens)?;
        write_count(f, "Total generated tokens", output_tokens)?;

        let requests = self.answers.len() as f64;
        let all_tokens = input_tokens + output_tokens;
        write_figure(f, &REQUEST_THROUGHPUT.label(), requests / self.seconds)?;
        write_figure(f, &OUTPUT_THROUGHPUT.label(), output_tokens / self.seconds)?;
        write_figure(f, &TOTAL_THROUGHPUT.label(), all_tokens / self.seconds)?;
        write_figure(f, &USER_THROUGHPUT.label(), sum_of_user_rates / requests)
    }

    fn write_latencies(&self, f: &mut Formatter) -> fmt::Result {
        let mut ttft = Vec::new();
        let mut tpot = Vec::new();
        let mut itl = Vec::new();
        let mut e2el = Vec::new();
        for answer in &self.answers {
            let first = milliseconds(answer.arrivals[0]);
            let last = end_to_end_ms(answer);
            ttft.push(first);
            if answer.output_tokens > 1 {
                tpot.push((last - first) / (answer.output_tokens - 1) as f64);
            }
            for pair in answer.arrivals.windows(2) {
                itl.push(milliseconds(pair[1]) - milliseconds(pair[0]));
            }
            e2el.push(last);
        }
        write_statistics(f, TTFT, ttft)?;
        write_statistics(f, TPOT, tpot)?;
        write_statistics(f, ITL, itl)?;
        write_statistics(f, E2EL, e2el)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let failed: usize = self.failures.values().sum();
        write_count(f, SUCCESSFUL_REQUESTS, self.answers.len() as f64)?;
        write_count(f, FAILED_REQUESTS, failed as f64)?;
        if self.answers.is_empty() {
            return Ok(());
        }
        self.write_throughputs(f)?;
        self.write_latencies(f)
    }
}

fn write_count(f: &mut Formatter, label: &str, count: f64) -> fmt::Result {
    write_line(f, label, format_args!("{count:.0}"))
}

fn write_figure(f: &mut Formatter, label: &str, value: f64) -> fmt::Result {
    write_line(f, label, format_args!("{value:.4}"))
}

fn write_line(f: &mut Formatter, label: &str, value: fmt::Arguments) -> fmt::Result {
    let label = format!("{label}:");
    writeln!(f, "{label:<40} {value}")
}

fn write_statistics(f: &mut Formatter, latency: &str, values_ms: Vec<f64>) -> fmt::Result {
    let statistics = Statistics::of(values_ms);
    write_figure(f, &latency_label(MEAN, latency), statistics.mean)?;
    write_figure(f, &latency_label(MEDIAN, latency), statistics.median)?;
    write_figure(f, &latency_label(P99, latency), statistics.p99)
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

fn end_to_end_ms(answer: &Answer) -> f64 {
    milliseconds(answer.arrivals[answer.arrivals.len() - 1])
}

#[derive(Default)]
struct Statistics {
    mean: f64,
    median: f64,
    p99: f64,
}

impl Statistics {
    /// If there are no values, all statistics are 0.
    fn of(mut values: Vec<f64>) -> Self {
        if values.is_empty() {
            return Self::default();
        }
        values.sort_by(f64::total_cmp);
        Self {
            mean: values.iter().sum::<f64>() / values.len() as f64,
            median: quantile(&values, 0.5),
            p99: quantile(&values, 0.99),
        }
    }
}

/// Interpolates between the two nearest values, as NumPy's `percentile` does.
fn quantile(sorted_values: &[f64], fraction: f64) -> f64 {
    let rank = fraction * (sorted_values.len() - 1) as f64;
    let below = sorted_values[rank.floor() as usize];
    let above = sorted_values[rank.ceil() as usize];
    below + (above - below) * rank.fract()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runners::bench::client_output::ClientOutput;
    use crate::runners::bench::samples::{Features, Samples};

    #[test]
    fn known_arrivals_give_figures_that_the_parser_reads_back() {
        let answer = |times: &[u64], output_tokens| {
            let arrivals = times.iter().copied().map(Duration::from_millis).collect();
            Ok(Answer {
                arrivals,
                prompt_tokens: 10,
                output_tokens,
            })
        };
        // The second answer has two tokens in each event after its first. The third answer has
        // only one token, and so no TPOT.
        let answers = vec![
            answer(&[100, 110, 200], 3),
            answer(&[200, 220, 500], 5),
            answer(&[1000], 1),
        ];
        let output = Summary::new(answers, Duration::from_secs(2)).to_string();
        let mut samples = Samples::new(Features {
            streaming: true,
            speculative_decoding: false,
        });
        samples.add(&ClientOutput::parse(&output)).unwrap();
        let metrics = samples.into_metrics();
        for (name, value) in [
            ("seq_throughput", 1.5),
            ("token_throughput", 4.5),
            ("total_token_throughput", 19.5),
            ("user_throughput", 8.6667),
            ("mean_ttft", 433.3333),
            ("median_ttft", 200.0),
            ("p99_ttft", 984.0),
            ("mean_tpot", 62.5),
            ("mean_itl", 100.0),
            ("median_itl", 55.0),
            ("p99_e2el", 990.0),
        ] {
            assert_eq!(metrics.cases[""][name].samples, [value], "{name}");
        }
    }
}
