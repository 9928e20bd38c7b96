version: 0.0.1
l0_h100:
- condition:
    wildcards:
      gpu: ['*h100*']
    terms: {stage: pre_merge, backend: pytorch}
  tests:
  - test_generate.py -k "not fills_the_context"
  - test_batching.py::test_a_batch_equals_its_prompts_alone
  - test_accuracy.py::TestAgainstReference::test_logprobs[words]
  - test_accuracy.py::test_decode_agrees_with_prefill[256]
  - test_accuracy.py::test_cuda_agrees_with_the_cpu
- condition:
    wildcards:
      gpu: ['*h100*']
    terms: {stage: post_merge, backend: pytorch}
  tests:
  - test_generate.py::test_fills_the_context
  - test_weights.py -m "not soak"
  - test_accuracy.py::TestAgainstReference::test_greedy_text[0]
