# An unprivileged runner will do: there builds run under Landlock.
# Set CACHESVC_SOURCE (what pip installs, such as git+https://.../cachesvc@COMMIT), CACHESVC_REMOTE,
# CACHESVC_TRUSTED_KEYS and read-only credentials for all jobs. Set CACHESVC_SIGNING_KEY and the
# credentials that write as protected, masked variables of the environment `cachesvc` alone.
.cachesvc:
  image: ubuntu:24.04
  variables:
    GIT_DEPTH: "0"
    GIT_SUBMODULE_STRATEGY: recursive
    GIT_SUBMODULE_FORCE_HTTPS: "true"
  before_script:
    - apt-get update -qq
    - apt-get install -qq -y bubblewrap build-essential git python3-venv
    - python3 -m venv /opt/cachesvc
    - /opt/cachesvc/bin/pip install --quiet "$CACHESVC_SOURCE"
    - git fetch --quiet --no-recurse-submodules origin '+refs/heads/*:refs/remotes/origin/*'
    # Lets cachesvc fetch a submodule that a ref has and the checkout has not.
    - git config --replace-all submodule.active .
  artifacts:
    when: always
    paths: [cachesvc.md]

prewarm:
  extends: .cachesvc
  environment: cachesvc
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    # Steps are pushed for the default branch, and this clone does not say which that is.
    - git remote set-head origin "$CI_DEFAULT_BRANCH"
    - export CACHESVC_PRODUCER="$CI_PROJECT_PATH job $CI_JOB_ID"
    - /opt/cachesvc/bin/cachesvc prewarm --push --ref 'origin/*' --summary cachesvc.md --base "origin/$CI_DEFAULT_BRANCH"

merge-request:
  extends: .cachesvc
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - /opt/cachesvc/bin/cachesvc prewarm --summary cachesvc.md --base "origin/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
