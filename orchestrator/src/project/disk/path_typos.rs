//! Looks for typos in the paths of the project file that are allowed not to exist. No command fails
//! on such a path, so a typo in it would otherwise go unnoticed.

use std::path::{Path, PathBuf};

use super::project::Project;
use super::script_files::script_files;
use crate::error::Diagnostic;
use crate::host::files::display_relative;
use crate::project::config::{Config, Suite};
use crate::project::syntax::path_globs::without_exclusion_mark;
use crate::project::syntax::spelling::{differs_only_in_case_or_separators, is_typo};
use crate::project::syntax::template::expand_names;

impl Project {
    /// An error if `perf.baselines` matches no file but a very similar path does. With such a typo,
    /// the performance gate would judge nothing.
    pub fn mistyped_baselines(&self) -> Option<Diagnostic> {
        if !self.baselines_are_files() {
            return None;
        }
        let advice = "to begin anew at this path, create its folder, or remove the other file";
        self.mistyped(&self.config.perf.baselines, "perf", "baselines", advice)
    }

    /// An error if `durations` matches no file but a very similar path does.
    pub fn mistyped_durations(&self) -> Option<Diagnostic> {
        if self.config.has_durations_in_store() {
            return None;
        }
        let advice = "to begin new records at this path, create an empty file there";
        self.mistyped(&self.config.durations, "durations", "durations", advice)
    }

    /// Reports the paths that match no file, except those that the two methods above report. Each
    /// may be a typo, or may name files that do not exist yet.
    pub fn unmatched_paths(&self) -> Vec<Diagnostic> {
        let mut unmatched = Vec::new();
        if let Some(diagnostic) = self.unmatched_baselines() {
            unmatched.push(diagnostic);
        }
        if let Some(diagnostic) = self.unmatched_durations() {
            unmatched.push(diagnostic);
        }
        let shared_paths = &self.config.shared_paths;
        unmatched.extend(self.unmatched_globs(shared_paths, &["shared_paths"], "`shared_paths`"));
        for (name, stage) in &self.config.stages {
            let key = ["stages", name, "paths"];
            let owner = format!("`paths` of stage {name}");
            unmatched.extend(self.unmatched_globs(&stage.paths, &key, &owner));
        }
        for (name, suite) in &self.config.suites {
            unmatched.extend(self.unmatched_in_suite(name, suite));
        }
        unmatched
    }

    /// Baselines may instead be kept in an OpenSearch index.
    fn baselines_are_files(&self) -> bool {
        self.config.perf.baseline_index().is_none()
    }

    fn unmatched_baselines(&self) -> Option<Diagnostic> {
        let baselines = &self.config.perf.baselines;
        let is_default = *baselines == Config::default().perf.baselines;
        if is_default || !self.baselines_are_files() || self.mistyped_baselines().is_some() {
            return None;
        }
        if self.has_match(&template_to_glob(baselines)) {
            return None;
        }
        let help = "correct the path, or store a baseline with `ci-run perf accept`; \
                    until then nothing is judged";
        let setting = format!("`baselines: {baselines}`");
        Some(
            self.matches_no_file("perf", "baselines", &setting)
                .help(help),
        )
    }

    /// Only the folder must exist, because the first `--store-durations` creates the file.
    fn unmatched_durations(&self) -> Option<Diagnostic> {
        let durations = &self.config.durations;
        let is_default = *durations == Config::default().durations;
        if is_default || self.config.has_durations_in_store() || self.mistyped_durations().is_some()
        {
            return None;
        }
        let folder = Path::new(durations).parent().unwrap_or(Path::new(""));
        if self.has_match(&template_to_glob(&folder.to_string_lossy())) {
            return None;
        }
        let help = "correct the path, or store durations with `--store-durations`";
        let setting = format!("`durations: {durations}`");
        Some(
            self.matches_no_file("durations", "durations", &setting)
                .help(help),
        )
    }

    /// `key` leads to the list of globs in the project file, and `owner` describes that list.
    fn unmatched_globs(&self, texts: &[String], key: &[&str], owner: &str) -> Vec<Diagnostic> {
        let mut unmatched = Vec::new();
        for (index, text) in texts.iter().enumerate() {
            let glob = without_exclusion_mark(text).trim_start_matches('/');
            if self.has_match(glob) {
                continue;
            }
            // Some CI systems take each path as a prefix, so their lists have such entries.
            let is_prefix = !glob.ends_with(['/', '*']) && self.has_match(&format!("{glob}*"));
            let help = if is_prefix {
                format!("to match the names that start like this, write `{text}*`")
            } else {
                "correct it or remove it; it starts at the project's root".to_owned()
            };
            let message = format!("`{text}` in {owner} matches no file");
            let mut diagnostic = Diagnostic::new(message).help(help);
            diagnostic.location = self.location_of_value(&[key, &[&index.to_string()]].concat());
            unmatched.push(diagnostic);
        }
        unmatched
    }

    fn unmatched_in_suite(&self, name: &str, suite: &Suite) -> Vec<Diagnostic> {
        let help = "correct it or remove it; it starts at the suite's `root`";
        let suite_root = self.path_in_suite(name, ".");
        let mut unmatched = Vec::new();
        for folder in &suite.pythonpath {
            if !suite_root.join(folder).exists() {
                let setting = format!("`{folder}` in `pythonpath` of suite {name}");
                unmatched.push(self.matches_no_file("suites", name, &setting).help(help));
            }
        }
        for glob in &suite.registered {
            if script_files(&suite_root, ".", std::slice::from_ref(glob)).is_empty() {
                let setting = format!("`{glob}` in `registered` of suite {name}");
                unmatched.push(self.matches_no_file("suites", name, &setting).help(help));
            }
        }
        if !suite_root.exists() {
            let help = "correct it; it starts at the project's root";
            let setting = format!("`root: {}` of suite {name}", suite.root.display());
            unmatched.push(self.matches_no_file("suites", name, &setting).help(help));
        }
        unmatched
    }

    /// Reports `setting` at the line of `key` in `section`.
    fn matches_no_file(&self, section: &str, key: &str, setting: &str) -> Diagnostic {
        Diagnostic::new(format!("{setting} matches no file")).at(self.location_of_key(section, key))
    }

    /// An error if the path `template`, the value of `key` in `section`, looks like a typo.
    fn mistyped(
        &self,
        template: &str,
        section: &str,
        key: &str,
        advice_if_intended: &str,
    ) -> Option<Diagnostic> {
        let corrected = self.correct_spelling(template)?;
        if !self.has_match(&template_to_glob(&corrected)) {
            return None;
        }
        let message = format!("`{key}: {template}` matches no file, but `{corrected}` does");
        let error = Diagnostic::new(message)
            .at(self.location_of_key(section, key))
            .help(format!("write `{corrected}`\n{advice_if_intended}"));
        Some(error)
    }

    /// Replaces the first component of the path that does not exist with a similar name that does.
    /// Only the components before the first placeholder are considered.
    fn correct_spelling(&self, template: &str) -> Option<String> {
        let mut components = Path::new(template).iter();
        let mut folder = self.root.clone();
        let missing_name = loop {
            let name = components.next()?.to_str()?;
            if name.contains('{') {
                return None;
            }
            if !folder.join(name).exists() {
                break name;
            }
            folder.push(name);
        };
        let mut corrected = folder.join(similar_name_in(&folder, missing_name)?);
        corrected.extend(components);
        Some(display_relative(&corrected, &self.root))
    }

    /// Whether any path matches `glob`, which is relative to the project's root.
    fn has_match(&self, glob: &str) -> bool {
        let escaped_root = PathBuf::from(glob::Pattern::escape(&self.root.to_string_lossy()));
        // In the `glob` crate a final `**` matches only subfolders, so it would miss a folder that
        // holds nothing but files.
        let glob = escaped_root.join(glob.trim_end_matches('/').trim_end_matches("/**"));
        glob::glob(&glob.to_string_lossy()).is_ok_and(|mut paths| paths.next().is_some())
    }
}

/// The alphabetically first name in `folder` that is similar to `name`.
fn similar_name_in(folder: &Path, name: &str) -> Option<String> {
    let entries = folder.read_dir().ok()?;
    entries
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|existing| are_similar_file_names(existing, name))
        .min()
}

fn are_similar_file_names(existing: &str, written: &str) -> bool {
    if existing.trim_start_matches('.') == written.trim_start_matches('.') {
        return true;
    }
    // In a file name a dot separates words, as a hyphen does.
    let existing = existing.replace('.', "-");
    let written = written.replace('.', "-");
    differs_only_in_case_or_separators(&existing, &written) || is_typo(&existing, &written)
}

/// Escapes the path, and turns each of its placeholders into `*`.
fn template_to_glob(template: &str) -> String {
    let glob = expand_names(&glob::Pattern::escape(template), |_| Some("*".into()));
    // Two adjacent placeholders must not become the recursive wildcard.
    glob.replace("**", "*")
}
