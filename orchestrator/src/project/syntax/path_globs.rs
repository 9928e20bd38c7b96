//! Lists of globs for files, as in a stage's `paths`, where a leading `!` marks an exclusion.

use glob::{MatchOptions, Pattern};

/// A list of globs that is ready to be compared with paths from the top of a repository.
pub struct PathGlobs(Vec<PathGlob>);

struct PathGlob {
    pattern: Pattern,
    is_exclusion: bool,
}

impl PathGlobs {
    /// The globs start at `folder`, which is a path from the top of the repository. Invalid globs
    /// are dropped, because the project file's validation has reported them.
    pub fn new(folder: &str, texts: &[String]) -> Self {
        let mut globs = Vec::new();
        if has_only_exclusions(texts) {
            globs.extend(PathGlob::parse(folder, "."));
        }
        globs.extend(
            texts
                .iter()
                .filter_map(|text| PathGlob::parse(folder, text)),
        );
        Self(globs)
    }

    /// The last glob that covers the file decides, as in the `paths` of a GitHub workflow.
    pub fn includes(&self, file: &str) -> bool {
        let deciding_glob = self.0.iter().rfind(|glob| glob.covers(file));
        deciding_glob.is_some_and(|glob| !glob.is_exclusion)
    }
}

impl PathGlob {
    fn parse(folder: &str, text: &str) -> Option<Self> {
        let path = resolve(&Pattern::escape(folder), without_exclusion_mark(text))?;
        let glob = if path.is_empty() { "**" } else { &path };
        Some(Self {
            pattern: Pattern::new(glob).ok()?,
            is_exclusion: is_exclusion(text),
        })
    }

    /// A glob covers the files that it matches, and everything under the folders that it matches.
    fn covers(&self, file: &str) -> bool {
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        let is_matched = |path: &str| self.pattern.matches_with(path, options);
        let mut folders = file.match_indices('/').map(|(slash, _)| &file[..slash]);
        (self.covers_folders() && folders.any(is_matched))
            || is_matched(file)
            || self.points_into(file)
    }

    /// As in GitHub's workflows, `!**/*cpu*` excludes no file of a folder `cpu_ops`. A stage would
    /// otherwise be left out for changes that its author did not mean.
    fn covers_folders(&self) -> bool {
        let last_name = self.pattern.as_str().rsplit('/').next().unwrap_or_default();
        !self.is_exclusion || !last_name.contains(['*', '?'])
    }

    /// git reports a changed submodule as one path, so any file inside it may have changed.
    fn points_into(&self, submodule: &str) -> bool {
        let rest = self.pattern.as_str().strip_prefix(submodule);
        !self.is_exclusion && rest.is_some_and(|rest| rest.starts_with('/'))
    }
}

pub fn is_exclusion(text: &str) -> bool {
    text.starts_with('!')
}

/// Such a list stands for all other files of the project.
pub fn has_only_exclusions(texts: &[String]) -> bool {
    !texts.is_empty() && texts.iter().all(|text| is_exclusion(text))
}

pub fn without_exclusion_mark(text: &str) -> &str {
    text.strip_prefix('!').unwrap_or(text).trim()
}

/// Joins `path` to `folder`, and resolves `.` and `..`. A leading `/` stands for `folder`, as in a
/// `.gitignore`. Returns `None` if the result lies above the top of the repository.
pub fn resolve(folder: &str, path: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in folder.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => {
                names.pop()?;
            }
            _ => names.push(name),
        }
    }
    Some(names.join("/"))
}

#[cfg(test)]
mod tests {
    use super::PathGlobs;

    #[test]
    fn the_last_glob_that_covers_a_file_decides() {
        for (folder, globs, file, expected) in [
            ("", "src", "src/deep/a.py", true),
            ("", "./src/", "src/a.py", true),
            ("", "/src/**", "src/a.py", true),
            ("", ".", ".hidden/a", true),
            ("", "src", "src2/a.py", false),
            ("", "src/*.py", "src/deep/a.py", false),
            ("", "src !**/*.md", "src/deep/a.md", false),
            ("", "**/*.md !**/*.md", "a.md", false),
            ("", "src !src/cpu", "src/cpu/a.cc", false),
            ("", "src !src/cpu/**", "src/cpu/deep/a.cc", false),
            ("", "src !**/*cpu*", "src/cpu_ops/a.py", true),
            (
                "",
                "src !src/cpu src/cpu/common.h",
                "src/cpu/common.h",
                true,
            ),
            ("", "!docs !*.md", "src/a.py", true),
            ("", "!docs !*.md", "docs/a.py", false),
            ("", "vendor/cutlass/include", "vendor/cutlass", true),
            ("", "vendor !vendor/cutlass/docs", "vendor/cutlass", true),
            ("a[1]/b/", "src", "a[1]/b/src/x.py", true),
            ("a/b/", "**", "src/x.py", false),
            ("a/b/", "!docs", "src/x.py", false),
            ("a/b/", "../../lib", "lib/x.py", true),
            ("a/b/", "../..", "a/b/x.py", true),
            ("", "../lib", "lib/x.py", false),
        ] {
            let texts: Vec<_> = globs.split(' ').map(String::from).collect();
            let is_included = PathGlobs::new(folder, &texts).includes(file);
            assert_eq!(is_included, expected, "{globs} in `{folder}` for {file}");
        }
    }
}
