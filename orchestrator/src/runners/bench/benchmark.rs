//! One benchmark as its YAML file describes it, and the config file that its server is given.

use std::collections::BTreeMap;

use crate::error::Diagnostic;
use crate::project::syntax::source::{Source, fail_if_any};
use crate::project::syntax::yaml::{self, Node, Pair, Value};

/// One server config with one of its client configs.
pub struct Benchmark {
    /// The two configs' names, as `SERVER-CLIENT`.
    pub name: String,
    pub server: ProcessConfig,
    pub client: ProcessConfig,
    /// The keys of the server config that belong in the server's own config file.
    pub server_options: Vec<Pair>,
}

/// A server config or a client config.
#[derive(Clone)]
pub struct ProcessConfig {
    /// Every key that has a value, and the defaults. A nested key is spelt `outer.inner`.
    pub keys: BTreeMap<String, String>,
    /// The environment variables that the process gets, as names and values.
    pub env: Vec<(String, String)>,
}

impl Benchmark {
    /// The text of the server's own config file.
    ///
    /// `base` is the file that `extra_llm_api_config_path` names. Its keys are added, unless the
    /// server config sets them too.
    pub fn server_config_text(&self, base: Option<&Source>) -> Result<String, Vec<Diagnostic>> {
        let mut options = self.server_options.clone();
        if let Some(base) = base {
            for pair in read_base_options(base)? {
                if !self.has_server_option(&pair.key) {
                    options.push(pair);
                }
            }
        }
        let root = Node {
            line: 0,
            value: Value::Map(options.into()),
        };
        Ok(root.to_flow_style() + "\n")
    }

    fn has_server_option(&self, key: &str) -> bool {
        self.server_options.iter().any(|pair| &*pair.key == key)
    }
}

/// The top-level keys of a YAML file that must be a map, or empty.
fn read_base_options(source: &Source) -> Result<Vec<Pair>, Vec<Diagnostic>> {
    let mut errors = Vec::new();
    let root = yaml::parse(source, &mut errors)?;
    if root.map().is_none() && !root.is_null() {
        let message = format!("expected a map, found {}", root.describe());
        errors.push(source.error(root.line, message));
    }
    fail_if_any(errors)?;
    Ok(root.map().unwrap_or_default().to_vec())
}
