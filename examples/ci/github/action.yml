name: cachesvc prewarm
description: Build git refs through cachesvc, push them if a signing key is given, and report sizes.
inputs:
  remote:
    description: The shared cache, such as s3://bucket/cachesvc.
    required: true
  trusted-keys:
    description: Public keys whose Entries count, separated by spaces or commas.
    required: true
  signing-key:
    description: Pushes when set. Never give it to a job that a pull request can start or edit.
    default: ""
  refs:
    description: Git refs or globs, separated by white space. By default, the checkout.
    default: ""
  targets:
    description: Targets of cachesvc.toml, separated by white space.
    default: ""
  base:
    description: The git ref that the summary compares sizes with.
    default: ""
  trust-refs:
    description: Reviewed branches or globs whose Steps are pushed. By default, the default branch.
    default: ""
  comment:
    description: >-
      On a pull request, the name of the one comment that shows the sizes. Give each job of a matrix
      its own. Empty, for no comment. The job needs the permission `pull-requests: write`.
    default: size
runs:
  using: composite
  steps:
    - name: Install cachesvc
      shell: bash
      run: |
        sudo apt-get update -qq
        sudo apt-get install -qq -y bubblewrap
        # Ubuntu 24.04 keeps bwrap from using user namespaces until this profile is loaded.
        if grep -qsx 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns; then
          sudo apt-get install -qq -y apparmor-profiles
          sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
          sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict
        fi
        python3 -m venv "$RUNNER_TEMP/cachesvc"
        "$RUNNER_TEMP/cachesvc/bin/pip" install --quiet "$GITHUB_ACTION_PATH/../../.."
    - name: Pre-warm
      shell: bash
      env:
        CACHESVC_REMOTE: ${{ inputs.remote }}
        CACHESVC_TRUSTED_KEYS: ${{ inputs.trusted-keys }}
        CACHESVC_SIGNING_KEY: ${{ inputs.signing-key }}
        REFS: ${{ inputs.refs }}
        TARGETS: ${{ inputs.targets }}
        BASE: ${{ inputs.base }}
        TRUST_REFS: ${{ inputs.trust-refs }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
      run: |
        set -f
        summary="$RUNNER_TEMP/cachesvc.md"
        : > "$summary"
        trap 'cat "$summary" >> "$GITHUB_STEP_SUMMARY"' EXIT
        # Lets cachesvc fetch a submodule that a ref has and the checkout has not.
        if git rev-parse --git-dir > /dev/null 2>&1; then git config --replace-all submodule.active .; fi
        # Steps are pushed for the default branch, and this clone does not say which that is.
        if git show-ref --quiet --verify "refs/remotes/origin/$DEFAULT_BRANCH" 2> /dev/null; then
          git remote set-head origin "$DEFAULT_BRANCH"
        fi
        flags=("--summary=$summary")
        for ref in $REFS; do flags+=("--ref=$ref"); done
        for target in $TARGETS; do flags+=("--target=$target"); done
        if [ -n "$BASE" ]; then flags+=("--base=$BASE"); fi
        if [ -n "$CACHESVC_SIGNING_KEY" ]; then
          flags+=(--push)
          for ref in $TRUST_REFS; do flags+=("--trust-ref=$ref"); done
        fi
        export CACHESVC_PRODUCER="$GITHUB_REPOSITORY run $GITHUB_RUN_ID"
        "$RUNNER_TEMP/cachesvc/bin/cachesvc" prewarm "${flags[@]}"
    - name: Comment
      # After a failure too, or the comment would go on showing an earlier commit.
      if: ${{ !cancelled() && github.event_name == 'pull_request' && inputs.comment != '' }}
      shell: bash
      env:
        GITHUB_TOKEN: ${{ github.token }}
        NAME: ${{ inputs.comment }}
      run: python3 -I "$GITHUB_ACTION_PATH/comment.py" "$NAME" "$RUNNER_TEMP/cachesvc.md"
