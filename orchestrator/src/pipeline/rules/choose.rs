//! Which stages the flags and a change select. Later steps override earlier ones, in TensorRT-LLM's order.

use glob::MatchOptions;

use super::flags::{Flags, Names, names};
use crate::error::Diagnostic;
use crate::project::config::Config;
use crate::project::config::stage::{Stage, When};
use crate::project::syntax::nearest::choices;
use crate::project::syntax::pattern::Pattern;

#[derive(Debug)]
pub struct Choice {
    /// In the project file's order.
    pub stages: Vec<Chosen>,
    /// The required stages that are not among them.
    pub left_out: Vec<String>,
    /// One list may serve branches with different stages, so a word that suits none is no error beside one that does.
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub struct Chosen {
    pub stage: Stage,
    pub why: String,
}

/// Each stage of the project, and why it is in, if it is.
struct Ballot(Vec<(Stage, Option<String>)>);

/// `changed` are paths from the project root.
pub fn choose(config: &Config, flags: &Flags, changed: &[String]) -> Result<Choice, Diagnostic> {
    let mut ballot = Ballot::of_required(config, changed);
    let (is_multi, is_post) = (Stage::is_multi_gpu, is_post_merge);
    let required: Vec<_> = ballot.0.iter().map(|(_, why)| why.is_some()).collect();

    ballot.add("--post-merge", |_| flags.post_merge);
    ballot.keep(|_| !flags.skip_test);
    ballot.add("--add-multi-gpu-test", |stage| {
        flags.add_multi_gpu_test && is_multi(stage) && !is_post(stage)
    });
    if flags.only_multi_gpu_test {
        ballot.keep(|_| false);
        ballot.add("--only-multi-gpu-test", |stage| {
            is_multi(stage) && is_post(stage) == flags.post_merge
        });
    }
    ballot.keep(|stage| !(flags.disable_multi_gpu_test && is_multi(stage) && !is_post(stage)));
    ballot.keep_gpu_types(&names(&flags.gpu_type))?;
    ballot.keep_backends(&names(&flags.test_backend))?;
    ballot.keep(|_| flags.stage_list.is_empty());
    ballot.add_named("--stage-list", &flags.stage_list)?;
    ballot.add_named("--extra-stage", &flags.extra_stage)?;

    let mut choice = Choice {
        stages: Vec::new(),
        left_out: Vec::new(),
        warnings: ballot.idle_words(flags),
    };
    for ((stage, why), required) in ballot.0.into_iter().zip(required) {
        match why {
            Some(why) => {
                stage.refuse_several_nodes()?;
                choice.stages.push(Chosen { stage, why });
            }
            None => choice.left_out.extend(required.then_some(stage.name)),
        }
    }
    if choice.stages.is_empty() && !flags.skip_test {
        let error = Diagnostic::new("no stage is selected, so nothing would be tested");
        return Err(error.help("name stages with --stage-list, or say --skip-test"));
    }
    Ok(choice)
}

/// The stages without which a run of this change is partial.
pub fn required(config: &Config, changed: &[String]) -> Vec<Stage> {
    Ballot::of_required(config, changed)
        .0
        .into_iter()
        .filter_map(|(stage, why)| why.map(|_| stage))
        .collect()
}

fn is_post_merge(stage: &Stage) -> bool {
    stage.config.when == When::PostMerge
}

impl Ballot {
    fn of_required(config: &Config, changed: &[String]) -> Self {
        let mut ballot = Self(
            config
                .split_stages()
                .into_iter()
                .map(|stage| (stage, None))
                .collect(),
        );
        ballot.add("every pipeline runs it", |stage| {
            !stage.is_multi_gpu() && !is_post_merge(stage)
        });
        for (stage, why) in ballot
            .0
            .iter_mut()
            .filter(|(stage, why)| why.is_none() && !stage.config.on_demand)
        {
            *why = touched(stage, changed).map(|path| format!("{path} changed"));
        }
        ballot
    }

    fn add(&mut self, reason: &str, wanted: impl Fn(&Stage) -> bool) {
        for (_, why) in self
            .0
            .iter_mut()
            .filter(|(stage, _)| !stage.config.on_demand && wanted(stage))
        {
            why.get_or_insert_with(|| reason.to_owned());
        }
    }

    fn keep(&mut self, wanted: impl Fn(&Stage) -> bool) {
        self.0
            .iter_mut()
            .filter(|(stage, _)| !wanted(stage))
            .for_each(|(_, why)| *why = None);
    }

    fn stages(&self) -> impl Iterator<Item = &Stage> + Clone {
        self.0.iter().map(|(stage, _)| stage)
    }

    fn idle_words(&self, flags: &Flags) -> Vec<String> {
        let types: Vec<_> = self
            .stages()
            .flat_map(|stage| [Some(stage.first_word()), stage.config.gpu.as_deref()])
            .flatten()
            .collect();
        let backends: Vec<_> = self
            .stages()
            .filter_map(|stage| stage.config.backend.as_deref())
            .collect();
        let mut warnings = Vec::new();
        for (flag, given, known) in [
            ("--gpu-type", &flags.gpu_type, types),
            ("--test-backend", &flags.test_backend, backends),
        ] {
            let idle = names(given)
                .into_iter()
                .filter(|word| !is_among(Some(word), &known));
            warnings.extend(idle.map(|word| format!("{flag}: `{word}` matches no stage")));
        }
        warnings
    }

    /// A word that starts no stage's name means the fact `gpu`, for projects that name their stages otherwise.
    fn keep_gpu_types(&mut self, types: &[&str]) -> Result<(), Diagnostic> {
        let starts = |word: &str, stage: &Stage| stage.first_word().eq_ignore_ascii_case(word);
        let (words, facts): (Vec<&str>, Vec<&str>) = types
            .iter()
            .partition(|word| self.stages().any(|stage| starts(word, stage)));
        let suits = |stage: &Stage| {
            words.iter().any(|word| starts(word, stage))
                || is_among(stage.config.gpu.as_deref(), &facts)
        };
        if let Some(first) = types.first().filter(|_| !self.stages().any(suits)) {
            return Err(unknown(
                "--gpu-type",
                first,
                self.stages().map(Stage::first_word),
            ));
        }
        self.keep(|stage| types.is_empty() || suits(stage));
        Ok(())
    }

    fn keep_backends(&mut self, backends: &[&str]) -> Result<(), Diagnostic> {
        let known = self
            .stages()
            .filter_map(|stage| stage.config.backend.as_deref())
            .collect::<Vec<_>>();
        if let Some(first) = backends
            .first()
            .filter(|_| !known.iter().any(|own| is_among(Some(own), backends)))
        {
            return Err(unknown("--test-backend", first, known.into_iter()));
        }
        let suits =
            |own: Option<&str>| backends.is_empty() || own.is_none() || is_among(own, backends);
        self.keep(|stage| suits(stage.config.backend.as_deref()));
        Ok(())
    }

    fn add_named(&mut self, flag: &str, lists: &[Names]) -> Result<(), Diagnostic> {
        for name in names(lists) {
            let pattern = Pattern::new(name);
            let is_named = |stage: &Stage| pattern.matches(&stage.name) || stage.base == name;
            if !self.stages().any(is_named) {
                return Err(unknown(
                    flag,
                    name,
                    self.stages().map(|stage| stage.name.as_str()),
                ));
            }
            for (_, why) in self.0.iter_mut().filter(|(stage, _)| is_named(stage)) {
                why.get_or_insert_with(|| format!("{flag} names it"));
            }
        }
        Ok(())
    }
}

fn is_among(own: Option<&str>, names: &[&str]) -> bool {
    own.is_some_and(|own| names.iter().any(|name| name.eq_ignore_ascii_case(own)))
}

fn unknown<'k>(flag: &str, name: &str, known: impl Iterator<Item = &'k str>) -> Diagnostic {
    let known: indexmap::IndexSet<_> = known.collect();
    Diagnostic::new(format!("{flag}: `{name}` matches no stage")).help(choices(name, known))
}

/// A glob covers the files that it matches, and all under the folders that it matches.
fn touched<'c>(stage: &Stage, changed: &'c [String]) -> Option<&'c String> {
    let options = MatchOptions {
        require_literal_separator: true,
        ..MatchOptions::new()
    };
    let tidy = |text: &String| {
        glob::Pattern::new(text.trim_start_matches("./").trim_end_matches('/')).ok()
    };
    let globs: Vec<_> = stage.config.paths.iter().filter_map(tidy).collect();
    changed.iter().find(|path| {
        let mut places = path
            .match_indices('/')
            .map(|(end, _)| &path[..end])
            .chain([path.as_str()]);
        places.any(|place| globs.iter().any(|glob| glob.matches_with(place, options)))
    })
}
