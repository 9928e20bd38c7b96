//! A load's figures, as `benchmark_serving` defines and labels them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::request::Answer;
use crate::runners::bench::labels::{FAILED, LATENCIES, STATISTICS, SUCCEEDED, THROUGHPUTS};

pub struct Summary {
    answers: Vec<Answer>,
    /// How many requests failed for each cause.
    pub failures: BTreeMap<String, usize>,
    seconds: f64,
}

impl Summary {
    pub fn of(results: Vec<Result<Answer, String>>, took: Duration) -> Self {
        let mut summary = Self {
            answers: Vec::new(),
            failures: BTreeMap::new(),
            seconds: took.as_secs_f64(),
        };
        for result in results {
            match result {
                Ok(answer) => summary.answers.push(answer),
                Err(cause) => *summary.failures.entry(cause).or_default() += 1,
            }
        }
        summary
    }

    /// In milliseconds, in the order of [`LATENCIES`].
    fn latencies(&self) -> [Vec<f64>; 4] {
        let [mut ttft, mut tpot, mut itl, mut e2el]: [Vec<f64>; 4] = Default::default();
        for Answer {
            arrivals,
            output_tokens,
            ..
        } in &self.answers
        {
            let times = Vec::from_iter(arrivals.iter().map(|time| time.as_secs_f64() * 1000.0));
            let (first, last) = (times[0], times[times.len() - 1]);
            ttft.push(first);
            tpot.extend((*output_tokens > 1).then(|| (last - first) / (output_tokens - 1) as f64));
            itl.extend(times.windows(2).map(|pair| pair[1] - pair[0]));
            e2el.push(last);
        }
        [ttft, tpot, itl, e2el]
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut line = |label: &str, value: f64, places: usize| {
            writeln!(f, "{:<40} {value:.places$}", format!("{label}:"))
        };
        let total = |count: fn(&Answer) -> u64| {
            self.answers
                .iter()
                .map(|answer| count(answer) as f64)
                .sum::<f64>()
        };
        let requests = self.answers.len() as f64;
        line(SUCCEEDED, requests, 0)?;
        line(FAILED, self.failures.values().sum::<usize>() as f64, 0)?;
        if self.answers.is_empty() {
            return Ok(());
        }
        let (input, output) = (
            total(|answer| answer.prompt_tokens),
            total(|answer| answer.output_tokens),
        );
        line("Benchmark duration (s)", self.seconds, 4)?;
        line("Total input tokens", input, 0)?;
        line("Total generated tokens", output, 0)?;
        let latencies = self.latencies();
        let per_user = self
            .answers
            .iter()
            .zip(&latencies[3])
            .map(|(one, ms)| one.output_tokens as f64 * 1000.0 / ms);
        let [by_request, by_output, by_both] =
            [requests, output, input + output].map(|count| count / self.seconds);
        let rates = [
            by_request,
            by_output,
            by_both,
            per_user.sum::<f64>() / requests,
        ];
        for ((_, label, unit), rate) in THROUGHPUTS.into_iter().zip(rates) {
            line(&format!("{label} ({unit})"), rate, 4)?;
        }
        for (latency, values) in LATENCIES.into_iter().zip(latencies) {
            for (statistic, value) in STATISTICS.into_iter().zip(statistics(values)) {
                line(&format!("{statistic} {latency} (ms)"), value, 4)?;
            }
        }
        Ok(())
    }
}

/// In the order of [`STATISTICS`], and 0 for no values. Percentiles interpolate, as NumPy's do.
fn statistics(mut values: Vec<f64>) -> [f64; 3] {
    let Some(last) = values.len().checked_sub(1) else {
        return [0.0; 3];
    };
    values.sort_by(f64::total_cmp);
    let percentile = |share: f64| {
        let rank = share * last as f64;
        let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
        below + (above - below) * rank.fract()
    };
    [
        values.iter().sum::<f64>() / values.len() as f64,
        percentile(0.5),
        percentile(0.99),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runners::bench::labels::Samples;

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
        // The second has two tokens in each later event, and the third has no TPOT.
        let answers = vec![
            answer(&[100, 110, 200], 3),
            answer(&[200, 220, 500], 5),
            answer(&[1000], 1),
        ];
        let mut samples = Samples::new(true, false);
        samples
            .add(&Summary::of(answers, Duration::from_secs(2)).to_string())
            .unwrap();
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
            assert_eq!(samples.metrics().cases[""][name].samples, [value], "{name}");
        }
    }
}
