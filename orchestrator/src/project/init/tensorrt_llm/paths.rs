//! Where TensorRT-LLM keeps its files, relative to the root of its checkout.

/// The folder of test lists, by which this layout is recognised.
pub const TEST_DB: &str = "tests/integration/test_lists/test-db";
pub const WAIVES: &str = "tests/integration/test_lists/waives.txt";
pub const JENKINS_SCRIPT: &str = "jenkins/L0_Test.groovy";
/// The root of the suite of integration tests.
pub const INTEGRATION_ROOT: &str = "tests/integration/defs";
/// The root of the suite of unit tests, whose ids all start with `unittest/`.
pub const UNIT_ROOT: &str = "tests";
/// The unit tests' pytest settings. Unlike the other paths, this is relative to [`UNIT_ROOT`].
pub const UNIT_SETTINGS: &str = "unittest/pytest.ini";
