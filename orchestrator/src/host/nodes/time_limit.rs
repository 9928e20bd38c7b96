//! Asks Slurm how long the current job may still run.

use std::time::Duration;

use super::allocation::field;

/// Returns `None` outside a Slurm job, for a job without a limit, and if Slurm cannot be asked.
pub fn time_left_in_job() -> Option<Duration> {
    let job = std::env::var("SLURM_JOB_ID").ok()?;
    let command = duct::cmd("scontrol", ["--oneliner", "show", "job", &job]);
    time_left_in(&command.stderr_null().read().ok()?)
}

fn time_left_in(description: &str) -> Option<Duration> {
    let limit = parse_time(field(description, "TimeLimit")?)?;
    let used = parse_time(field(description, "RunTime")?)?;
    Some(limit.saturating_sub(used))
}

/// Reads `[DAYS-]HH:MM:SS`. Slurm writes a word if there is no limit.
fn parse_time(text: &str) -> Option<Duration> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let mut seconds = 0;
    for number in clock.split(':') {
        seconds = seconds * 60 + u64::from(number.parse::<u8>().ok()?);
    }
    let days = u64::from(days.parse::<u32>().ok()?);
    Some(Duration::from_secs(days * 24 * 3600 + seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_is_the_limit_less_the_run_time() {
        for (description, seconds) in [
            (
                "JobId=7 RunTime=00:00:05 TimeLimit=00:02:00 TimeMin=N/A",
                Some(115),
            ),
            ("RunTime=01:00:00 TimeLimit=2-01:00:00", Some(2 * 24 * 3600)),
            ("RunTime=00:02:10 TimeLimit=00:02:00", Some(0)),
            ("RunTime=00:00:05 TimeLimit=UNLIMITED", None),
            ("", None),
        ] {
            let expected = seconds.map(Duration::from_secs);
            assert_eq!(time_left_in(description), expected, "{description}");
        }
    }
}
