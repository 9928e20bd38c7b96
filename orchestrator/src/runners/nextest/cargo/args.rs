//! Reads the options in a suite's `args`, which are those of `cargo nextest list`.

/// The `args` of a Rust suite.
#[derive(Clone, Copy)]
pub struct SuiteArgs<'a>(&'a [String]);

impl<'a> SuiteArgs<'a> {
    pub fn new(args: &'a [String]) -> Self {
        Self(args)
    }

    pub fn iter(self) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(String::as_str)
    }

    /// Every value of an option, whether it is written `--name VALUE`, `--name=VALUE` or, for a
    /// short option, `-NVALUE`.
    pub fn values(self, option: &str) -> Vec<&'a str> {
        let is_short_option = !option.starts_with("--");
        let mut values = Vec::new();
        // The arguments after `--` are for the test binaries.
        let mut args = self.iter().take_while(|&arg| arg != "--");
        while let Some(arg) = args.next() {
            let Some(rest) = arg.strip_prefix(option) else {
                continue;
            };
            if rest.is_empty() {
                let Some(value) = args.next() else {
                    break;
                };
                values.push(value);
            } else if let Some(value) = rest.strip_prefix('=') {
                values.push(value);
            } else if is_short_option {
                values.push(rest);
            }
        }
        values
    }

    /// The value of an option. If the option is repeated, the last value wins.
    pub fn value(self, option: &str) -> Option<&'a str> {
        self.values(option).pop()
    }

    /// The name of the nextest profile to use.
    pub fn profile_name(self) -> String {
        match self.value("--profile").or_else(|| self.value("-P")) {
            Some(name) => name.to_owned(),
            None => std::env::var("NEXTEST_PROFILE").unwrap_or_else(|_| "default".to_owned()),
        }
    }

    /// Whether the arguments say what to do with `#[ignore]` tests.
    pub fn mention_ignored_tests(self) -> bool {
        self.iter().any(|arg| {
            arg.starts_with("--run-ignored") || arg == "--ignored" || arg == "--include-ignored"
        })
    }

    /// The given options with their values, as arguments for another call of Cargo or nextest.
    pub fn forward(self, options: &[&str]) -> Vec<String> {
        let mut args = Vec::new();
        for option in options {
            for value in self.values(option) {
                args.push(format!("{option}={value}"));
            }
        }
        args
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_found_in_every_form() {
        let line = "--config a --config-file b --config=c=d -Pci -P=fast -P slow -- --config e";
        let args: Vec<String> = line.split(' ').map(str::to_owned).collect();
        let args = SuiteArgs::new(&args);
        assert_eq!(args.values("--config"), ["a", "c=d"]);
        assert_eq!(args.values("-P"), ["ci", "fast", "slow"]);
        assert_eq!(
            args.forward(&["--config-file", "--target"]),
            ["--config-file=b"]
        );
    }
}
