//! Gives the checkout of another commit a target folder of its own.

use std::path::{Path, PathBuf};

use crate::project::Project;

/// Cargo would take the other commit's build for the user's, if they shared a target folder. Its
/// files would be newer than the user's sources.
pub fn keep_builds_apart(project: &mut Project, top: &Path) {
    let cargo_home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    let read = |file: PathBuf| std::fs::read_to_string(file).unwrap_or_default();
    let global_config = cargo_home
        .map(|home| read(home.join("config.toml")))
        .unwrap_or_default();
    let own_config = read(top.join(".cargo/config.toml"));
    let root = project.root.clone();
    let config = &mut project.config;
    for (key, variables) in [
        (
            "target-dir",
            &["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"][..],
        ),
        ("build-dir", &["CARGO_BUILD_BUILD_DIR"]),
    ] {
        let is_absolute = |line: &str| line.contains(key) && line.contains("\"/");
        let mut values: Vec<_> = variables
            .iter()
            .filter_map(|name| std::env::var(name).ok())
            .collect();
        let declared = config
            .declared_variables()
            .filter(|(name, _)| variables.contains(&name.as_str()));
        values.extend(declared.map(|(_, value)| value));
        if global_config.contains(key)
            || own_config.lines().any(is_absolute)
            || values.iter().any(|value| value.starts_with('/'))
        {
            for stage in config.stages.values_mut() {
                stage.env.insert(
                    variables[0].to_owned(),
                    root.join("target").display().to_string(),
                );
            }
        }
    }
}
