# Runs a stage in four jobs that share their work through the store. Copy this file to .gitlab-ci.yml.
# Set STAGE and the store, and give the runners the store's credentials.
# Every runner needs ci-run, and those with the tag `gpu` need the packages that your tests import.
#
# A pipeline's status waits for all its jobs. So the parts run in a child pipeline, made from this same file, and the
# parent waits only for the verdict. For a stage that may fail, add `allow_failure: true` to `verdict`.
variables:
  STAGE: B200-PyTorch
  CI_RUN_STORE: s3://BUCKET/PREFIX

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_PIPELINE_SOURCE == "parent_pipeline"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

parts:
  rules:
    - if: $CI_PIPELINE_SOURCE != "parent_pipeline"
  variables:
    # A child has another CI_PIPELINE_ID, so it cannot use `auto`.
    RUN_ID: gitlab-$CI_PIPELINE_ID
  trigger:
    include: .gitlab-ci.yml

# This job holds a runner while it waits, so no other job may depend on getting that runner.
verdict:
  rules:
    - if: $CI_PIPELINE_SOURCE != "parent_pipeline"
  tags: [verdict]
  # The default of one hour would include the time for which the parts are queued.
  timeout: 6h
  script:
    - ci-run merge --run-id "gitlab-$CI_PIPELINE_ID" --stage "$STAGE" --wait --out merged
  artifacts:
    when: always
    paths: [merged]
    reports:
      junit: merged/junit.xml

part:
  rules:
    - if: $CI_PIPELINE_SOURCE == "parent_pipeline"
  tags: [gpu]
  parallel: 4
  script:
    - ci-run --stage "$STAGE" --part auto --run-id "$RUN_ID"

# If jobs fail before they start ci-run, this one ends the verdict's wait for them.
close:
  rules:
    - if: $CI_PIPELINE_SOURCE == "parent_pipeline"
      when: always
  stage: .post
  script:
    - ci-run close --run-id "$RUN_ID"
