//! Parses a selector: an entry that stands for several tests, written like pytest's command line.
//!
//! Whatever would change which tests run, or how they end, is either obeyed or refused.

pub mod options;
#[cfg(test)]
mod tests;
mod words;

use std::borrow::Cow;
use std::iter::Peekable;
use std::time::Duration;
use std::vec::IntoIter;

use super::values::Time;
use options::{GivenOption, Meaning, meaning_of, options_in};
use words::Word;

const USE_A_COMMAND: &str = "make the line a test of a `runner: command` suite";

/// The paths and options of a selector.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    /// Folders, files and node ids. `.` is the suite's root, and so is an empty list.
    pub paths: Vec<SelectedPath>,
    /// The expression of `-k`.
    pub keyword: Option<String>,
    /// The expression of `-m`.
    pub marker: Option<String>,
    pub ignore: Vec<String>,
    pub ignore_globs: Vec<String>,
    pub deselect: Vec<String>,
    /// The time limit for each test, from pytest-timeout's `--timeout`.
    pub timeout: Option<Duration>,
}

/// A folder, file or node id that a selector names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SelectedPath {
    pub text: String,
    /// The glob for the path before any `::`, if a shell would take that path for one.
    pub glob: Option<String>,
}

impl Selector {
    /// Splits the text as a shell would, and reads the arguments. As in pytest, the last `-k` or
    /// `-m` wins.
    pub fn parse(text: &str) -> Result<Self, String> {
        let parser = Parser::read(text);
        match parser.first_error {
            Some(error) => Err(error),
            None => Ok(parser.selector),
        }
    }
}

/// What the start of a line says about the suite that it belongs to.
#[derive(Default)]
pub struct LineStart {
    /// The line runs pytest, as in `python3 -m pytest a.py`.
    pub names_pytest: bool,
    /// The first path, if a command or options stand before it.
    pub first_path: Option<String>,
}

impl LineStart {
    /// This also reads a line that has mistakes, so that its suite can report them.
    pub fn of(text: &str) -> Self {
        let may_be_command = text.contains("pytest") || text.contains("py.test");
        let starts_with_option = text.starts_with('-');
        if !may_be_command && !starts_with_option {
            return Self::default();
        }
        let parser = Parser::read(text);
        if !parser.names_pytest && !starts_with_option {
            return Self::default();
        }
        let first_path = parser.selector.paths.into_iter().next();
        Self {
            names_pytest: parser.names_pytest,
            first_path: first_path.map(|path| path.text),
        }
    }
}

/// A folder named `pytest` wins over the command of that name. If the suite has such a folder, this
/// rewrites a leading `pytest` so that it is read as a path.
pub fn prefer_folder_to_command(text: &str, has_folder: impl Fn(&str) -> bool) -> Cow<'_, str> {
    match text.split_once(' ') {
        Some((first_word, _)) if is_pytest(first_word) && has_folder(first_word) => {
            Cow::Owned(format!("./{text}"))
        }
        _ => Cow::Borrowed(text),
    }
}

struct Parser {
    words: Peekable<IntoIter<Word>>,
    selector: Selector,
    names_pytest: bool,
    first_error: Option<String>,
}

impl Parser {
    fn read(text: &str) -> Self {
        let (mut words, first_error) = match words::split(text) {
            Ok(words) => (words, None),
            Err(cause) => (Vec::new(), Some(cause.to_owned())),
        };
        let command: Vec<_> = words.drain(..command_length(&words)).collect();
        let mut parser = Self {
            words: words.into_iter().peekable(),
            selector: Selector::default(),
            names_pytest: !command.is_empty(),
            first_error: first_error.or(check_command(&command).err()),
        };
        while let Some(word) = parser.words.next() {
            if let Err(error) = parser.read_argument(&word) {
                parser.first_error.get_or_insert(error);
            }
        }
        parser
    }

    fn read_argument(&mut self, word: &Word) -> Result<(), String> {
        if word.text == "--" {
            return Ok(());
        }
        for option in options_in(&word.text) {
            self.read_option(&option)?;
        }
        self.check_needs_no_shell(word)?;
        if word.text.is_empty() || word.text == "-" {
            return Err("a path is empty".into());
        }
        if !word.text.starts_with('-') {
            self.selector.paths.push(SelectedPath {
                text: normalise(&word.text),
                glob: word.glob().map(|glob| normalise_glob(&glob)),
            });
        }
        Ok(())
    }

    /// Only in a pasted command are these characters a shell's. Elsewhere they may be a file's.
    fn check_needs_no_shell(&self, word: &Word) -> Result<(), String> {
        let text = &word.text;
        if self.names_pytest && word.is_operator() {
            return Err(format!(
                "no shell reads an entry, so it cannot hold `{text}`: write an entry for each \
                 pytest command, or {USE_A_COMMAND}"
            ));
        }
        if self.names_pytest && word.needs_expansion() {
            return Err(format!(
                "no shell expands `{text}` in an entry: write the value out, or {USE_A_COMMAND}"
            ));
        }
        Ok(())
    }

    fn read_option(&mut self, option: &GivenOption) -> Result<(), String> {
        let name = &option.name;
        let meaning = match meaning_of(name) {
            Ok(meaning) => meaning,
            Err(error) => {
                // The number of `-n 4` must not be taken for the line's first path.
                self.words
                    .next_if(|next| next.text == "auto" || next.text.parse::<u32>().is_ok());
                return Err(error);
            }
        };
        if meaning == Meaning::NoEffect {
            return match option.value {
                Some(_) => Err(format!("`{name}` takes no value")),
                None => Ok(()),
            };
        }
        let value = match option.value {
            Some(value) => value.to_owned(),
            None => self.read_value(name, meaning)?,
        };
        match meaning {
            Meaning::Keyword => self.selector.keyword = Some(value),
            Meaning::Marker => self.selector.marker = Some(value),
            // An empty expression is valid, but an empty path is not.
            _ if value.is_empty() => return Err(needs_value(name)),
            Meaning::Ignore => self.selector.ignore.push(normalise(&value)),
            Meaning::IgnoreGlob => self.selector.ignore_globs.push(ignore_glob(&value)?),
            Meaning::Deselect => self.selector.deselect.push(normalise(&value)),
            Meaning::Timeout => self.selector.timeout = Some(timeout(&value)?),
            Meaning::NoEffect | Meaning::NoEffectWithValue => {}
        }
        Ok(())
    }

    /// Takes the next word as the option's value.
    fn read_value(&mut self, option: &str, meaning: Meaning) -> Result<String, String> {
        let next = self.words.next_if(|next| !next.text.starts_with('-'));
        let word = next.ok_or_else(|| needs_value(option))?;
        self.check_needs_no_shell(&word)?;
        let has_star = word.glob().is_some() && word.text.contains('*');
        if meaning == Meaning::Ignore && has_star {
            // A shell would have pytest ignore the first match, and run the others.
            let glob = &word.text;
            return Err(format!(
                "`--ignore` takes one path: write --ignore-glob='{glob}'"
            ));
        }
        Ok(word.text)
    }
}

fn needs_value(option: &str) -> String {
    format!("`{option}` needs a value")
}

/// How many words there are up to and including `pytest`, or 0 if the line does not run pytest.
fn command_length(words: &[Word]) -> usize {
    let Some(index) = words.iter().position(|word| is_pytest(&word.text)) else {
        return 0;
    };
    // Among paths and options, `pytest` is the name of a folder or a marker.
    let first = &words[0].text;
    let is_among_arguments = first.starts_with('-') || first.contains(".py");
    let is_command = match index {
        0 => words.len() > 1,
        _ => !is_among_arguments && leads_to_a_command(&words[..index]),
    };
    if is_command { index + 1 } else { 0 }
}

fn is_pytest(program: &str) -> bool {
    matches!(program, "pytest" | "py.test")
}

fn is_python(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program);
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == "python"
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    })
}

/// Whether these words, which stand before `pytest`, are a shell's or a launcher's and not paths.
fn leads_to_a_command(words: &[Word]) -> bool {
    const LAUNCHERS: [&str; 10] = [
        "torchrun", "mpirun", "mpiexec", "srun", "env", "timeout", "uv", "poetry", "coverage",
        "sudo",
    ];
    let first = words[0].text.as_str();
    is_python(first)
        || is_assignment(first)
        || LAUNCHERS.contains(&first)
        || words.iter().any(Word::is_operator)
}

/// Accepts only the commands that start pytest and do nothing else.
fn check_command(command: &[Word]) -> Result<(), String> {
    let texts: Vec<_> = command.iter().map(|word| word.text.as_str()).collect();
    match texts[..] {
        [] | [_] => Ok(()),
        [python, "-m", _] | [python, "-u", "-m", _] if is_python(python) => Ok(()),
        [assignment, ..] if is_assignment(assignment) => {
            let name = assignment.split('=').next().unwrap_or_default();
            Err(format!(
                "an entry cannot set `{name}`: move it to the `env` of the stage or the suite, \
                 or {USE_A_COMMAND}"
            ))
        }
        _ if command.iter().any(Word::is_operator) => Err(format!(
            "no shell reads an entry, so it cannot run `{}` first: keep only the pytest command, \
             with paths from the suite's `root`, or {USE_A_COMMAND}",
            texts[0]
        )),
        _ => Err(format!(
            "an entry cannot start pytest through `{}`: make that the `wrapper` of the stage or \
             the suite, or {USE_A_COMMAND}",
            texts[0]
        )),
    }
}

fn timeout(seconds: &str) -> Result<Duration, String> {
    let is_number = seconds.parse::<f64>().is_ok();
    match format!("{seconds}s").parse() {
        Ok(Time(time)) if is_number && !time.is_zero() => Ok(time),
        _ => Err(format!(
            "`--timeout` takes seconds, above 0 and up to 30 days, not `{seconds}`"
        )),
    }
}

fn ignore_glob(value: &str) -> Result<String, String> {
    let pattern = normalise(value);
    if pattern.starts_with('/') || pattern.starts_with("../") {
        return Err(format!(
            "`--ignore-glob={value}` must start at the suite's root"
        ));
    }
    Ok(pattern)
}

/// A final slash stays, since it limits a glob to folders.
fn normalise_glob(glob: &str) -> String {
    let ending = if glob.ends_with('/') { "/" } else { "" };
    normalise(glob) + ending
}

/// Spells the path before any `::` as pytest's ids do: without `.`, extra slashes or needless `..`.
fn normalise(arg: &str) -> String {
    let (path, inside_file) = arg.split_at(path_of(arg).len());
    let mut components = Vec::new();
    for component in path.split('/') {
        let can_go_up = components.last().is_some_and(|last| *last != "..");
        match component {
            "" | "." => {}
            ".." if can_go_up => {
                components.pop();
            }
            _ => components.push(component),
        }
    }
    let start = if path.starts_with('/') {
        "/"
    } else if components.is_empty() {
        "."
    } else {
        ""
    };
    format!("{start}{}{inside_file}", components.join("/"))
}

/// The path at the start of an entry or a pattern, which is everything before the first `::`.
pub fn path_of(text: &str) -> &str {
    text.split_once("::").map_or(text, |(path, _)| path)
}

/// Whether the text is one test's id with parameters. These may hold spaces or quotes, so such an
/// id must not be split into arguments like a selector.
pub fn is_id_with_parameters(text: &str) -> bool {
    let Some((function, parameters)) = text.split_once('[') else {
        return false;
    };
    let is_one_word = !function.contains([' ', '"', '\'']);
    let ends_with_parameters = parameters.ends_with(']') && !parameters.contains("] ");
    let is_glob = path_of(function).contains(['*', '?']);
    function.contains("::") && is_one_word && !is_glob && ends_with_parameters
}
