# Copy into .gitlab-ci.yml, and require pipelines to succeed before a merge.
.evalgate:
  image: python:3.12
  before_script:
    - pip install -r requirements.txt
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"

evals:
  extends: .evalgate
  parallel: 2
  script:
    - bash ci/evalgate.sh shard "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME" "${CI_NODE_INDEX:-1}" "$CI_NODE_TOTAL"
  cache:
    key: evalgate-$CI_MERGE_REQUEST_IID-$CI_NODE_INDEX
    paths: [.evalgate]
    when: always
  artifacts:
    paths: [shards]
    when: always

gate:
  extends: .evalgate
  needs: [evals]
  script:
    - bash ci/evalgate.sh judge "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME" "${CI_MERGE_REQUEST_LABELS:-}"
  artifacts:
    paths: [gate.html, gate.md]
    when: always

drift:
  extends: .evalgate
  needs: [evals]
  allow_failure: true
  script:
    - bash ci/evalgate.sh drift
  artifacts:
    paths: [drift.html]
    when: always

promote:
  extends: .evalgate
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  # One at a time: two updates always conflict.
  resource_group: evalgate-baseline
  script:
    - bash ci/evalgate.sh promote "$CI_DEFAULT_BRANCH"
  cache:
    key: evalgate-baseline
    paths: [.evalgate]
    when: always
