//! Test lists: TensorRT-LLM's test-db YAML, its `tests: [{case: ...}]` shape, and plain text.

use std::collections::HashSet;
use std::path::Path;

use indexmap::IndexMap;

use super::condition::{Absent, Condition, GROUPS};
use super::entry::{Entry, without_comment};
use super::facts::Facts;
use crate::error::{Diagnostic, Location};
use crate::project::syntax::nearest::choices;
use crate::project::syntax::source::{Source, none};
use crate::project::syntax::yaml::{self, Node, Pair, Value};

#[derive(Debug, Default)]
pub struct Lists {
    pub contexts: IndexMap<String, Context>,
    /// The files that should register themselves and do not, by id.
    pub unregistered: IndexMap<String, Location>,
}

#[derive(Debug)]
pub struct Context {
    pub location: Location,
    pub blocks: Vec<Block>,
}

#[derive(Debug)]
pub struct Block {
    pub location: Location,
    pub condition: Condition,
    pub entries: Vec<Entry>,
}

impl Lists {
    /// Adds the contexts of one file. A file of the shapes that name no context is one, named by its stem.
    pub fn add(&mut self, file: &str, text: &str) -> Result<(), Vec<Diagnostic>> {
        let source = Source::new(file, text);
        source.refuse_mako()?;
        let mut reader = Reader {
            source: &source,
            errors: Vec::new(),
        };
        let contexts = if file.to_lowercase().ends_with(".txt") {
            reader.plain_text()?
        } else {
            reader.yaml()?
        };
        for (name, context) in contexts {
            if let Some(Context {
                location: Location { file, .. },
                ..
            }) = self.contexts.get(&name)
            {
                let error = Diagnostic::new(format!("the context `{name}` is also in {file}"));
                reader.errors.push(
                    error
                        .at(context.location)
                        .help("join the two, or rename one"),
                );
            } else {
                self.contexts.insert(name, context);
            }
        }
        none(reader.errors)
    }

    pub fn context(&self, name: &str) -> Result<&Context, Diagnostic> {
        self.contexts.get(name).ok_or_else(|| {
            let help = choices(name, self.contexts.keys().map(String::as_str));
            Diagnostic::new(format!("no test list has the context `{name}`")).help(help)
        })
    }
}

/// The entries of the blocks that match, in order, each line once. Given `scopes`, entries for others are left out.
pub fn select<'a>(
    blocks: impl IntoIterator<Item = &'a Block>,
    facts: &Facts,
    absent: Absent,
    scopes: Option<&[String]>,
) -> Vec<&'a Entry> {
    let mut seen = HashSet::new();
    blocks
        .into_iter()
        .filter(|block| block.condition.matches(facts, absent))
        .flat_map(|block| &block.entries)
        .filter(|entry| {
            entry
                .scope
                .as_ref()
                .zip(scopes)
                .is_none_or(|(scope, scopes)| scopes.contains(scope))
        })
        .filter(|entry| seen.insert(entry.raw.as_str()))
        .collect()
}

type Contexts = Vec<(String, Context)>;

struct Reader<'a> {
    source: &'a Source<'a>,
    errors: Vec<Diagnostic>,
}

impl Reader<'_> {
    fn plain_text(&mut self) -> Result<Contexts, Vec<Diagnostic>> {
        self.source.refuse_damage()?;
        let entries = self
            .source
            .lines()
            .filter_map(|(line, text)| self.entry(text, line))
            .collect();
        Ok(self.whole_file(entries))
    }

    fn whole_file(&self, entries: Vec<Entry>) -> Contexts {
        let name = Path::new(&*self.source.file)
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let location = self.source.location(0);
        let block = Block {
            location: location.clone(),
            condition: Condition::default(),
            entries,
        };
        vec![(
            name,
            Context {
                location,
                blocks: vec![block],
            },
        )]
    }

    fn yaml(&mut self) -> Result<Contexts, Vec<Diagnostic>> {
        let root = yaml::parse(self.source, &mut self.errors)?;
        let Some(pairs) = root.map() else {
            let error = self.source.error(
                root.line,
                format!("expected a test list, found {}", root.describe()),
            );
            return Err(vec![
                error.help("a list has `version: 0.0.1`, and then its contexts"),
            ]);
        };
        let cases = root.get("tests").and_then(Node::list);
        if let Some(cases) =
            cases.filter(|cases| cases.iter().any(|item| item.get("case").is_some()))
        {
            let entries = cases
                .iter()
                .filter_map(|item| self.item(item.get("case").unwrap_or(item)))
                .collect();
            return Ok(self.whole_file(entries));
        }
        if root.get("version").and_then(Node::text) != Some("0.0.1") {
            self.report(
                root.line_of(&["version"]),
                "the list's `version` must be 0.0.1",
                "write `version: 0.0.1`",
            );
        }
        let contexts = pairs.iter().filter(|pair| &*pair.key != "version");
        Ok(contexts
            .map(|pair| (pair.key.to_string(), self.context(pair)))
            .collect())
    }

    fn context(
        &mut self,
        Pair {
            key, line, node, ..
        }: &Pair,
    ) -> Context {
        if node.list().is_none() {
            let message = format!(
                "the context `{key}` must be a list of blocks, not {}",
                node.describe()
            );
            self.report(*line, message, "start each block with `- condition:`");
        }
        let blocks = node
            .list()
            .unwrap_or_default()
            .iter()
            .filter_map(|block| self.block(block))
            .collect();
        Context {
            location: self.source.location(*line),
            blocks,
        }
    }

    fn block(&mut self, node: &Node) -> Option<Block> {
        let Some(pairs) = node.map() else {
            let message = format!(
                "expected a block with `condition` and `tests`, found {}",
                node.describe()
            );
            self.report(
                node.line,
                message,
                "indent an entry under its block's `tests:`",
            );
            return None;
        };
        // TensorRT-LLM allows other keys, but these would be a condition that silently does not count.
        for Pair { key, line, .. } in pairs.iter().filter(|pair| GROUPS.contains(&&*pair.key)) {
            self.report(
                *line,
                format!("`{key}` is outside the block's condition"),
                "indent it under `condition:`",
            );
        }
        let groups = self.required(
            node,
            "condition",
            Node::map,
            "a map; `condition: {}` always matches",
        );
        let condition = Condition::read(groups, self.source, &mut self.errors);
        let items = self.required(
            node,
            "tests",
            Node::list,
            "a list; `tests: []` is an empty one",
        );
        let entries = items.iter().filter_map(|item| self.item(item)).collect();
        Some(Block {
            location: self.source.location(node.line),
            condition,
            entries,
        })
    }

    fn required<'n, T>(
        &mut self,
        block: &'n Node,
        key: &str,
        read: fn(&Node) -> Option<&[T]>,
        kind: &str,
    ) -> &'n [T] {
        let help = format!("`{key}` is {kind}");
        match block.get(key) {
            Some(node) => match read(node) {
                Some(found) => return found,
                None => self.report(
                    block.line_of(&[key]),
                    format!("`{key}` holds {}", node.describe()),
                    &help,
                ),
            },
            None => self.report(block.line, format!("the block has no `{key}`"), &help),
        }
        &[]
    }

    fn item(&mut self, item: &Node) -> Option<Entry> {
        let message = match &item.value {
            _ if item.is_null() => {
                self.report(
                    item.line,
                    "an empty list item",
                    "remove the `-`, or put the `#` before it",
                );
                return None;
            }
            Value::Scalar { text, plain: true } => {
                return self.entry(self.uncut(text, item.line), item.line);
            }
            Value::Scalar { text, .. } => return self.entry(text, item.line),
            Value::Map(_) => {
                "this list item became a map, because YAML reads `: ` as the end of a key"
            }
            Value::List(_) => "this list item became a list, because it starts with `[` or `- `",
        };
        self.report(item.line, message, "put the whole entry in quotes");
        None
    }

    /// YAML ends an unquoted value at ` #`, even inside a test's brackets, where it is text to us.
    fn uncut<'t>(&self, scalar: &'t str, line: u32) -> &'t str
    where
        Self: 't,
    {
        let line = self.source.line(line);
        let written = line
            .contains('#')
            .then(|| line.find(scalar))
            .flatten()
            .map(|at| &line[at..]);
        let cut = written.filter(|written| written[scalar.len()..].trim_start().starts_with('#'));
        cut.map(without_comment)
            .filter(|whole| whole.len() > scalar.len())
            .unwrap_or(scalar)
    }

    fn entry(&mut self, text: &str, line: u32) -> Option<Entry> {
        Entry::parse(text, self.source.location(line))
            .map_err(|error| self.errors.push(error))
            .ok()
            .flatten()
    }

    fn report(&mut self, line: u32, message: impl Into<String>, help: &str) {
        self.errors
            .push(self.source.error(line, message).help(help));
    }
}
