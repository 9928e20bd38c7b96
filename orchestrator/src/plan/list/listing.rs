//! Selects entries from lists by facts, and formats the result as text or JSON.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::error::Result;
use crate::plan::select::selection::waiver_of_entry;
use crate::project::lists::condition::{MissingFact, Rule};
use crate::project::lists::entry::Entry;
use crate::project::lists::facts::Facts;
use crate::project::lists::test_db::{self, Block, Lists};
use crate::project::lists::waivers::StageWaivers;

/// Which entries to select from the lists.
pub struct ListQuery {
    /// The only context to read. `None` means all of them.
    pub context: Option<String>,
    pub facts: Facts,
    pub absent: MissingFact,
    /// Entries for any other scope are left out. The scopes are known only for a stage.
    pub entry_scopes: Option<Vec<String>>,
    /// Whether to show why each block did or did not match.
    pub explain: bool,
}

/// A query together with the files that answer it. The methods fail if its context does not exist.
pub struct Listing {
    pub(super) query: ListQuery,
    pub(super) lists: Lists,
    pub(super) waivers: StageWaivers,
}

/// The text form of a listing.
pub struct ListingText {
    /// Comment lines that say why each block did or did not match. Empty without `--explain`.
    pub explanation: String,
    /// The entries, one per line, without a final newline.
    pub entries: String,
}

/// A block and the name of its context.
type BlockInContext<'l> = (&'l str, &'l Block);

impl Listing {
    pub fn to_text(&self) -> Result<ListingText> {
        let blocks = self.blocks()?;
        let explanation = if self.query.explain {
            self.explanation(&blocks)
        } else {
            String::new()
        };
        let lines: Vec<_> = self
            .entries(&blocks)
            .into_iter()
            .map(Entry::as_listed)
            .collect();
        Ok(ListingText {
            explanation,
            entries: lines.join("\n"),
        })
    }

    pub fn to_json(&self) -> Result<Value> {
        let blocks = self.blocks()?;
        let mut document = json!({"version": 1, "facts": self.query.facts});
        document["entries"] = self
            .entries(&blocks)
            .into_iter()
            .map(|entry| self.entry_json(entry))
            .collect();
        if self.query.explain {
            document["blocks"] = blocks
                .iter()
                .map(|(context, block)| self.block_json(context, block))
                .collect();
        }
        Ok(document)
    }

    /// All blocks of the queried contexts, whether or not they match.
    fn blocks(&self) -> Result<Vec<BlockInContext<'_>>> {
        let contexts = match &self.query.context {
            Some(name) => vec![(name, self.lists.context(name)?)],
            None => self.lists.contexts.iter().collect(),
        };
        let mut blocks = Vec::new();
        for (name, context) in contexts {
            for block in &context.blocks {
                blocks.push((name.as_str(), block));
            }
        }
        Ok(blocks)
    }

    /// The entries of the matching blocks. Lines that differ only in a comment count as one.
    fn entries<'l>(&self, blocks: &[BlockInContext<'l>]) -> Vec<&'l Entry> {
        let mut entries = test_db::select(
            blocks.iter().map(|(_, block)| *block),
            &self.query.facts,
            self.query.absent,
            self.query.entry_scopes.as_deref(),
        );
        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert(entry.as_listed()));
        entries
    }

    fn block_matches(&self, block: &Block) -> bool {
        block
            .condition
            .matches(&self.query.facts, self.query.absent)
    }

    fn rule_passes(&self, rule: &Rule) -> bool {
        rule.passes(&self.query.facts, self.query.absent)
    }

    fn entry_json(&self, entry: &Entry) -> Value {
        let waiver = waiver_of_entry(entry, &self.waivers)
            .map(|waiver| json!({"action": waiver.action, "reason": waiver.reason}));
        json!({
            "entry": entry.text,
            "scope": entry.scope,
            "file": entry.location.file,
            "line": entry.location.line,
            "timeout_s": entry.timeout.map(seconds_json),
            "est_time_s": entry.est_time.map(seconds_json),
            "isolation": entry.isolation,
            "waiver": waiver,
        })
    }

    fn block_json(&self, context: &str, block: &Block) -> Value {
        let rules = block.condition.rules.iter();
        let rules: Vec<_> = rules.map(|rule| self.rule_json(rule)).collect();
        json!({
            "context": context,
            "file": block.location.file,
            "line": block.location.line,
            "matched": self.block_matches(block),
            "entries": block.entries.len(),
            "rules": rules,
        })
    }

    fn rule_json(&self, rule: &Rule) -> Value {
        let value = self.query.facts.get(&rule.fact);
        json!({
            "fact": rule.fact,
            "wanted": rule.predicate.to_string(),
            "value": value,
            "absent": value.is_none(),
            "passed": self.rule_passes(rule),
        })
    }

    /// The explanation consists of comments, so that the whole output is still a valid list.
    fn explanation(&self, blocks: &[BlockInContext]) -> String {
        let mut messages = vec![format!("facts: {}", self.query.facts)];
        for (context, block) in blocks {
            messages.push(self.explain_block(context, block));
            for rule in &block.condition.rules {
                messages.push(self.explain_rule(rule));
            }
        }
        // A fact may contain newlines, and every resulting line must be a comment.
        messages
            .iter()
            .flat_map(|message| message.lines())
            .map(|line| format!("# {line}\n"))
            .collect()
    }

    fn explain_block(&self, context: &str, block: &Block) -> String {
        let result = if self.block_matches(block) {
            "matches"
        } else {
            "does not match"
        };
        let count = block.entries.len();
        let noun = if count == 1 { "entry" } else { "entries" };
        format!(
            "{}:{}: {context}, {count} {noun}: {result}",
            block.location.file, block.location.line
        )
    }

    fn explain_rule(&self, rule: &Rule) -> String {
        let result = if self.rule_passes(rule) {
            "passed"
        } else {
            "failed"
        };
        let cause = match self.query.facts.get(&rule.fact) {
            Some(value) => format!(", it is {value}"),
            None => " because absent".to_owned(),
        };
        format!("  {} {}: {result}{cause}", rule.fact, rule.predicate)
    }
}

/// A whole number of seconds is written as an integer.
fn seconds_json(duration: Duration) -> Value {
    if duration.subsec_nanos() == 0 {
        json!(duration.as_secs())
    } else {
        json!(duration.as_secs_f64())
    }
}
