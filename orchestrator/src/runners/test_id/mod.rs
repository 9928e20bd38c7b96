//! The id of a test. Its runner divides it into file, class, function and parameters.

#[cfg(test)]
mod tests;

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::registry::{guess_kind, runner_of_kind};
use super::runner::{JunitNames, Runner, is_folder_of, without_copy_number};
use crate::project::config::{Config, RunnerKind, Suite};

/// The suite's prefix, and then the runner's own name for the test.
///
/// Two ids are equal if their text is, and files store only the text. `file`, `class` and
/// `function` each return a start of that text, which includes the suite's prefix.
#[derive(Clone)]
pub struct TestId {
    text: Arc<str>,
    naming: Naming,
}

/// The facts that are needed, beside the text of an id, to find the id's parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Naming {
    runner: RunnerKind,
    /// The length of the suite's prefix, in bytes.
    prefix_length: u32,
}

impl Naming {
    fn of(suite: &Suite) -> Self {
        Self {
            runner: suite.runner,
            prefix_length: suite.prefix.len() as u32,
        }
    }
}

impl TestId {
    /// The id of the test that the suite's runner calls `name`.
    pub fn new(suite: &Suite, name: &str) -> Self {
        Self {
            text: format!("{}{name}", suite.prefix).into(),
            naming: Naming::of(suite),
        }
    }

    /// An id from a stored file, with the naming that was stored beside it, if any.
    pub fn restore(text: &str, naming: Option<Naming>) -> Self {
        // A file may have been edited, so the stored length may not fit the text.
        match naming.filter(|naming| text.is_char_boundary(naming.prefix_length as usize)) {
            Some(naming) => Self {
                text: text.into(),
                naming,
            },
            None => Self::guess(text),
        }
    }

    /// Text that comes with no suite, such as a waiver or a key of the durations file, as the
    /// project would read it.
    ///
    /// A command's id belongs to its suite. For other text, the suites with the longest matching
    /// prefix decide. If their runners differ, the look of the name does.
    pub fn in_project(config: &Config, text: &str) -> Self {
        if let Some(suite) = config.suite_of_command(text) {
            return Self::new(suite, suite.without_prefix(text));
        }
        let owners = || {
            config
                .suites
                .values()
                .filter(|suite| text.starts_with(&suite.prefix))
        };
        let Some(longest) = owners().max_by_key(|suite| suite.prefix.len()) else {
            return Self::guess(text);
        };
        let mut naming = Naming::of(longest);
        if owners().any(|suite| suite.runner != longest.runner) {
            naming.runner = guess_kind(longest.without_prefix(text));
        }
        Self {
            text: text.into(),
            naming,
        }
    }

    /// Text with no project to ask, such as the input of `split`, read by its look alone.
    pub fn guess(text: &str) -> Self {
        Self {
            text: text.into(),
            naming: Naming {
                runner: guess_kind(text),
                prefix_length: 0,
            },
        }
    }

    /// The naming that a file must store beside the text, or `None` if [`Self::guess`] finds the
    /// same parts without it.
    pub fn naming_to_store(&self) -> Option<Naming> {
        let guessed = Self::guess(&self.text);
        let is_guessable =
            guessed.file() == self.file() && guessed.junit_names() == self.junit_names();
        if is_guessable {
            None
        } else {
            Some(self.naming)
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The runner's own name for the test: the id without the suite's prefix.
    pub fn name(&self) -> &str {
        &self.text[self.naming.prefix_length as usize..]
    }

    /// The test's file, or its Rust binary.
    pub fn file(&self) -> &str {
        self.with_prefix(self.runner().file(self.name()))
    }

    /// `file::Class`, with the outermost class where classes nest.
    pub fn class(&self) -> Option<&str> {
        let class = self.runner().class(self.name())?;
        Some(self.with_prefix(class))
    }

    /// The id without its parameters.
    pub fn function(&self) -> &str {
        self.with_prefix(self.runner().function(self.name()))
    }

    /// The groups whose set-up the test shares with others: its file, and then its class.
    pub fn setup_groups(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.file()).chain(self.class())
    }

    /// The classes or modules around the test, outermost first, and then its function. Each is a
    /// bare name.
    pub fn scopes(&self) -> impl Iterator<Item = &str> {
        let inside_file = &self.function()[self.file().len()..];
        let inside_file = inside_file.strip_prefix(' ').unwrap_or(inside_file);
        inside_file.split("::").filter(|scope| !scope.is_empty())
    }

    /// The id without the `[#2]` that tells apart tests to which the runner gave one name.
    pub fn without_copy_number(&self) -> &str {
        without_copy_number(&self.text)
    }

    /// The names that cover the test, narrowest first: its id, its function, each class or module,
    /// and its file.
    pub fn covering_names(&self) -> impl Iterator<Item = &str> {
        self.runner()
            .covering_names(self.name())
            .into_iter()
            .map(|name| self.with_prefix(name))
    }

    /// The folders that hold the test's file, innermost first.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        let file = self.file();
        file.rmatch_indices('/').map(|(end, _)| &file[..end])
    }

    /// Whether `name` is one of [`Self::covering_names`], or a folder that holds the test.
    pub fn is_covered_by(&self, name: &str) -> bool {
        if is_folder_of(name, &self.text) {
            return true;
        }
        self.text.starts_with(name) && self.covering_names().any(|outer| outer == name)
    }

    /// Reads another test's id by the same rules as this one, where both are known to be of one
    /// suite.
    pub fn sibling(&self, text: &str) -> Self {
        Self::restore(text, Some(self.naming))
    }

    pub fn junit_names(&self) -> JunitNames {
        let (file, rest) = self.text.split_at(self.file().len());
        self.runner().junit_names(file, rest)
    }

    fn runner(&self) -> &'static dyn Runner {
        runner_of_kind(self.naming.runner)
    }

    /// Puts the suite's prefix in front of `start`, which must be the beginning of [`Self::name`].
    fn with_prefix(&self, start: &str) -> &str {
        &self.text[..self.naming.prefix_length as usize + start.len()]
    }
}

/// Whether one name covers another, where neither comes with a suite: an entry, a file or a row of
/// an earlier report.
pub fn name_covers(outer: &str, name: &str) -> bool {
    runner_of_kind(guess_kind(name)).covers(outer, name)
}

impl Deref for TestId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl Borrow<str> for TestId {
    fn borrow(&self) -> &str {
        &self.text
    }
}

impl From<&TestId> for String {
    fn from(id: &TestId) -> Self {
        id.as_str().to_owned()
    }
}

impl PartialEq for TestId {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for TestId {}

impl PartialEq<&str> for TestId {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl PartialOrd for TestId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for TestId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl Hash for TestId {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.as_str().hash(hasher);
    }
}

impl fmt::Display for TestId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self.as_str(), formatter)
    }
}

impl fmt::Debug for TestId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), formatter)
    }
}

impl Serialize for TestId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

/// A report stores no naming, so the ids that are read from one are guessed.
impl<'de> Deserialize<'de> for TestId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Ok(Self::guess(&text))
    }
}
