//! Reads the files of a checkout as text, where a file that cannot be read is no error.

use std::path::{Path, PathBuf};

use crate::error::Location;
use crate::host::files::shown;
use crate::host::text::decode;
use crate::project::Project;

impl Project {
    pub fn in_suite(&self, suite: &str, path: &str) -> PathBuf {
        self.root
            .join(&self.config.suites[suite].root)
            .join(path)
            .components()
            .collect()
    }

    /// The line of the project file that defines a stage or suite.
    pub fn location_of(&self, section: &str, key: &str) -> Location {
        let text = self.file.as_deref().and_then(text_of).unwrap_or_default();
        let is_key = |line: &str, key: &str| {
            line.trim_start()
                .replace(['"', '\''], "")
                .starts_with(&format!("{key}:"))
        };
        let mut lines = (1..)
            .zip(text.lines())
            .skip_while(|(_, line)| !is_key(line, section))
            .peekable();
        let first = lines.peek().copied();
        let (line, text) = lines
            .find(|(_, line)| is_key(line, key))
            .or(first)
            .unwrap_or_default();
        let file = self
            .file
            .as_ref()
            .map_or(".".to_owned(), |file| shown(file, &self.root));
        Location {
            file: file.into(),
            line,
            text: text.to_owned(),
        }
    }
}

/// With line endings as Python reads them.
pub fn text_of(file: &Path) -> Option<String> {
    let text = decode(&std::fs::read(file).ok()?).text.into_owned();
    Some(if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text
    })
}

pub fn mentions(file: &Path, words: &[&str]) -> bool {
    text_of(file).is_some_and(|text| words.iter().any(|word| text.contains(word)))
}
