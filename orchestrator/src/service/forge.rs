//! Where pull requests live: on GitHub, or as the checkout that the command stands in.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::mirror::Mirror;
use crate::bot::policy::Pull;
use crate::bot::task::{Message, Status, Task};
use crate::error::Result;
use crate::github::{Failure, GitHub};
use crate::input::config::{Config, Role};
use crate::project::{Project, git};

pub trait Forge: Sync {
    fn role(&self, login: &str) -> Result<Role>;
    fn pull(&self, number: u64) -> Result<Pull>;
    fn base_config(&self, pull: &Pull) -> Result<Config>;
    /// The head's project file, and the paths that the pull request changes.
    fn change(&self, pull: &Pull) -> Result<(Config, Vec<String>)>;
    fn was_pushed_before(&self, pull: &Pull, moment: &str) -> Result<bool>;
    /// An id for the last time that this label was applied.
    fn labelling(&self, pull: &Pull, label: &str) -> Result<Option<u64>>;
    /// Returns the project's root, which is `place` unless the code is the user's own checkout.
    fn check_out(&self, commit: &str, place: &Path) -> Result<PathBuf>;
    fn reply(&self, task: &Task, body: &str) -> Result<u64, Failure>;
    fn set_status(&self, status: &Status) -> Result<(), Failure>;
}

pub struct Remote {
    github: GitHub,
    mirror: Mirror,
}

impl Remote {
    pub fn new(github: GitHub, folder: &Path) -> Self {
        Self { github, mirror: Mirror(super::private(folder).join("mirror.git")) }
    }
}

impl Forge for Remote {
    fn role(&self, login: &str) -> Result<Role> {
        Ok(self.github.role(login)?)
    }

    fn pull(&self, number: u64) -> Result<Pull> {
        Ok(self.github.pull(number)?)
    }

    fn base_config(&self, pull: &Pull) -> Result<Config> {
        let base = format!("refs/heads/{}", pull.base_branch);
        self.mirror.fetch(&pull.clone_url, &base, &self.github.git_config()?)?;
        self.mirror.config(&base)
    }

    fn change(&self, pull: &Pull) -> Result<(Config, Vec<String>)> {
        self.mirror.fetch(&pull.clone_url, &format!("refs/pull/{}/head", pull.number), &self.github.git_config()?)?;
        let paths = self.mirror.changed(&format!("refs/heads/{}", pull.base_branch), &pull.commit)?;
        Ok((self.mirror.config(&pull.commit)?, paths))
    }

    fn was_pushed_before(&self, pull: &Pull, moment: &str) -> Result<bool> {
        Ok(self.github.was_pushed_before(pull, moment)?)
    }

    fn labelling(&self, pull: &Pull, label: &str) -> Result<Option<u64>> {
        Ok(self.github.labelling(pull.number, label)?)
    }

    fn check_out(&self, commit: &str, place: &Path) -> Result<PathBuf> {
        self.mirror.check_out(commit, place).map(|()| place.to_owned())
    }

    fn reply(&self, task: &Task, body: &str) -> Result<u64, Failure> {
        self.github.reply(task.request.pr, task.reply_id, &task.mark, body)
    }

    fn set_status(&self, status: &Status) -> Result<(), Failure> {
        self.github.set_status(status)
    }
}

/// The user is the owner, and the checkout is both base and head.
pub struct Local<'p> {
    pub project: &'p Project,
    pub changed: Vec<String>,
    pub show: &'p (dyn Fn(&Message) + Sync),
    pub said: Mutex<Vec<Message>>,
}

impl Local<'_> {
    fn say(&self, message: Message) {
        (self.show)(&message);
        self.said.lock().unwrap_or_else(PoisonError::into_inner).push(message);
    }
}

impl Forge for Local<'_> {
    fn role(&self, _: &str) -> Result<Role> {
        Ok(Role::Admin)
    }

    fn pull(&self, number: u64) -> Result<Pull> {
        let commit = git::checkout(&self.project.root).map_or("uncommitted".into(), |checkout| checkout.commit);
        Ok(Pull { number, commit, is_open: true, ..Pull::default() })
    }

    /// Nobody can apply a label here, and there is no secret to keep.
    fn base_config(&self, _: &Pull) -> Result<Config> {
        let mut config = self.project.config.clone();
        let bot = &mut config.bot;
        (bot.skip, bot.multi_gpu, bot.post_merge, bot.high_priority, bot.wrapper) = Default::default();
        Ok(config)
    }

    fn change(&self, _: &Pull) -> Result<(Config, Vec<String>)> {
        Ok((self.project.config.clone(), self.changed.clone()))
    }

    fn was_pushed_before(&self, _: &Pull, _: &str) -> Result<bool> {
        Ok(true)
    }

    fn labelling(&self, _: &Pull, _: &str) -> Result<Option<u64>> {
        Ok(None)
    }

    fn check_out(&self, _: &str, _: &Path) -> Result<PathBuf> {
        Ok(self.project.root.clone())
    }

    fn reply(&self, task: &Task, body: &str) -> Result<u64, Failure> {
        self.say(Message::Reply { task: task.id, body: body.to_owned() });
        Ok(task.id as u64)
    }

    fn set_status(&self, status: &Status) -> Result<(), Failure> {
        self.say(Message::Status(status.clone()));
        Ok(())
    }
}
