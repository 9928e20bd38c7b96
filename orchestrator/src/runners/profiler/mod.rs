//! Records a profile of an SGLang or vLLM server while a test runs. Start reading in [`recorder`].
//!
//! [`request`] translates the profiler's settings for each kind of server, and [`traces`] decides
//! which of the files that the server wrote are kept, and where. Neither does any I/O.

pub mod recorder;
mod recording;
pub mod request;
#[cfg(test)]
mod tests;
pub mod traces;

pub use recording::Recording;
