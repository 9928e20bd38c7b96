//! Finds Cargo's target runner, the command through which a platform's binaries are started.

use std::env;
use std::path::{Path, PathBuf};

use target_spec::{Platform, TargetSpecExpression};
use toml::{Table, Value};

use super::args::SuiteArgs;
use crate::runners::nextest::config::file::read_table;
use crate::runners::nextest::config::values::OneOrMany;

/// Returns the runner's program and arguments, or an empty list if the platform has no runner.
///
/// The sources are tried in the same order as in nextest:
///
/// 1. `--config KEY=VALUE`
/// 2. `--config FILE`
/// 3. `CARGO_TARGET_<TRIPLE>_RUNNER`
/// 4. Cargo's own config files
pub fn find(platform: &Platform, args: SuiteArgs) -> Result<Vec<String>, String> {
    let suite_root =
        env::current_dir().map_err(|cause| format!("cannot find the suite's root: {cause}"))?;

    let mut given_files = Vec::new();
    for value in args.values("--config") {
        let file = suite_root.join(value);
        if file.exists() {
            given_files.push(file);
        } else if let Some(runner) = find_in_assignment(value, platform, &suite_root)? {
            return Ok(runner);
        }
    }
    if let Some(runner) = find_in_files(&given_files, platform)? {
        return Ok(runner);
    }
    if let Ok(line) = env::var(runner_variable(platform)) {
        // If the variable is empty, nextest uses no runner.
        return Ok(runner_argv(&Value::String(line), &suite_root).unwrap_or_default());
    }
    let runner = find_in_files(&cargo_config_files(&suite_root), platform)?;
    Ok(runner.unwrap_or_default())
}

fn runner_variable(platform: &Platform) -> String {
    let triple = platform.triple_str().to_ascii_uppercase().replace('-', "_");
    format!("CARGO_TARGET_{triple}_RUNNER")
}

fn find_in_assignment(
    assignment: &str,
    platform: &Platform,
    suite_root: &Path,
) -> Result<Option<Vec<String>>, String> {
    let config = assignment
        .parse()
        .map_err(|cause| format!("cannot read --config {assignment}: {cause}"))?;
    let Some(runner) = runner_setting(&config, platform) else {
        return Ok(None);
    };
    let argv = runner_argv(runner, suite_root)
        .ok_or_else(|| format!("--config {assignment} names no program"))?;
    Ok(Some(argv))
}

/// The runner in the first of the files that has one for the platform.
fn find_in_files(files: &[PathBuf], platform: &Platform) -> Result<Option<Vec<String>>, String> {
    for file in files {
        let config = read_table(file)?;
        let Some(runner) = runner_setting(&config, platform) else {
            continue;
        };
        // A path in `.cargo/config.toml` is relative to the folder that holds `.cargo`.
        let base_folder = file.ancestors().nth(2).unwrap_or(Path::new("/"));
        let argv = runner_argv(runner, base_folder)
            .ok_or_else(|| format!("the runner in {} names no program", file.display()))?;
        return Ok(Some(argv));
    }
    Ok(None)
}

/// The config files that Cargo reads when it runs in `suite_root`, nearest first.
fn cargo_config_files(suite_root: &Path) -> Vec<PathBuf> {
    suite_root
        .ancestors()
        .map(|folder| folder.join(".cargo"))
        .chain(cargo_home(suite_root))
        .filter_map(|folder| config_file_in(&folder))
        .collect()
}

fn cargo_home(suite_root: &Path) -> Option<PathBuf> {
    match env::var_os("CARGO_HOME") {
        Some(home) if !home.is_empty() => Some(suite_root.join(home)),
        _ => env::home_dir().map(|home| home.join(".cargo")),
    }
}

fn config_file_in(folder: &Path) -> Option<PathBuf> {
    let candidates = [folder.join("config"), folder.join("config.toml")];
    candidates.into_iter().find(|file| file.exists())
}

/// The `runner` of the platform's own `[target]` table. Without one, the `cfg()` tables that match
/// the platform are tried in the order of their names.
fn runner_setting<'a>(config: &'a Table, platform: &Platform) -> Option<&'a Value> {
    let targets = config.get("target")?.as_table()?;
    let mut names: Vec<&str> = targets
        .keys()
        .map(String::as_str)
        .filter(|name| is_matching_cfg(name, platform))
        .collect();
    names.sort_unstable();
    names.insert(0, platform.triple_str());
    names
        .into_iter()
        .find_map(|name| targets.get(name)?.get("runner"))
}

fn is_matching_cfg(table_name: &str, platform: &Platform) -> bool {
    table_name.starts_with("cfg(")
        && TargetSpecExpression::new(table_name).is_ok_and(|cfg| cfg.eval(platform) == Some(true))
}

/// Turns a `runner` setting into a program and its arguments, or `None` if it names no program.
fn runner_argv(runner: &Value, base_folder: &Path) -> Option<Vec<String>> {
    let mut argv = match runner.clone().try_into().ok()? {
        OneOrMany::One(line) => line.split_whitespace().map(str::to_owned).collect(),
        OneOrMany::Many(argv) => argv,
    };
    let program = argv.first_mut()?;
    // A name without a slash is looked up in `PATH`.
    if program.contains('/') {
        *program = base_folder.join(&program).to_string_lossy().into_owned();
    }
    Some(argv)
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
            let runner = runner_setting(&config, &platform);
            let argv = runner.and_then(|runner| runner_argv(runner, Path::new("/base")));
            assert_eq!(argv.unwrap_or_default(), expected, "{triple}");
        }
    }
}
