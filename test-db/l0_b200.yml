version: 0.0.1
l0_b200:
- condition:
    ranges:
      system_gpu_count: {gte: 1, lte: 1}
    wildcards:
      gpu: ['*b200*']
    terms: {stage: pre_merge, backend: pytorch}
  tests:
  - test_batching.py -m "not soak"
  - test_completions.py
  - test_errors.py
  - test_generate.py
  - test_lifecycle.py
  - test_prefix_cache.py -m "not soak"
  - test_profiler.py
  - test_sampling.py
  - test_weights.py -m "not soak"
  - test_accuracy.py::TestAgainstReference::test_logprobs[one-byte]
  - test_accuracy.py::TestAgainstReference::test_logprobs[words]
  - test_accuracy.py::TestAgainstReference::test_greedy_text[0]
  - test_accuracy.py::TestAgainstReference::test_sample_frequencies[1.0]
  - test_accuracy.py::test_decode_agrees_with_prefill[32]
  - test_accuracy.py::test_decode_agrees_with_prefill[256]
  - test_accuracy.py::test_cuda_agrees_with_the_cpu
- condition:
    ranges:
      system_gpu_count: {gte: 4}
    wildcards:
      gpu: ['*b200*']
    terms: {stage: pre_merge, backend: pytorch}
  tests:
  - test_parallel.py
- condition:
    ranges:
      system_gpu_count: {gte: 1, lte: 1}
    wildcards:
      gpu: ['*b200*']
    terms: {stage: post_merge, backend: pytorch}
  tests:
  - test_batching.py -m soak TIMEOUT (10)
  - test_prefix_cache.py -m soak TIMEOUT (10)
  - test_weights.py -m soak TIMEOUT (10)
  - test_accuracy.py::TestAgainstReference::test_logprobs[unicode]
  - test_accuracy.py::TestAgainstReference::test_greedy_text[1]
  - test_accuracy.py::TestAgainstReference::test_sample_frequencies[0.7]
  - test_accuracy.py::TestAgainstReference::test_sample_frequencies[2.0]
  - test_accuracy.py::test_decode_agrees_with_prefill[900]
- condition:
    wildcards:
      gpu: ['*b200*']
    terms: {stage: pre_merge, backend: rust}
  tests:
  - engine
