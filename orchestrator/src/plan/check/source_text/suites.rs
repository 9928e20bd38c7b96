//! Finds the suites that an entry or waiver may refer to, and reads the entry as such a suite does.

use crate::project::config::{Config, Suite};
use crate::project::python::sources::SuitePath;
use crate::project::syntax::selector::LineStart;
use crate::runners::query::Query;
use crate::runners::registry::runner_of;
use crate::runners::selector::path_of;

/// A suite together with its name in the project file.
#[derive(Clone, Copy)]
pub struct NamedSuite<'c> {
    pub name: &'c str,
    pub config: &'c Suite,
}

/// Returns the suites that may hold an entry's tests.
pub fn suites_of_entry<'c>(config: &'c Config, entry_text: &str) -> Vec<NamedSuite<'c>> {
    config
        .suites_for(entry_text)
        .into_iter()
        .map(|name| NamedSuite::new(config, name))
        .filter(|suite| suite.may_hold(entry_text))
        .collect()
}

/// Returns the suites that may hold a waived test. Unlike an entry, a waiver applies to the ids of
/// any suite, whatever the suite's `match` says.
pub fn suites_of_waiver<'c>(config: &'c Config, waived_name: &str) -> Vec<NamedSuite<'c>> {
    config
        .suites
        .keys()
        .map(|name| NamedSuite::new(config, name))
        .filter(|suite| waived_name.starts_with(&suite.config.prefix))
        .filter(|suite| suite.may_hold(waived_name))
        .collect()
}

impl<'c> NamedSuite<'c> {
    pub fn new(config: &'c Config, name: &'c str) -> Self {
        Self {
            name,
            config: &config.suites[name],
        }
    }

    /// Whether test names start with a file's path. If not, no file's text can disprove a name.
    pub fn names_are_paths(self) -> bool {
        runner_of(self.config).names_are_paths()
    }

    pub fn path(self, path: &str) -> SuitePath {
        SuitePath::new(self.name, path)
    }

    /// Parses an entry, which may be a test's id or a selector.
    ///
    /// Without a collection, the text after a test's `[` must be taken for its parameters, even if
    /// it looks like options. The query then names the test with empty brackets.
    pub fn parse_entry(self, entry_text: &str) -> Result<Query, String> {
        if let Some((function, _)) = self.config.without_prefix(entry_text).split_once('[')
            && function.contains("::")
            && !function.contains([' ', '"', '\'', '*', '?'])
        {
            return Ok(Query::of_name(&format!("{function}[]")));
        }
        runner_of(self.config).parse_entry(self.config, entry_text)
    }

    /// A suite whose test names are not paths cannot hold a Python file, though a command may be
    /// named like one.
    fn may_hold(self, text: &str) -> bool {
        let start = LineStart::of(text);
        let text = start.first_path.as_deref().unwrap_or(text);
        let first_argument = path_of(text).split(' ').next().unwrap_or_default();
        self.names_are_paths()
            || !(start.names_pytest || first_argument.ends_with(".py"))
            || runner_of(self.config).selects_declared_test(self.config, text)
    }
}
