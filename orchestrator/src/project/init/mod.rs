//! Drafts a first project file for `ci-run init`, from what a checkout holds.
//!
//! This folder reads no files: `project/disk/inspect.rs` inspects the checkout, and passes an
//! [`Inspection`]. Each layout of checkout has a module that writes its text.

mod draft;
mod inspection;
mod plain;
mod proposed_stage;
pub mod sglang;
pub mod tensorrt_llm;
mod yaml;

pub use draft::Draft;
pub use inspection::{Inspection, Layout, MaskSetter, SglangCheckout, TensorRtLlmCheckout};

const HEADER: &str = "\
# The project file of ci-run. `ci-run schema` describes every key.
version: 1
";

pub fn draft_project_file(inspection: &Inspection) -> Draft {
    let mut draft = match &inspection.layout {
        Layout::TensorRtLlm(checkout) => tensorrt_llm::draft(checkout, inspection),
        Layout::Sglang(checkout) => sglang::draft(checkout, inspection),
        Layout::Pytest => plain::draft_for_pytest(inspection),
        Layout::Cargo => plain::draft_for_cargo(),
    };
    draft.text.insert_str(0, HEADER);
    draft
}
