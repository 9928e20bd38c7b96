//! The adapters that make each kind of suite speak one protocol.

pub mod protocol;
