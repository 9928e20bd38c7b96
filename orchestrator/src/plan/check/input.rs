//! The input of `check`: the stages with their entries, the entries in no stage, and the waivers.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use crate::error::Location;
use crate::project::config::Config;
use crate::project::config::stage::Stage;
use crate::project::durations::Durations;
use crate::project::lists::condition::MissingFact;
use crate::project::lists::entry::{Action, Entry};
use crate::project::lists::test_db::{Block, Lists, select};
use crate::project::lists::waivers::{Waiver, Waivers};

/// The parts of a project that are being checked.
pub struct CheckInput<'s> {
    pub config: &'s Config,
    pub lists: &'s Lists,
    pub waivers: &'s Waivers,
    pub stages: Vec<StageWithEntries>,
    /// The entries that no stage selects. This is empty if only one stage is being checked.
    pub unselected_entries: Vec<Entry>,
    /// This is false under `--stage`.
    pub is_whole_project: bool,
    pub suites: BTreeMap<String, SuiteLocation>,
}

/// Tells findings where a suite is defined, and where its files are.
pub struct SuiteLocation {
    /// The suite's line in the project file.
    pub definition: Location,
    /// The suite's root as messages show it. The text is empty or ends in `/`.
    pub root: String,
}

impl CheckInput<'_> {
    /// Returns the entries that are being checked, each once however many stages select it.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        let mut seen = HashSet::new();
        self.stages
            .iter()
            .flat_map(|stage| stage.listed_entries())
            .chain(&self.unselected_entries)
            .filter(move |&entry| seen.insert(EntryKey::of(entry)))
    }

    /// Returns all waivers, or under `--stage` those that apply to that stage.
    pub fn waivers(&self) -> impl Iterator<Item = &Waiver> {
        let scopes = self.scopes();
        let applies = move |waiver: &Waiver| match &waiver.scope {
            Some(scope) => scopes.contains(scope),
            None => true,
        };
        self.waivers
            .all
            .iter()
            .filter(move |waiver| self.is_whole_project || applies(waiver))
    }

    /// Returns the waivers that name no entry, and so must name tests.
    pub fn waivers_of_tests(&self) -> impl Iterator<Item = &Waiver> {
        let entry_texts = self.texts_of_all_entries();
        self.waivers()
            .filter(move |waiver| !entry_texts.contains(waiver.name.as_str()))
    }

    /// Returns the text of every entry in every list, even under `--stage`.
    pub fn texts_of_all_entries(&self) -> HashSet<&str> {
        all_entries(self.lists)
            .map(|entry| entry.text.as_str())
            .collect()
    }

    /// Returns the names that `full:SCOPE/` may use to refer to the stages.
    pub fn scopes(&self) -> Vec<String> {
        self.stages
            .iter()
            .flat_map(|stage| stage.definition.scopes_of_all_splits())
            .collect()
    }

    pub fn has_stage_without_context(&self) -> bool {
        self.stages.iter().any(|stage| stage.takes_all_tests())
    }

    /// Returns the location of a line in one of a suite's files. The path "" stands for the whole
    /// suite, whose location is its line in the project file.
    pub fn location_in_suite(&self, suite_name: &str, path: &str, line: u32) -> Location {
        let suite = &self.suites[suite_name];
        if path.is_empty() {
            return suite.definition.clone();
        }
        Location {
            file: format!("{}{path}", suite.root).into(),
            line,
            text: String::new(),
        }
    }
}

/// A stage, with all its splits together, and the entries that it selects from the lists.
pub struct StageWithEntries {
    pub definition: Stage,
    /// The stage's line in the project file.
    pub location: Location,
    /// This is `None` for a stage without a context, which takes every test.
    pub entries: Option<Vec<Entry>>,
    /// The recorded times and `est_time`s. They are empty until the caller has read them.
    pub durations: Arc<Durations>,
}

impl StageWithEntries {
    /// A stage whose context does not exist gets an empty list of entries.
    pub fn new(configured: Stage, location: Location, lists: &Lists) -> Self {
        let entries = configured.config.context.as_deref().map(|context| {
            let blocks = blocks_of_context(lists, context);
            let facts = configured.facts();
            let scopes = configured.scopes_of_all_splits();
            let selected = select(blocks, &facts, MissingFact::Passes, Some(&scopes));
            selected.into_iter().cloned().collect()
        });
        Self {
            definition: configured,
            location,
            entries,
            durations: Arc::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    pub fn context(&self) -> Option<&str> {
        self.definition.config.context.as_deref()
    }

    pub fn takes_all_tests(&self) -> bool {
        self.entries.is_none()
    }

    /// A stage that takes every test has no listed entries.
    pub fn listed_entries(&self) -> &[Entry] {
        self.entries.as_deref().unwrap_or_default()
    }

    /// Whether the stage's facts satisfy the block's condition.
    pub fn matches(&self, block: &Block) -> bool {
        block
            .condition
            .matches(&self.definition.facts(), MissingFact::Passes)
    }
}

/// Identifies an entry's line in its list, since each stage holds its own copy of the entry.
#[derive(PartialEq, Eq, Hash)]
pub struct EntryKey<'e> {
    file: &'e str,
    line: u32,
    raw: &'e str,
}

impl<'e> EntryKey<'e> {
    pub fn of(entry: &'e Entry) -> Self {
        Self {
            file: &entry.location.file,
            line: entry.location.line,
            raw: &entry.raw,
        }
    }
}

/// Whether the entry's own line waives it with `SKIP`, as a disabled registration does.
pub fn has_skip_marker(entry: &Entry) -> bool {
    entry
        .waiver
        .as_ref()
        .is_some_and(|waiver| waiver.action == Action::Skip)
}

/// A context that does not exist has no blocks.
pub fn blocks_of_context<'l>(lists: &'l Lists, name: &str) -> &'l [Block] {
    match lists.contexts.get(name) {
        Some(context) => &context.blocks,
        None => &[],
    }
}

pub fn all_blocks(lists: &Lists) -> impl Iterator<Item = &Block> {
    lists.contexts.values().flat_map(|context| &context.blocks)
}

pub fn all_entries(lists: &Lists) -> impl Iterator<Item = &Entry> {
    all_blocks(lists).flat_map(|block| &block.entries)
}

/// Returns the entries that none of these stages selects. An entry counts as selected if a stage
/// selects the same text from the same file.
pub fn entries_in_no_stage(lists: &Lists, stages: &[StageWithEntries]) -> Vec<Entry> {
    let selected: HashSet<_> = stages
        .iter()
        .flat_map(|stage| stage.listed_entries())
        .map(|entry| (&entry.location.file, &entry.raw))
        .collect();
    all_entries(lists)
        .filter(|entry| !selected.contains(&(&entry.location.file, &entry.raw)))
        .cloned()
        .collect()
}

/// Groups the stages that can share one collection, because their runners get the same arguments
/// and environment variables.
pub fn group_by_collection<'s>(
    config: &Config,
    stages: impl IntoIterator<Item = &'s StageWithEntries>,
) -> Vec<Vec<&'s StageWithEntries>> {
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    for stage in stages {
        let stage_config = &stage.definition.config;
        let gpu = if uses_gpu_placeholder(config, &stage.definition) {
            stage_config.gpu.as_ref()
        } else {
            None
        };
        // A stage's own list decides which tests its runners generate.
        let mut suites = config.suites.iter();
        let has_test_list =
            suites.any(|(name, suite)| stage.definition.gives_test_list_to(name, suite));
        let list_owner = has_test_list.then(|| stage.name());
        let group = groups
            .entry((stage_config.runner_inputs(), gpu, list_owner))
            .or_default();
        group.push(stage);
    }
    groups.into_values().collect()
}

/// Whether `{gpu}` appears in an argument or environment variable that the stage's runners get.
fn uses_gpu_placeholder(config: &Config, stage: &Stage) -> bool {
    let suite_values = config
        .suites
        .values()
        .flat_map(|suite| suite.args.iter().chain(suite.env.values()));
    suite_values
        .chain(stage.config.setup.iter().flatten())
        .chain(&stage.config.args)
        .chain(stage.config.suite_args.values().flatten())
        .chain(stage.config.env.values())
        .any(|value| value.contains("{gpu}"))
}
