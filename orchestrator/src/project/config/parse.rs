//! Turns the text of a project file into a [`Config`], or into a list of all its mistakes.

use super::bot::Bot;
use super::top_level::Config;
use super::validate::validate;
use crate::error::Diagnostic;
use crate::project::syntax::source::{Source, fail_if_any};
use crate::project::syntax::yaml;

impl Config {
    pub fn parse(file: &str, text: &str) -> Result<Self, Vec<Diagnostic>> {
        let source = Source::new(file, text);
        // Validation runs only if every key could be read. Otherwise it would report spurious
        // errors about the defaults that stand in for the wrong keys.
        let (mut config, root) = deserialize(&source)?;
        fail_if_any(validate(&config, &root, &source))?;
        config.add_default_stage_if_none();
        Ok(config)
    }

    /// Reads the `bot` section. The file is not validated as a project, so it needs no other keys.
    pub fn parse_bot(file: &str, text: &str) -> Result<Bot, Vec<Diagnostic>> {
        let (config, _) = deserialize(&Source::new(file, text))?;
        Ok(config.bot)
    }
}

/// Checks the name and type of each key. The YAML tree is returned too, because it has the lines.
fn deserialize(source: &Source) -> Result<(Config, yaml::Node), Vec<Diagnostic>> {
    let mut errors = Vec::new();
    let root = yaml::parse(source, &mut errors)?;
    let config = yaml::deserialize(&root, source, &mut errors).unwrap_or_default();
    fail_if_any(errors)?;
    Ok((config, root))
}
