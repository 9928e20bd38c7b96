//! Resolves the chosen profile of `nextest.toml` into the settings of each test.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::cargo::args::SuiteArgs;
use super::config::file::{Config, ProfileTable, Rule, Settings, SetupScript, WrapperScript};
use super::config::values::{OneOrMany, ThreadCount, cpu_count};
use super::profile_rules::{Layer, ListedTests, layers_of_rules};

/// The project's config file, relative to the workspace's root.
const DEFAULT_CONFIG_FILE: &str = ".config/nextest.toml";
const DEFAULT_PROFILE: &str = "default";

/// A nextest profile, with its inheritance, its rules and the environment's overrides resolved.
#[derive(Default, Serialize, Deserialize)]
pub struct Profile {
    pub name: String,
    /// The project's config file, as messages name it.
    pub file: String,
    pub test_threads: usize,
    /// Whether `test_threads` limits how many tests run at once. If no setting asks for that, the
    /// only limit is the number of parts.
    pub limits_threads: bool,
    pub global_timeout: Option<Duration>,
    /// The `max-threads` of each test group.
    pub groups: BTreeMap<String, usize>,
    pub setup_scripts: IndexMap<String, SetupScript>,
    pub wrapper_scripts: BTreeMap<String, WrapperScript>,
    /// The lines of TOML that set `nextest-version`, which tests see in environment variables.
    pub version_settings: String,
    /// The sources of the tests' settings, from the highest priority to the lowest.
    layers: Vec<Layer>,
}

impl Profile {
    /// Reads the profile that the suite uses. It is an error if the profile has a setting that the
    /// worker cannot follow, because a test might then end otherwise than under nextest.
    pub fn read(args: SuiteArgs, listed: &ListedTests) -> Result<Self, String> {
        let file = args.value("--config-file").unwrap_or(DEFAULT_CONFIG_FILE);
        let config = Config::read(&config_files(args, listed))?;
        let name = args.profile_name();
        let tables = inheritance_chain(&config, &name);
        let rules = rules_of(&config, &name);
        if let Some(key) = find_unsupported_key(&rules, &tables, listed.warnings) {
            return Err(format!(
                "cannot obey `{key}` in {file}: use a profile without it"
            ));
        }

        let mut layers = vec![Layer::for_all_tests(settings_from_environment()?)];
        let rule_layers = layers_of_rules(&rules, listed)
            .map_err(|cause| format!("cannot obey {file}: {cause}"))?;
        layers.extend(rule_layers);
        for table in &tables {
            layers.push(Layer::for_all_tests(table.settings.clone()));
        }

        let configured_threads = tables.iter().find_map(|table| table.test_threads);
        let test_threads = setting_from_variable("NEXTEST_TEST_THREADS")?.or(configured_threads);
        let global_timeout = tables.iter().find_map(|table| table.global_timeout);
        let profile = Self {
            name,
            file: file.to_owned(),
            test_threads: test_threads
                .unwrap_or(ThreadCount::NumCpus)
                .resolve(cpu_count()),
            limits_threads: test_threads.is_some() || any_test_needs_several_threads(&layers),
            global_timeout: global_timeout.map(|span| span.0),
            groups: group_sizes(&config),
            setup_scripts: config.setup_scripts(),
            wrapper_scripts: config.scripts.wrapper.clone(),
            version_settings: config.version_settings(),
            layers,
        };
        profile.check_setup_scripts()?;
        Ok(profile)
    }

    /// The settings of one test. Each comes from the first layer that has it, except for the set-up
    /// scripts, which add up.
    pub fn settings_of(&self, test: &str) -> Settings {
        let layers: Vec<&Settings> = self
            .layers
            .iter()
            .filter(|layer| layer.applies_to(test))
            .map(|layer| &layer.settings)
            .collect();
        Settings {
            test_group: layers.iter().find_map(|layer| layer.test_group.clone()),
            threads_required: layers.iter().find_map(|layer| layer.threads_required),
            slow_timeout: layers.iter().find_map(|layer| layer.slow_timeout.clone()),
            leak_timeout: layers.iter().find_map(|layer| layer.leak_timeout.clone()),
            retries: layers.iter().find_map(|layer| layer.retries),
            flaky_result: layers.iter().find_map(|layer| layer.flaky_result),
            run_extra_args: layers.iter().find_map(|layer| layer.run_extra_args.clone()),
            run_wrapper: layers.iter().find_map(|layer| layer.run_wrapper.clone()),
            setup: Some(OneOrMany::Many(self.setup_scripts_named_by(&layers))),
            ..Settings::default()
        }
    }

    /// The set-up scripts that any of the layers names, in the order in which they are defined.
    fn setup_scripts_named_by(&self, layers: &[&Settings]) -> Vec<String> {
        let wanted: Vec<&String> = layers
            .iter()
            .flat_map(|layer| layer.setup_script_names())
            .collect();
        self.setup_scripts
            .keys()
            .filter(|name| wanted.contains(name))
            .cloned()
            .collect()
    }

    /// Rejects a set-up script that some test needs and that must fail if it leaks. The worker does
    /// not capture a script's output, so it would not notice the leak.
    fn check_setup_scripts(&self) -> Result<(), String> {
        for layer in &self.layers {
            for name in layer.settings.setup_script_names() {
                let script = self.setup_scripts.get(name);
                if script.is_some_and(SetupScript::fails_on_leak) {
                    let file = &self.file;
                    return Err(format!(
                        "cannot obey the `leak-timeout` of set-up script {name} in {file}: \
                         remove its `result`"
                    ));
                }
            }
        }
        Ok(())
    }
}

/// The config files that nextest reads, from the lowest priority to the highest.
fn config_files(args: SuiteArgs, listed: &ListedTests) -> Vec<PathBuf> {
    let mut files = Vec::new();
    // Of the tools' files, the one that is given first has the highest priority.
    for value in args.values("--tool-config-file").into_iter().rev() {
        if let Some((_tool, path)) = value.split_once(':') {
            files.push(PathBuf::from(path));
        }
    }
    let project_file = match args.value("--config-file") {
        Some(path) => PathBuf::from(path),
        None => listed.build.workspace_root.join(DEFAULT_CONFIG_FILE),
    };
    files.push(project_file);
    files
}

/// A profile's own table, then the tables that it inherits from, and then that of `default`.
fn inheritance_chain<'a>(config: &'a Config, name: &str) -> Vec<&'a ProfileTable> {
    let profiles = &config.profiles;
    let parent_of = |child: &&ProfileTable| profiles.get(child.inherits.as_ref()?);
    std::iter::successors(profiles.get(name), parent_of)
        // nextest has already rejected any cycle, so this limit is only a safeguard.
        .take(profiles.len())
        .chain(profiles.get(DEFAULT_PROFILE))
        .collect()
}

/// The rules of a profile, from the highest priority to the lowest.
///
/// nextest takes rules from the profile itself and from `default`, but not from the profiles that
/// it inherits from in between.
fn rules_of<'a>(config: &'a Config, name: &str) -> Vec<&'a Rule> {
    let mut names = vec![name];
    if name != DEFAULT_PROFILE {
        names.push(DEFAULT_PROFILE);
    }
    let mut rules = Vec::new();
    for name in names {
        if let Some(table) = config.profiles.get(name) {
            rules.extend(&table.overrides);
            rules.extend(&table.scripts);
        }
    }
    rules
}

/// Finds a key that nextest follows, but that ci-run does not know.
fn find_unsupported_key<'a>(
    rules: &[&'a Rule],
    tables: &[&'a ProfileTable],
    nextest_warnings: &str,
) -> Option<&'a String> {
    let rule_settings = rules.iter().map(|rule| &rule.settings);
    let table_settings = tables.iter().map(|table| &table.settings);
    rule_settings
        .chain(table_settings)
        .flat_map(Settings::unknown_keys)
        .find(|key| !nextest_ignores_key(key, nextest_warnings))
}

/// nextest warns of each key that it ignores, on a line that ends with the key's dotted path.
fn nextest_ignores_key(key: &str, nextest_warnings: &str) -> bool {
    let suffix = format!(".{key}");
    nextest_warnings.lines().any(|line| line.ends_with(&suffix))
}

/// The settings from environment variables, which override everything in the config files.
fn settings_from_environment() -> Result<Settings, String> {
    Ok(Settings {
        retries: setting_from_variable("NEXTEST_RETRIES")?,
        flaky_result: setting_from_variable("NEXTEST_FLAKY_RESULT")?,
        ..Settings::default()
    })
}

/// Reads a setting from an environment variable, which holds a number or a keyword.
fn setting_from_variable<T: DeserializeOwned>(variable: &str) -> Result<Option<T>, String> {
    let Ok(text) = env::var(variable) else {
        return Ok(None);
    };
    let value = match text.parse() {
        Ok(number) => toml::Value::Integer(number),
        Err(_) => toml::Value::String(text.clone()),
    };
    match value.try_into() {
        Ok(setting) => Ok(Some(setting)),
        Err(_) => Err(format!("{variable} cannot be `{text}`")),
    }
}

fn any_test_needs_several_threads(layers: &[Layer]) -> bool {
    layers
        .iter()
        .filter_map(|layer| layer.settings.threads_required)
        .any(|count| count != ThreadCount::Number(1))
}

fn group_sizes(config: &Config) -> BTreeMap<String, usize> {
    config
        .test_groups
        .iter()
        .map(|(name, group)| (name.clone(), group.max_threads.resolve(cpu_count())))
        .collect()
}
