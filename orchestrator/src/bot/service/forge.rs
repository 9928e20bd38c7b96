//! Where pull requests live: on GitHub, or as the checkout that the command stands in.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;

use super::mirror::Mirror;
use crate::bot::github::{Failure, GitHub};
use crate::bot::rules::comments::Comment;
use crate::bot::rules::merge_group::MergeGroup;
use crate::bot::rules::order::Order;
use crate::bot::rules::policy::Pull;
use crate::bot::rules::task::{Message, Status, Task};
use crate::error::{Error, Result};
use crate::project::Project;
use crate::project::config::{Bot, Config, Gate, Role};
use crate::project::disk::git;

pub trait Forge: Sync {
    fn role(&self, login: &str) -> Result<Role>;
    fn pull(&self, number: u64) -> Result<Pull>;
    fn group_as_pull(&self, group: &MergeGroup) -> Result<Pull>;
    /// The default branch's.
    fn policy(&self, pull: &Pull) -> Result<Bot>;
    fn is_protected(&self, branch: &str) -> Result<bool>;
    fn compare(&self, pull: &Pull, base_branch: &str) -> Result<Branches>;
    fn was_pushed_before(&self, pull: &Pull, moment: &str) -> Result<bool>;
    /// The last time that this label was applied.
    fn labelling(&self, pull: &Pull, label: &str) -> Result<Option<Order>>;
    fn comments(&self, pr: u64) -> Result<Vec<Comment>>;
    fn comments_since(&self, moment: Timestamp) -> Result<Vec<Comment>>;
    fn newest_comment(&self) -> Result<Option<Comment>>;
    fn merge_groups(&self) -> Result<Vec<MergeGroup>>;
    fn is_made_by_merge_queue(&self, group: &MergeGroup) -> Result<bool>;
    /// Returns the project's root, which is `place` unless the code is the user's own checkout.
    fn check_out(&self, commit: &str, place: &Path) -> Result<PathBuf>;
    fn reply(&self, task: &Task, body: &str) -> Result<u64, Failure>;
    fn set_status(&self, status: &Status) -> Result<(), Failure>;
}

/// The project files of both sides, and the paths that the head changes.
pub struct Branches {
    pub base: Config,
    pub head: Config,
    pub changed: Vec<String>,
}

pub struct Remote {
    github: GitHub,
    mirror: Mirror,
}

impl Remote {
    pub fn new(github: GitHub, folder: &Path) -> Self {
        Self {
            github,
            mirror: Mirror(super::private(folder).join("mirror.git")),
        }
    }
}

impl Forge for Remote {
    fn role(&self, login: &str) -> Result<Role> {
        Ok(self.github.role(login)?)
    }

    fn pull(&self, number: u64) -> Result<Pull> {
        Ok(self.github.pull(number)?)
    }

    fn group_as_pull(&self, group: &MergeGroup) -> Result<Pull> {
        Ok(self.github.group_as_pull(group)?)
    }

    fn policy(&self, pull: &Pull) -> Result<Bot> {
        let default = format!("refs/heads/{}", pull.default_branch);
        self.mirror
            .fetch(&pull.clone_url, &[&default], &self.github.git_config()?)?;
        Ok(self.mirror.config(&default)?.bot)
    }

    fn is_protected(&self, branch: &str) -> Result<bool> {
        Ok(self.github.is_protected(branch)?)
    }

    fn compare(&self, pull: &Pull, base_branch: &str) -> Result<Branches> {
        let base = format!("refs/heads/{base_branch}");
        self.mirror.fetch(
            &pull.clone_url,
            &[&base, &pull.reference],
            &self.github.git_config()?,
        )?;
        Ok(Branches {
            changed: self.mirror.changed(&base, &pull.commit)?,
            base: self.mirror.config(&base)?,
            head: self.mirror.config(&pull.commit)?,
        })
    }

    fn was_pushed_before(&self, pull: &Pull, moment: &str) -> Result<bool> {
        Ok(self.github.was_pushed_before(pull, moment)?)
    }

    fn labelling(&self, pull: &Pull, label: &str) -> Result<Option<Order>> {
        Ok(self.github.labelling(pull.number, label)?)
    }

    fn comments(&self, pr: u64) -> Result<Vec<Comment>> {
        Ok(self.github.comments(pr)?)
    }

    fn comments_since(&self, moment: Timestamp) -> Result<Vec<Comment>> {
        Ok(self.github.comments_since(moment)?)
    }

    fn newest_comment(&self) -> Result<Option<Comment>> {
        Ok(self.github.newest_comment()?)
    }

    fn merge_groups(&self) -> Result<Vec<MergeGroup>> {
        Ok(self.github.merge_groups()?)
    }

    fn is_made_by_merge_queue(&self, group: &MergeGroup) -> Result<bool> {
        Ok(self.github.is_made_by_merge_queue(group)?)
    }

    fn check_out(&self, commit: &str, place: &Path) -> Result<PathBuf> {
        self.mirror
            .check_out(commit, place)
            .map(|()| place.to_owned())
    }

    fn reply(&self, task: &Task, body: &str) -> Result<u64, Failure> {
        self.github
            .reply(task.request.pr, task.reply_id, &task.mark, body)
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
        self.said
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(message);
    }
}

impl Forge for Local<'_> {
    fn role(&self, _: &str) -> Result<Role> {
        Ok(Role::Admin)
    }

    fn pull(&self, number: u64) -> Result<Pull> {
        let commit = git::checkout(&self.project.root)
            .map_or("uncommitted".into(), |checkout| checkout.commit);
        Ok(Pull {
            number,
            commit,
            is_open: true,
            ..Pull::default()
        })
    }

    fn group_as_pull(&self, _: &MergeGroup) -> Result<Pull> {
        Err(Error::input("a checkout has no merge queue"))
    }

    /// Nobody can apply a label here, and there is no secret to keep.
    fn policy(&self, _: &Pull) -> Result<Bot> {
        Ok(Bot {
            skip: Gate::default(),
            multi_gpu: Gate::default(),
            post_merge: Gate::default(),
            high_priority: Gate::default(),
            wrapper: Vec::new(),
            ..self.project.config.bot.clone()
        })
    }

    fn is_protected(&self, _: &str) -> Result<bool> {
        Ok(true)
    }

    fn compare(&self, _: &Pull, _: &str) -> Result<Branches> {
        let config = &self.project.config;
        Ok(Branches {
            base: config.clone(),
            head: config.clone(),
            changed: self.changed.clone(),
        })
    }

    fn was_pushed_before(&self, _: &Pull, _: &str) -> Result<bool> {
        Ok(true)
    }

    fn labelling(&self, _: &Pull, _: &str) -> Result<Option<Order>> {
        Ok(None)
    }

    fn comments(&self, _: u64) -> Result<Vec<Comment>> {
        Ok(Vec::new())
    }

    fn comments_since(&self, _: Timestamp) -> Result<Vec<Comment>> {
        Ok(Vec::new())
    }

    fn newest_comment(&self) -> Result<Option<Comment>> {
        Ok(None)
    }

    fn merge_groups(&self) -> Result<Vec<MergeGroup>> {
        Ok(Vec::new())
    }

    fn is_made_by_merge_queue(&self, _: &MergeGroup) -> Result<bool> {
        Ok(false)
    }

    fn check_out(&self, _: &str, _: &Path) -> Result<PathBuf> {
        Ok(self.project.root.clone())
    }

    fn reply(&self, task: &Task, body: &str) -> Result<u64, Failure> {
        self.say(Message::Reply {
            task: task.id,
            body: body.to_owned(),
        });
        Ok(task.id as u64)
    }

    fn set_status(&self, status: &Status) -> Result<(), Failure> {
        self.say(Message::Status(status.clone()));
        Ok(())
    }
}
