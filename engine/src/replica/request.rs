//! Collects the outputs of one request, whose sequences may finish in any order.

use std::collections::BTreeMap;

use serde_json::json;

use super::command::{Message, Reply};
use crate::api::Output;

/// Whether a request's sender receives only the final answer, or also a piece for each token.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Delivery {
    Whole,
    Streamed,
}

pub(super) struct Request {
    pub delivery: Delivery,
    pub reply: Reply,
    expected_outputs: usize,
    /// The outputs of the finished sequences, by their index in the request.
    outputs: BTreeMap<usize, Output>,
}

impl Request {
    pub(super) fn new(expected_outputs: usize, delivery: Delivery, reply: Reply) -> Self {
        Self {
            delivery,
            reply,
            expected_outputs,
            outputs: BTreeMap::new(),
        }
    }

    pub(super) fn add_output(&mut self, index: usize, output: Output) {
        self.outputs.insert(index, output);
    }

    pub(super) fn is_complete(&self) -> bool {
        self.outputs.len() == self.expected_outputs
    }

    pub(super) fn send_answer(self) {
        let outputs = self.outputs.values().map(|output| json!(output)).collect();
        (self.reply)(Message::Done(Ok(outputs)));
    }
}
