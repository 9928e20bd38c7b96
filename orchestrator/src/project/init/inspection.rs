//! The facts about a checkout from which a project file is drafted.

use crate::project::lists::test_db::Lists;
use crate::project::python::registration::Registration;

/// Everything that was learned by inspecting a checkout.
pub struct Inspection {
    pub layout: Layout,
    /// The command that starts Python on this machine.
    pub python: String,
    pub mask_setters: Vec<MaskSetter>,
}

/// How a checkout organises its tests.
pub enum Layout {
    /// Lists in a test-db folder, as in TensorRT-LLM.
    TensorRtLlm(TensorRtLlmCheckout),
    /// Test files that register themselves, as in SGLang.
    Sglang(SglangCheckout),
    Pytest,
    Cargo,
}

/// The files of a checkout with TensorRT-LLM's layout.
pub struct TensorRtLlmCheckout {
    pub lists: Lists,
    /// The text of the Jenkins pipeline, which is empty if there is no such file.
    pub jenkins_script: String,
    pub has_waives: bool,
    /// Whether the unit tests have a `pytest.ini` of their own.
    pub has_unit_settings: bool,
}

/// The files of a checkout with SGLang's layout.
pub struct SglangCheckout {
    pub registrations: Vec<Registration>,
    /// The text of each GitHub workflow, in the order of the files' names.
    pub workflows: Vec<String>,
    /// The text of the table of runners, which is empty if there is no such file.
    pub runner_configs: String,
}

/// Tests that set a device mask, such as `CUDA_VISIBLE_DEVICES`, themselves. Paths are relative to
/// the root of their suite.
#[derive(PartialEq)]
pub enum MaskSetter {
    /// A test file that sets a mask, or uses a fixture that does.
    File(String),
    /// A folder whose conftest sets a mask for all its tests.
    Folder(String),
    /// The conftest in the suite's root sets a mask for all tests.
    WholeSuite,
}
