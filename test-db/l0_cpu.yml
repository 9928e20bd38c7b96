version: 0.0.1
l0_cpu:
- condition:
    terms: {stage: pre_merge}
  tests:
  - test_errors.py
  - test_lifecycle.py
  - test_sampling.py::TestStopWords
  - test_accuracy.py::TestAgainstReference::test_logprobs[one-byte]
- condition:
    terms: {stage: post_merge}
  tests:
  - test_profiler.py
  - test_sampling.py::TestRepetitionPenalty
