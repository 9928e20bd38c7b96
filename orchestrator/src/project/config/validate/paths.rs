//! The rules for the globs that tie stages to changed files.

use super::validator::{KeyPath, Validator, child_path};
use crate::project::config::stage_config::StageConfig;
use crate::project::syntax::path_globs::{
    has_only_exclusions, is_exclusion, without_exclusion_mark,
};

impl Validator<'_> {
    pub fn check_stage_paths(&mut self, name: &str, stage: &StageConfig) {
        self.check_path_globs(&["stages", name, "paths"], &stage.paths);
        if stage.only_if_changed && stage.paths.is_empty() {
            let help = "add the files that the stage tests, as in `paths: [src/kernels]`";
            self.report(&["stages", name, "only_if_changed"], "needs `paths`", help);
        }
    }

    pub fn check_path_globs(&mut self, path: &KeyPath, texts: &[String]) {
        for (index, text) in texts.iter().enumerate() {
            let index = index.to_string();
            let path = child_path(path, &index);
            let glob = without_exclusion_mark(text);
            if glob.is_empty() {
                let help = "write a glob. An exclusion needs quotes, as in \"!docs\", \
                            because YAML reads a bare `!` as a tag";
                self.report(&path, "is empty", help);
            }
            self.check_globs(&path, &[glob.to_owned()]);
        }
        if let Some(first) = texts.first()
            && is_exclusion(first)
            && !has_only_exclusions(texts)
        {
            let message = format!("`{first}` excludes nothing, since no glob comes before it");
            let help = "move it after the globs that it narrows, or start the list with \"**\"";
            self.report(&child_path(path, "0"), &message, help);
        }
    }
}
