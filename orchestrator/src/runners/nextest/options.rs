//! Reads the options in a suite's `args`, which are those of `cargo nextest list`.

#[derive(Clone, Copy)]
pub struct Options<'a>(pub &'a [String]);

impl<'a> Options<'a> {
    /// Every value of an option, whether it is written `--name VALUE`, `--name=VALUE` or, for a short one, `-NVALUE`.
    pub fn all(self, name: &str) -> Vec<&'a str> {
        let is_short = !name.starts_with("--");
        let mut values = Vec::new();
        // What follows `--` is for the test binaries.
        let mut words = self
            .0
            .iter()
            .map(String::as_str)
            .take_while(|&word| word != "--");
        while let Some(word) = words.next() {
            match word.strip_prefix(name) {
                Some("") => values.extend(words.next()),
                Some(rest) => values.extend(rest.strip_prefix('=').or(is_short.then_some(rest))),
                None => {}
            }
        }
        values
    }

    pub fn one(self, name: &str) -> Option<&'a str> {
        self.all(name).pop()
    }

    pub fn profile(self) -> String {
        let given = self
            .one("--profile")
            .or_else(|| self.one("-P"))
            .map(str::to_owned);
        given
            .or_else(|| std::env::var("NEXTEST_PROFILE").ok())
            .unwrap_or_else(|| "default".to_owned())
    }

    pub fn asks_for_ignored(self) -> bool {
        self.0.iter().any(|word| {
            word.starts_with("--run-ignored") || word == "--ignored" || word == "--include-ignored"
        })
    }

    /// These options again, for another call of nextest.
    pub fn repeat(self, names: &[&str]) -> Vec<String> {
        let mut words = Vec::new();
        for name in names {
            words.extend(
                self.all(name)
                    .into_iter()
                    .map(|value| format!("{name}={value}")),
            );
        }
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_found_in_every_form() {
        let line = "--config a --config-file b --config=c=d -Pci -P=fast -P slow -- --config e";
        let words = Vec::from_iter(line.split(' ').map(str::to_owned));
        assert_eq!(Options(&words).all("--config"), ["a", "c=d"]);
        assert_eq!(Options(&words).all("-P"), ["ci", "fast", "slow"]);
        assert_eq!(
            Options(&words).repeat(&["--config-file", "--target"]),
            ["--config-file=b"]
        );
    }
}
