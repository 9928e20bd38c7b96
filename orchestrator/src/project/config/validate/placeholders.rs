//! Checks that each placeholder, such as `{port}`, has a value in the place where it is used.

use indexmap::IndexMap;

use super::validator::{KeyPath, Validator, child_path};
use crate::project::syntax::nearest::choices;
use crate::project::syntax::template::{self, Placeholder};

/// The placeholders that have a value in some place of the project file.
#[derive(Clone, Copy)]
pub struct Available {
    names: &'static [&'static str],
    /// Whether the place belongs to a part, so that [`OF_PART`] and `{servers.NAME.url}` and the
    /// like have values too.
    is_in_part: bool,
}

/// The placeholders that have a value for all tests and servers of a part.
const OF_PART: [&str; 7] = [
    "part",
    "gpu",
    "gpus",
    "gpus_per_node",
    "nodes",
    "master_addr",
    "master_port",
];

pub const IN_WORKER: Available = Available {
    names: &["artifacts", "test_list"],
    is_in_part: true,
};
pub const IN_SERVER: Available = Available {
    names: &["port", "host"],
    is_in_part: true,
};
pub const IN_ON_TIMEOUT: Available = Available {
    names: &["pid"],
    is_in_part: true,
};
pub const IN_DURATIONS_PATH: Available = Available {
    names: &["gpu"],
    is_in_part: false,
};
pub const IN_BASELINES_PATH: Available = Available {
    names: &["gpu", "stage"],
    is_in_part: false,
};

impl Validator<'_> {
    pub fn check_arguments(&mut self, path: &KeyPath, arguments: &[String], available: Available) {
        for (index, argument) in arguments.iter().enumerate() {
            self.check_template(&child_path(path, &index.to_string()), argument, available);
        }
    }

    pub fn check_env(
        &mut self,
        path: &KeyPath,
        env: &IndexMap<String, String>,
        available: Available,
    ) {
        for (name, value) in env {
            let path = child_path(path, name);
            if name.is_empty() || name.contains(['=', '\0']) {
                let message = "cannot be the name of a variable";
                self.report(&path, message, "write NAME: value");
            }
            self.check_template(&path, value, available);
        }
    }

    /// Checks a text that is expanded, and then used as an argument, a variable's value or a path.
    pub fn check_template(&mut self, path: &KeyPath, text: &str, available: Available) {
        if text.contains('\0') {
            let message = "holds a NUL, which no program can be given";
            self.report(path, message, "remove the `\\0`");
        }
        for name in template::names_in_braces(text) {
            let valid_names = self.valid_names(available);
            if valid_names.iter().any(|valid| valid == name) {
                continue;
            }
            // A text with spaces may be a script, as in `python -c`, whose braces are its own. In
            // such a text, an unknown name is a mistake only if it resembles a placeholder.
            let may_be_script = text.contains(char::is_whitespace);
            let problem = match Placeholder::parse(name) {
                Some(
                    Placeholder::ServerUrl(_)
                    | Placeholder::ServerHost(_)
                    | Placeholder::ServerPort(_),
                ) if available.is_in_part => "names no server",
                Some(_) => "has no value here",
                None if may_be_script && !resembles_placeholder(name, &valid_names) => continue,
                None => "is not a placeholder",
            };
            let choices = choices(name, valid_names.iter().map(String::as_str));
            let help = format!("{choices}\nfor the text itself, write {{{{{name}}}}}");
            self.report(path, &format!("`{{{name}}}` {problem}"), &help);
        }
    }

    fn valid_names(&self, available: Available) -> Vec<String> {
        let mut names: Vec<String> = available.names.iter().map(|&name| name.into()).collect();
        if available.is_in_part {
            names.extend(OF_PART.map(String::from));
            for server in self.config.servers.keys() {
                names.push(format!("servers.{server}.host"));
                names.push(format!("servers.{server}.url"));
                names.push(format!("servers.{server}.port"));
            }
        }
        names
    }
}

fn resembles_placeholder(name: &str, valid_names: &[String]) -> bool {
    if name.starts_with("servers.") {
        return true;
    }
    let name = name.to_lowercase();
    valid_names
        .iter()
        .any(|valid| strsim::osa_distance(&name, valid) <= 1)
}
