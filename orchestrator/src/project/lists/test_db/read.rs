//! Parses a list file, which has one of three shapes.
//!
//! - TensorRT-LLM's test-db YAML: `version: 0.0.1`, and then contexts, each a list of blocks.
//! - TensorRT-LLM's other YAML shape, `tests: [{case: ...}]`.
//! - Plain text in a `.txt` file, with one entry a line.
//!
//! A file of the last two shapes is a single context, named after the file, with no condition.

use std::path::Path;

use super::lists::{Block, Context, Lists};
use crate::error::Diagnostic;
use crate::project::lists::condition::{Condition, GROUPS};
use crate::project::lists::entry::{Entry, without_comment};
use crate::project::lists::mako::check_no_mako;
use crate::project::syntax::source::{Source, fail_if_any};
use crate::project::syntax::yaml::{self, Node, Pair, Value};

impl Lists {
    /// Parses one file and adds its contexts.
    pub fn add(&mut self, file: &str, text: &str) -> Result<(), Vec<Diagnostic>> {
        let source = Source::new(file, text);
        check_no_mako(&source)?;
        let mut reader = ListReader {
            source: &source,
            errors: Vec::new(),
        };
        let contexts = if file.to_lowercase().ends_with(".txt") {
            reader.read_plain_text()?
        } else {
            reader.read_yaml()?
        };
        let mut errors = reader.errors;
        for (name, context) in contexts {
            if let Some(earlier) = self.contexts.get(&name) {
                let other_file = &earlier.location.file;
                let message = format!("the context `{name}` is also in {other_file}");
                let error = Diagnostic::new(message).at(context.location);
                errors.push(error.help("join the two, or rename one"));
            } else {
                self.contexts.insert(name, context);
            }
        }
        fail_if_any(errors)
    }
}

/// The contexts of one file, each with its name.
type NamedContexts = Vec<(String, Context)>;

/// Reads one file. After a mistake it goes on where it can, so that one run reports them all.
struct ListReader<'a> {
    source: &'a Source<'a>,
    errors: Vec<Diagnostic>,
}

impl ListReader<'_> {
    fn read_plain_text(&mut self) -> Result<NamedContexts, Vec<Diagnostic>> {
        self.source.check_not_corrupted()?;
        let entries = self
            .source
            .lines()
            .filter_map(|(line, text)| self.read_entry(text, line))
            .collect();
        Ok(self.single_context(entries))
    }

    fn read_yaml(&mut self) -> Result<NamedContexts, Vec<Diagnostic>> {
        let root = yaml::parse(self.source, &mut self.errors)?;
        let Some(pairs) = root.map() else {
            let message = format!("expected a test list, found {}", root.describe());
            let help = "a list has `version: 0.0.1`, and then its contexts";
            return Err(vec![self.source.error(root.line, message).help(help)]);
        };
        if let Some(cases) = find_cases(&root) {
            return Ok(self.read_cases(cases));
        }
        if root.get("version").and_then(Node::text) != Some("0.0.1") {
            let line = root.line_of(&["version"]);
            let message = "the list's `version` must be 0.0.1";
            self.report(line, message, "write `version: 0.0.1`");
        }
        let mut contexts = Vec::new();
        for pair in pairs {
            if &*pair.key != "version" {
                contexts.push((pair.key.to_string(), self.read_context(pair)));
            }
        }
        Ok(contexts)
    }

    /// Reads the items of `tests:`. Each is a map with the key `case`, or else a bare entry.
    fn read_cases(&mut self, cases: &[Node]) -> NamedContexts {
        let entries = cases
            .iter()
            .map(|item| item.get("case").unwrap_or(item))
            .filter_map(|item| self.read_item(item))
            .collect();
        self.single_context(entries)
    }

    /// Puts the entries into a block that always matches, in a context named by the file's stem.
    fn single_context(&self, entries: Vec<Entry>) -> NamedContexts {
        let stem = Path::new(&*self.source.file)
            .file_stem()
            .unwrap_or_default();
        let whole_file = self.source.location(0);
        let block = Block {
            location: whole_file.clone(),
            condition: Condition::default(),
            entries,
        };
        let context = Context {
            location: whole_file,
            blocks: vec![block],
        };
        vec![(stem.to_string_lossy().into_owned(), context)]
    }

    fn read_context(&mut self, pair: &Pair) -> Context {
        let blocks = if let Some(nodes) = pair.node.list() {
            nodes
                .iter()
                .filter_map(|node| self.read_block(node))
                .collect()
        } else {
            let name = &pair.key;
            let found = pair.node.describe();
            let message = format!("the context `{name}` must be a list of blocks, not {found}");
            self.report(pair.line, message, "start each block with `- condition:`");
            Vec::new()
        };
        Context {
            location: self.source.location(pair.line),
            blocks,
        }
    }

    fn read_block(&mut self, block: &Node) -> Option<Block> {
        let Some(pairs) = block.map() else {
            let found = block.describe();
            let message = format!("expected a block with `condition` and `tests`, found {found}");
            let help = "indent an entry under its block's `tests:`";
            self.report(block.line, message, help);
            return None;
        };
        self.report_misplaced_groups(pairs);

        let help = "`condition` is a map; `condition: {}` always matches";
        let groups = self.required_key(block, "condition", Node::map, help);
        let condition = Condition::read(groups, self.source, &mut self.errors);

        let help = "`tests` is a list; `tests: []` is an empty one";
        let items = self.required_key(block, "tests", Node::list, help);
        let entries = items
            .iter()
            .filter_map(|item| self.read_item(item))
            .collect();

        Some(Block {
            location: self.source.location(block.line),
            condition,
            entries,
        })
    }

    /// A block may have unknown keys, as in TensorRT-LLM. But `terms`, `ranges` or `wildcards`
    /// directly in a block is a wrongly indented condition, which would silently be ignored.
    fn report_misplaced_groups(&mut self, block: &[Pair]) {
        for pair in block {
            let key = &*pair.key;
            if GROUPS.contains(&key) {
                let message = format!("`{key}` is outside the block's condition");
                self.report(pair.line, message, "indent it under `condition:`");
            }
        }
    }

    /// The contents of a block's key, as `contents_of` finds them. If the key is missing or has the
    /// wrong type, this reports an error and returns an empty slice.
    fn required_key<'n, T>(
        &mut self,
        block: &'n Node,
        key: &str,
        contents_of: fn(&Node) -> Option<&[T]>,
        help: &str,
    ) -> &'n [T] {
        let Some(node) = block.get(key) else {
            self.report(block.line, format!("the block has no `{key}`"), help);
            return &[];
        };
        let Some(contents) = contents_of(node) else {
            let message = format!("`{key}` holds {}", node.describe());
            self.report(block.line_of(&[key]), message, help);
            return &[];
        };
        contents
    }

    /// Reads an item of a YAML list as an entry.
    fn read_item(&mut self, item: &Node) -> Option<Entry> {
        if item.is_null() {
            let help = "remove the `-`, or put the `#` before it";
            self.report(item.line, "an empty list item", help);
            return None;
        }
        let message = match &item.value {
            Value::Scalar { text, plain: true } => {
                let text = restore_text_after_hash(text, self.source.line(item.line));
                return self.read_entry(text, item.line);
            }
            Value::Scalar { text, plain: false } => return self.read_entry(text, item.line),
            Value::Map(_) => {
                "this list item became a map, because YAML reads `: ` as the end of a key"
            }
            Value::List(_) => "this list item became a list, because it starts with `[` or `- `",
        };
        self.report(item.line, message, "put the whole entry in quotes");
        None
    }

    fn read_entry(&mut self, text: &str, line: u32) -> Option<Entry> {
        match Entry::parse(text, self.source.location(line)) {
            Ok(entry) => entry,
            Err(error) => {
                self.errors.push(error);
                None
            }
        }
    }

    fn report(&mut self, line: u32, message: impl Into<String>, help: &str) {
        let error = self.source.error(line, message);
        self.errors.push(error.help(help));
    }
}

/// The items of `tests:`, if the file has the shape `tests: [{case: ...}]`.
fn find_cases(root: &Node) -> Option<&[Node]> {
    let items = root.get("tests")?.list()?;
    let has_case = items.iter().any(|item| item.get("case").is_some());
    has_case.then_some(items)
}

/// YAML ends an unquoted value at ` #`, even inside a test's parameters, as in `t[x # y]`. This
/// finds the value in its line, and cuts the line again by the rule for comments in entries.
fn restore_text_after_hash<'t>(scalar: &'t str, line: &'t str) -> &'t str {
    if !line.contains('#') {
        return scalar;
    }
    let Some(start) = line.find(scalar) else {
        return scalar;
    };
    let after_scalar = &line[start + scalar.len()..];
    if !after_scalar.trim_start().starts_with('#') {
        return scalar;
    }
    let restored = without_comment(&line[start..]);
    if restored.len() > scalar.len() {
        restored
    } else {
        scalar
    }
}
