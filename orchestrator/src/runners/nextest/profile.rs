//! The chosen profile of `nextest.toml`, with the tests that each of its rules applies to.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::env;
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use nextest_metadata::TestListSummary;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use target_spec::{Platform, TargetSpec};

use super::built::{Build, Machines, test_id};
use super::config::{self, Config, Platforms, Rule, Settings, SetupScript, WrapperScript};
use super::options::Options;
use super::values::{Count, OneOrMany, cpus};

#[derive(Default, Serialize, Deserialize)]
pub struct Profile {
    pub name: String,
    /// The settings' file, for messages.
    pub file: String,
    pub test_threads: usize,
    /// Whether `test_threads` bounds the tests that run at once. If no setting asks for that, the parts do.
    pub limits_threads: bool,
    pub global_timeout: Option<Duration>,
    /// The `max-threads` of each test group.
    pub groups: BTreeMap<String, usize>,
    pub setup_scripts: IndexMap<String, SetupScript>,
    pub wrapper_scripts: BTreeMap<String, WrapperScript>,
    /// The lines of TOML that set `nextest-version`, which tests see in variables.
    pub version_settings: String,
    /// From the highest priority to the lowest.
    layers: Vec<Layer>,
}

#[derive(Serialize, Deserialize)]
struct Layer {
    /// `None` is every test.
    tests: Option<HashSet<String>>,
    settings: Settings,
}

/// What nextest has listed, and the means to ask it more.
pub struct Listed<'a> {
    pub summary: &'a TestListSummary,
    /// What it said on standard error.
    pub warnings: &'a str,
    pub build: &'a Build,
    pub machines: &'a Machines,
}

impl Profile {
    pub fn read(options: Options, listed: &Listed) -> Result<Self, String> {
        let given = options.one("--config-file");
        let file = given.unwrap_or(".config/nextest.toml").to_owned();
        let tool_files = options
            .all("--tool-config-file")
            .into_iter()
            .rev()
            .filter_map(|value| value.split_once(':'));
        let mut files = Vec::from_iter(tool_files.map(|(_tool, path)| PathBuf::from(path)));
        files.push(given.map_or_else(|| listed.build.workspace_root.join(&file), PathBuf::from));
        let config = Config::read(&files)?;

        let name = options.profile();
        let lineage = lineage(&config, &name);
        // nextest takes rules from the profile itself and from `default`, but not from the profiles between them.
        let mut with_rules = vec![name.as_str(), "default"];
        with_rules.dedup();
        let with_rules = with_rules
            .into_iter()
            .filter_map(|name| config.profile.get(name));
        let rules = Vec::from_iter(
            with_rules.flat_map(|profile| profile.overrides.iter().chain(&profile.scripts)),
        );
        let all_settings = rules
            .iter()
            .map(|rule| &rule.settings)
            .chain(lineage.iter().map(|one| &one.settings));
        // A key that nextest warns of is one that it ignores too.
        let is_ignored = |key: &String| {
            listed
                .warnings
                .lines()
                .any(|line| line.ends_with(&format!(".{key}")))
        };
        if let Some(key) = all_settings
            .flat_map(Settings::unknown_keys)
            .find(|key| !is_ignored(key))
        {
            return Err(format!(
                "cannot obey `{key}` in {file}: use a profile without it"
            ));
        }

        let forced = Settings {
            retries: from_variable("NEXTEST_RETRIES")?,
            flaky_result: from_variable("NEXTEST_FLAKY_RESULT")?,
            ..Settings::default()
        };
        let mut layers = vec![Layer {
            tests: None,
            settings: forced,
        }];
        layers.extend(
            rule_layers(&rules, listed).map_err(|cause| format!("cannot obey {file}: {cause}"))?,
        );
        layers.extend(lineage.iter().map(|profile| Layer {
            tests: None,
            settings: profile.settings.clone(),
        }));

        let threads = from_variable("NEXTEST_TEST_THREADS")?
            .or(lineage.iter().find_map(|one| one.test_threads));
        let has_heavy_tests = layers
            .iter()
            .filter_map(|layer| layer.settings.threads_required)
            .any(|count| count != Count::Number(1));
        let groups = config
            .test_groups
            .iter()
            .map(|(name, group)| (name.clone(), group.max_threads.resolve(cpus())));
        let mut setup_scripts = config.scripts.setup.clone();
        setup_scripts.extend(config.script.clone());
        let mut used = layers
            .iter()
            .flat_map(|layer| &layer.settings.setup)
            .flat_map(OneOrMany::as_slice);
        if let Some(name) = used.find(|&name| {
            setup_scripts
                .get(name)
                .is_some_and(SetupScript::fails_on_leak)
        }) {
            return Err(format!(
                "cannot obey the `leak-timeout` of set-up script {name} in {file}: remove its `result`"
            ));
        }
        Ok(Self {
            name,
            file,
            test_threads: threads.unwrap_or(Count::NumCpus).resolve(cpus()),
            limits_threads: threads.is_some() || has_heavy_tests,
            global_timeout: lineage
                .iter()
                .find_map(|profile| profile.global_timeout)
                .map(|span| span.0),
            groups: groups.collect(),
            setup_scripts,
            wrapper_scripts: config.scripts.wrapper.clone(),
            version_settings: config.version_settings(),
            layers,
        })
    }

    /// Each setting comes from the first layer that has it, but set-up scripts add up, in the order of their definition.
    pub fn settings_of(&self, test: &str) -> Settings {
        let applying = self.layers.iter().filter(|layer| {
            layer
                .tests
                .as_ref()
                .is_none_or(|tests| tests.contains(test))
        });
        let layers = Vec::from_iter(applying.map(|layer| &layer.settings));
        let wanted = Vec::from_iter(
            layers
                .iter()
                .flat_map(|layer| &layer.setup)
                .flat_map(OneOrMany::as_slice),
        );
        let setup = self
            .setup_scripts
            .keys()
            .filter(|name| wanted.contains(name));
        Settings {
            test_group: layers.iter().find_map(|layer| layer.test_group.clone()),
            threads_required: layers.iter().find_map(|layer| layer.threads_required),
            slow_timeout: layers.iter().find_map(|layer| layer.slow_timeout.clone()),
            leak_timeout: layers.iter().find_map(|layer| layer.leak_timeout.clone()),
            retries: layers.iter().find_map(|layer| layer.retries),
            flaky_result: layers.iter().find_map(|layer| layer.flaky_result),
            run_extra_args: layers.iter().find_map(|layer| layer.run_extra_args.clone()),
            run_wrapper: layers.iter().find_map(|layer| layer.run_wrapper.clone()),
            setup: Some(OneOrMany::Many(setup.cloned().collect())),
            ..Settings::default()
        }
    }
}

/// A profile, those that it inherits from, and `default`. nextest has refused any circle.
fn lineage<'c>(config: &'c Config, name: &str) -> Vec<&'c config::Profile> {
    let parent = |child: &&config::Profile| config.profile.get(child.inherits.as_ref()?);
    let chain = std::iter::successors(config.profile.get(name), parent).take(config.profile.len());
    chain.chain(config.profile.get("default")).collect()
}

/// A setting that nextest also takes from a variable: a number or a word.
fn from_variable<T: DeserializeOwned>(name: &str) -> Result<Option<T>, String> {
    let Ok(text) = env::var(name) else {
        return Ok(None);
    };
    let value = text
        .parse()
        .map_or_else(|_| toml::Value::String(text.clone()), toml::Value::Integer);
    value
        .try_into()
        .map(Some)
        .map_err(|_| format!("{name} cannot be `{text}`"))
}

/// A layer for each rule that applies to some test. nextest itself evaluates the filters.
fn rule_layers(rules: &[&Rule], listed: &Listed) -> Result<Vec<Layer>, String> {
    let mut by_filter = HashMap::new();
    let mut layers = Vec::new();
    for rule in rules.iter().filter(|rule| rule.settings.affect_running()) {
        let mut tests = tests_on(rule.platform.as_ref(), listed)?;
        if let Some(filter) = rule
            .filter
            .as_deref()
            .filter(|&filter| filter != "all()" && !tests.is_empty())
        {
            if !by_filter.contains_key(filter) {
                by_filter.insert(filter, listed.build.matching(filter)?);
            }
            tests.retain(|test| by_filter[filter].contains(test));
        }
        if !tests.is_empty() {
            layers.push(Layer {
                tests: Some(tests),
                settings: rule.settings.clone(),
            });
        }
    }
    Ok(layers)
}

/// The tests that a rule's `platform` admits.
fn tests_on(platforms: Option<&Platforms>, listed: &Listed) -> Result<HashSet<String>, String> {
    let (host, target) = match platforms {
        None => (None, None),
        Some(Platforms::Target(target)) => (None, Some(target)),
        Some(Platforms::Both { host, target }) => (host.as_ref(), target.as_ref()),
    };
    let mut tests = HashSet::new();
    for (id, suite) in &listed.summary.rust_suites {
        let own = listed.machines.platform_of(suite.binary.build_platform);
        if admits(host, &listed.machines.host)? && admits(target, own)? {
            tests.extend(
                suite
                    .test_cases
                    .keys()
                    .map(|name| test_id(id.as_str(), name.as_str())),
            );
        }
    }
    Ok(tests)
}

fn admits(spec: Option<&String>, platform: &Platform) -> Result<bool, String> {
    let Some(spec) = spec else { return Ok(true) };
    let spec =
        TargetSpec::new(spec.clone()).map_err(|cause| format!("platform `{spec}`: {cause}"))?;
    // As in nextest, a condition that cannot be decided, such as a target feature, holds.
    Ok(spec.eval(platform).unwrap_or(true))
}
