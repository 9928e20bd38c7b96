//! Finds the line of the project file that holds a key, so that a message can point to it.

use super::project::Project;
use super::python_text::read_source_text;
use crate::error::Location;
use crate::host::files::display_relative;
use crate::project::syntax::source::Source;
use crate::project::syntax::yaml;

impl Project {
    /// The line that defines `key` in `section`, such as a stage in `stages`. For a top-level key,
    /// pass its name twice.
    ///
    /// Falls back to the line of the section, and then to the whole file.
    pub fn location_of_key(&self, section: &str, key: &str) -> Location {
        let file_name = match &self.file {
            Some(file) => display_relative(file, &self.root),
            None => ".".to_owned(),
        };
        let text = self
            .file
            .as_deref()
            .and_then(read_source_text)
            .unwrap_or_default();
        let (line_number, line) = find_key(&text, section, key).unwrap_or_default();
        Location {
            file: file_name.into(),
            line: line_number,
            text: line.to_owned(),
        }
    }

    /// The line of the value at a path of keys and list indexes, such as `["shared_paths", "0"]`.
    pub(super) fn location_of_value(&self, path: &[&str]) -> Option<Location> {
        let file = self.file.as_deref()?;
        let file_name = display_relative(file, &self.root);
        let text = read_source_text(file)?;
        let source = Source::new(&file_name, &text);
        let root = yaml::parse(&source, &mut Vec::new()).ok()?;
        Some(source.location(root.line_of(path)))
    }
}

/// Returns the number of the line, counted from 1, and its text.
fn find_key<'t>(text: &'t str, section: &str, key: &str) -> Option<(u32, &'t str)> {
    let mut from_section = (1..)
        .zip(text.lines())
        .skip_while(|(_, line)| !starts_with_key(line, section))
        .peekable();
    let section_line = from_section.peek().copied();
    let key_line = from_section.find(|(_, line)| starts_with_key(line, key));
    key_line.or(section_line)
}

fn starts_with_key(line: &str, key: &str) -> bool {
    let unquoted = line.trim_start().replace(['"', '\''], "");
    unquoted.starts_with(&format!("{key}:"))
}
