//! The colours of outcomes, verdicts and headings.

use console::Color;

use crate::results::verdict::Outcome;

/// Whether text gets escape sequences for colour.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Colouring {
    On,
    Off,
}

impl Colouring {
    pub fn on_if(enabled: bool) -> Self {
        if enabled { Self::On } else { Self::Off }
    }

    pub fn bold(self, text: &str, colour: Color) -> String {
        console::style(text)
            .fg(colour)
            .bold()
            .force_styling(self == Self::On)
            .to_string()
    }

    fn regular(self, text: &str, colour: Color) -> String {
        console::style(text)
            .fg(colour)
            .force_styling(self == Self::On)
            .to_string()
    }

    /// The outcome's name, in bold capitals if it needs attention.
    pub fn outcome_label(self, outcome: Outcome) -> String {
        let name = outcome.name();
        match outcome {
            Outcome::Passed => self.regular(name, Color::Green),
            Outcome::Flaky => self.bold(&name.to_uppercase(), Color::Yellow),
            _ if outcome.is_red() => self.bold(&name.to_uppercase(), Color::Red),
            _ => self.regular(name, Color::Yellow),
        }
    }
}
