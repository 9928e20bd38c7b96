"""Real test suites from PyPI source packages, for ci/parity and ci/benchmark."""
