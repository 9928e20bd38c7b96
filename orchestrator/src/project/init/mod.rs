//! A first project file, from what a checkout was seen to hold. `project/layout.rs` does the looking.

mod plain;
pub mod sglang;
pub mod tensorrt_llm;
mod text;

use super::python::registration::Registration;

pub enum Layout {
    TensorRtLlm(tensorrt_llm::Checkout),
    Sglang(Vec<Registration>),
    Pytest,
    Cargo,
}

pub struct Seen {
    pub layout: Layout,
    pub python: String,
    /// Test files that set a device mask of their own, each relative to its suite's root.
    /// A folder ends in `/`, and the root is empty.
    pub own_mask: Vec<String>,
}

pub struct Draft {
    /// What the checkout was taken for.
    pub kind: &'static str,
    pub text: String,
    /// Commands to try, in order.
    pub next: Vec<String>,
}

pub fn draft(seen: &Seen) -> Draft {
    let mut draft = match &seen.layout {
        Layout::TensorRtLlm(checkout) => tensorrt_llm::draft(checkout, seen),
        Layout::Sglang(registrations) => sglang::draft(registrations, seen),
        Layout::Pytest => plain::pytest(seen),
        Layout::Cargo => plain::cargo(),
    };
    draft.text.insert_str(
        0,
        "# The project file of ci-run. `ci-run schema` describes every key.\nversion: 1\n",
    );
    draft
}
