//! Paths in the project file that no command needs to find, so that a typo in one would go unnoticed.

use std::path::{Path, PathBuf};

use super::script_files::script_files;
use crate::error::Diagnostic;
use crate::host::files::shown;
use crate::project::Project;
use crate::project::config::Config;
use crate::project::syntax::spelling::{is_respelt, is_typo};
use crate::project::syntax::template::expand_names;

impl Project {
    /// `perf.baselines`, if it leads nowhere while baselines lie at nearly that path. The gate would judge nothing.
    pub fn mistyped_baselines(&self) -> Option<Diagnostic> {
        let help = "to begin anew at this path, create its folder, or remove the other file";
        let are_files = self.config.perf.baseline_index().is_none();
        self.mistyped(&self.config.perf.baselines, "perf", "baselines", help)
            .filter(|_| are_files)
    }

    pub fn mistyped_durations(&self) -> Option<Diagnostic> {
        let help = "to begin new records at this path, create an empty file there";
        self.mistyped(&self.config.durations, "durations", "durations", help)
    }

    /// The paths that match no file. Each may be a typo, or may be for files that are still to come.
    pub fn unmatched_paths(&self) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        let mut report = |section: &str, key: &str, what: String, help: &str| {
            let error = Diagnostic::new(format!("{what} matches no file"));
            found.push(error.at(self.location_of(section, key)).help(help));
        };
        let baselines = &self.config.perf.baselines;
        let is_read =
            self.config.perf.baseline_index().is_none() && self.mistyped_baselines().is_none();
        if is_read
            && *baselines != Config::default().perf.baselines
            && !self.has_match(&as_glob(baselines))
        {
            let help = "correct the path, or store a baseline with `ci-run perf accept`; until then nothing is judged";
            report(
                "perf",
                "baselines",
                format!("`baselines: {baselines}`"),
                help,
            );
        }
        // The file itself comes with the first `--store-durations`.
        let durations = &self.config.durations;
        let folder = Path::new(durations)
            .parent()
            .unwrap_or(Path::new(""))
            .to_string_lossy();
        let is_named =
            *durations != Config::default().durations && self.mistyped_durations().is_none();
        if is_named && !self.has_match(&as_glob(&folder)) {
            let help = "correct the path, or store durations with `--store-durations`";
            report(
                "durations",
                "durations",
                format!("`durations: {durations}`"),
                help,
            );
        }
        for (name, stage) in &self.config.stages {
            for glob in stage.paths.iter().filter(|glob| !self.has_match(glob)) {
                let help = "correct it or remove it; it starts at the project's root";
                report(
                    "stages",
                    name,
                    format!("`{glob}` in `paths` of stage {name}"),
                    help,
                );
            }
        }
        for (name, suite) in &self.config.suites {
            let help = "correct it or remove it; it starts at the suite's `root`";
            let root = self.in_suite(name, ".");
            for folder in suite
                .pythonpath
                .iter()
                .filter(|folder| !root.join(folder).exists())
            {
                report(
                    "suites",
                    name,
                    format!("`{folder}` in `pythonpath` of suite {name}"),
                    help,
                );
            }
            for glob in suite
                .registered
                .chunks(1)
                .filter(|glob| script_files(&root, ".", glob).is_empty())
            {
                report(
                    "suites",
                    name,
                    format!("`{}` in `registered` of suite {name}", glob[0]),
                    help,
                );
            }
            if !root.exists() {
                let what = format!("`root: {}` of suite {name}", suite.root.display());
                report(
                    "suites",
                    name,
                    what,
                    "correct it; it starts at the project's root",
                );
            }
        }
        found
    }

    fn mistyped(
        &self,
        template: &str,
        section: &str,
        key: &str,
        otherwise: &str,
    ) -> Option<Diagnostic> {
        let meant = self
            .respelt(template)
            .filter(|meant| self.has_match(&as_glob(meant)))?;
        let error = Diagnostic::new(format!(
            "`{key}: {template}` matches no file, but `{meant}` does"
        ));
        Some(
            error
                .at(self.location_of(section, key))
                .help(format!("write `{meant}`\n{otherwise}")),
        )
    }

    /// The path with a near name in place of the first that does not exist, up to its first placeholder.
    fn respelt(&self, template: &str) -> Option<String> {
        let mut names = Path::new(template).iter();
        let mut folder = self.root.clone();
        let absent = loop {
            let name = names.next()?.to_str().filter(|name| !name.contains('{'))?;
            if !folder.join(name).exists() {
                break name;
            }
            folder.push(name);
        };
        // A dot parts the words of a file's name.
        let in_words = |name: &str| name.replace('.', "-");
        let is_near = |name: &String| {
            is_respelt(&in_words(name), &in_words(absent))
                || is_typo(&in_words(name), &in_words(absent))
                || name.trim_start_matches('.') == absent.trim_start_matches('.')
        };
        let siblings = folder
            .read_dir()
            .ok()?
            .flatten()
            .filter_map(|child| child.file_name().into_string().ok());
        let mut meant: PathBuf = folder.join(siblings.filter(is_near).min()?);
        meant.extend(names);
        Some(shown(&meant, &self.root))
    }

    fn has_match(&self, glob: &str) -> bool {
        let root = PathBuf::from(glob::Pattern::escape(&self.root.to_string_lossy()));
        // To the library, a final `**` means only the folders below.
        let glob = root.join(glob.trim_end_matches('/').trim_end_matches("/**"));
        glob::glob(&glob.to_string_lossy()).is_ok_and(|mut paths| paths.next().is_some())
    }
}

fn as_glob(template: &str) -> String {
    expand_names(&glob::Pattern::escape(template), |_| Some("*".into())).replace("**", "*")
}
