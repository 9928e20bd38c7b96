//! Finds Cargo's target runner for a platform, in the places and the order in which nextest looks.

use std::env;
use std::path::{Path, PathBuf};

use target_spec::{Platform, TargetSpecExpression};
use toml::{Table, Value};

use super::config::read_table;
use super::options::Options;
use super::values::OneOrMany;

/// The words that go in front of a test binary: none if there is no runner.
pub fn find(platform: &Platform, options: Options) -> Result<Vec<String>, String> {
    let here =
        env::current_dir().map_err(|cause| format!("cannot find the suite's root: {cause}"))?;
    let (files, assignments): (Vec<_>, Vec<_>) = options
        .all("--config")
        .into_iter()
        .partition(|value| here.join(value).exists());
    for assignment in assignments {
        let table = assignment
            .parse()
            .map_err(|cause| format!("cannot read --config {assignment}: {cause}"))?;
        if let Some(runner) = runner_in(&table, platform) {
            return words(runner, &here)
                .ok_or_else(|| format!("--config {assignment} names no program"));
        }
    }
    if let Some(runner) = first_in_files(files.iter().map(|file| here.join(file)), platform)? {
        return Ok(runner);
    }
    let variable = format!(
        "CARGO_TARGET_{}_RUNNER",
        platform.triple_str().to_ascii_uppercase().replace('-', "_")
    );
    if let Ok(line) = env::var(&variable) {
        // nextest goes on without a runner if the variable is empty.
        return Ok(words(&Value::String(line), &here).unwrap_or_default());
    }
    Ok(first_in_files(usual_files(&here), platform)?.unwrap_or_default())
}

/// Cargo's settings for this folder, nearest first.
fn usual_files(here: &Path) -> Vec<PathBuf> {
    let home = env::var_os("CARGO_HOME")
        .filter(|home| !home.is_empty())
        .map(|home| here.join(home));
    let home = home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    let folders = here
        .ancestors()
        .map(|folder| folder.join(".cargo"))
        .chain(home);
    let file_in = |folder: PathBuf| {
        ["config", "config.toml"]
            .map(|name| folder.join(name))
            .into_iter()
            .find(|file| file.exists())
    };
    folders.filter_map(file_in).collect()
}

fn first_in_files(
    files: impl IntoIterator<Item = PathBuf>,
    platform: &Platform,
) -> Result<Option<Vec<String>>, String> {
    for file in files {
        if let Some(runner) = runner_in(&read_table(&file)?, platform) {
            // Paths start at the folder that holds `.cargo`.
            let base = file.ancestors().nth(2).unwrap_or(Path::new("/"));
            let words = words(runner, base)
                .ok_or_else(|| format!("the runner in {} names no program", file.display()));
            return words.map(Some);
        }
    }
    Ok(None)
}

/// The runner of the platform's own table, or else of the first `cfg()` table, by name, that matches it.
fn runner_in<'t>(config: &'t Table, platform: &Platform) -> Option<&'t Value> {
    let targets = config.get("target")?.as_table()?;
    let matches = |name: &str| {
        TargetSpecExpression::new(name).is_ok_and(|cfg| cfg.eval(platform) == Some(true))
    };
    let mut names = Vec::from_iter(
        targets
            .keys()
            .map(String::as_str)
            .filter(|name| name.starts_with("cfg(") && matches(name)),
    );
    names.sort_unstable();
    names.insert(0, platform.triple_str());
    names
        .into_iter()
        .find_map(|name| targets.get(name)?.get("runner"))
}

fn words(runner: &Value, base: &Path) -> Option<Vec<String>> {
    let mut words = match runner.clone().try_into().ok()? {
        OneOrMany::One(line) => line.split_whitespace().map(str::to_owned).collect(),
        OneOrMany::Many(words) => words,
    };
    let program = words.first_mut()?;
    if program.contains('/') {
        *program = base.join(&program).to_string_lossy().into_owned();
    }
    Some(words)
}

#[cfg(test)]
mod tests {
    use target_spec::TargetFeatures;

    use super::*;

    #[test]
    fn the_platforms_own_table_comes_before_those_that_match_it() {
        let config = "
            [target.'cfg(windows)']
            runner = 'wine'
            [target.'cfg(unix)']
            runner = ['tools/check', 'a b']
            [target.'cfg(target_arch = \"riscv64\")']
            runner = 'qemu -L /usr'
            [target.x86_64-unknown-linux-gnu]
            runner = '/bin/sanitize'
            [target.aarch64-unknown-linux-gnu]
            linker = 'cc'
        ";
        let cases: [(&str, &[&str]); 4] = [
            ("x86_64-unknown-linux-gnu", &["/bin/sanitize"]),
            ("aarch64-unknown-linux-gnu", &["/base/tools/check", "a b"]),
            ("riscv64gc-unknown-linux-gnu", &["qemu", "-L", "/usr"]),
            ("wasm32-unknown-unknown", &[]),
        ];
        let config = config.parse().unwrap();
        for (triple, expected) in cases {
            let platform = Platform::new(triple, TargetFeatures::Unknown).unwrap();
            let found =
                runner_in(&config, &platform).and_then(|runner| words(runner, Path::new("/base")));
            assert_eq!(found.unwrap_or_default(), expected, "{triple}");
        }
    }
}
