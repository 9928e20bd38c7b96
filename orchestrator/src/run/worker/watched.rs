//! A process of a runner that is followed on its own, outside the loop of a run.

use std::sync::mpsc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::diagnose::GRACE;
use super::link::{Heard, Link};
use crate::error::Result;
use crate::host::{clock, signals};
use crate::runners::protocol::Order;

pub enum Message {
    Heard(Heard),
    Signal(i32),
}

/// Dropping it ends the process, and waits until its whole tree is gone.
pub struct Watched {
    /// `None` once it has been handed over.
    link: Option<Link>,
    inbox: Receiver<Message>,
    is_gone: bool,
    /// What has been taken from the inbox, for whoever takes the link over.
    transcript: Vec<Heard>,
}

impl Watched {
    pub fn start(open: impl FnOnce(Box<dyn Fn(Heard) + Send>) -> Result<Link>) -> Result<Self> {
        let (send, inbox) = mpsc::channel();
        let on_signal = send.clone();
        signals::listen(move |number| on_signal.send(Message::Signal(number)).is_ok())?;
        let link = open(Box::new(move |heard| {
            drop(send.send(Message::Heard(heard)))
        }))?;
        Ok(Self {
            link: Some(link),
            inbox,
            is_gone: false,
            transcript: Vec::new(),
        })
    }

    pub fn link(&self) -> &Link {
        self.link
            .as_ref()
            .expect("handing the link over consumes this")
    }

    /// `None` if nothing comes within the limit.
    pub fn next(&mut self, limit: Duration) -> Option<Message> {
        let message = clock::receive(&self.inbox, limit).ok()?;
        self.is_gone |= matches!(message, Message::Heard(Heard::Gone(..)));
        Some(message)
    }

    /// Keeps something that was heard for whoever takes the link over.
    pub fn keep(&mut self, heard: Heard) {
        self.transcript.push(heard);
    }

    /// The listener first gets all that was kept, and all that nobody has looked at.
    pub fn hand_over(mut self, listener: impl Fn(Heard) + Send + 'static) -> Link {
        let link = self
            .link
            .take()
            .expect("this is the one place that takes it");
        let unread = self.inbox.try_iter().filter_map(|message| match message {
            Message::Heard(heard) => Some(heard),
            Message::Signal(_) => None,
        });
        link.redirect(
            std::mem::take(&mut self.transcript)
                .into_iter()
                .chain(unread),
            listener,
        );
        link
    }

    /// Lets the process end its session by itself, which a signal would not.
    pub fn ask_to_finish(&self) {
        self.link().send(&Order::Finish);
    }

    /// Returns when the process is gone, at the deadline, or at a signal.
    pub fn wait_until(&mut self, deadline: Instant) {
        while !self.is_gone {
            let message = self.next(deadline.saturating_duration_since(Instant::now()));
            if !matches!(message, Some(Message::Heard(_))) {
                return;
            }
        }
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let Some(link) = &self.link else { return };
        link.tree.stop(GRACE);
        while !self.is_gone && self.next(Duration::MAX).is_some() {}
    }
}
