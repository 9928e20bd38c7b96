# Runs a stage in four jobs that share their work through the store. Copy this file to .buildkite/pipeline.yml.
# Set STAGE and the store, and give the agents the store's credentials.
# Every agent needs ci-run, and those of the queue `gpu` need the packages that your tests import.
# With $$, the job's shell expands a variable, and Buildkite does not expand it on upload.
env:
  STAGE: B200-PyTorch
  CI_RUN_STORE: s3://BUCKET/PREFIX

steps:
  # The verdict decides, since another job may make up for one that was lost.
  - key: part
    agents: {queue: gpu}
    parallelism: 4
    soft_fail: true
    command: ci-run --stage "$$STAGE" --part auto --run-id auto

  # Make this step's commit status the required check. The build's own status waits for queued jobs.
  # The step holds an agent while it waits, so no other job may depend on getting that agent.
  - key: verdict
    agents: {queue: verdict}
    command: ci-run merge --run-id auto --stage "$$STAGE" --wait --out merged
    artifact_paths: ["merged/**/*"]
    notify:
      - github_commit_status: {context: tests}

  # If jobs fail before they start ci-run, this one ends the verdict's wait for them.
  - key: close
    depends_on: part
    allow_dependency_failure: true
    command: ci-run close --run-id auto
