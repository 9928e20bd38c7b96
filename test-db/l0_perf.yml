version: 0.0.1
l0_perf:
- condition:
    terms: {stage: pre_merge}
  tests:
  - engine::perf modules::scheduler
  - engine::perf modules::sampler
  - engine::perf modules::kv_cache
- condition:
    terms: {stage: post_merge}
  tests:
  - engine::perf library::prefill
  - engine::perf library::decode
  - completions.yaml
