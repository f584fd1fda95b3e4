#!/usr/bin/env bash
# The release gate's steps, for any CI service. Copy it to ci/evalgate.sh, and run it from the
# folder that holds the policy. It overwrites files in the checkout, so keep it to CI.
set -euo pipefail

POLICY=gate.yaml
BASELINE=evalgate-baseline.jsonl
RELEASE_TAGS='v*'

fetch() {
  git fetch --quiet --depth=1 origin "$1"
}

# So that a change can't approve itself. Both stay where they are, because a policy's paths are
# relative to it.
use_rules_of() {
  fetch "refs/heads/$1"
  git restore --source=FETCH_HEAD -- "$POLICY" "$BASELINE"
}

# Without a job summary or annotations, which would read as a second verdict.
compare_quietly() {
  env -u GITHUB_ACTIONS evalgate compare "$@"
}

shard() {
  local target=$1 number=$2 count=$3
  use_rules_of "$target"
  # pytest-randomly would give each machine another order, and so overlapping shards.
  pytest -m evalgate -p no:randomly --splits "$count" --group "$number" \
    --evalgate-resume --evalgate-save "shards/$number.jsonl"
}

judge() {
  local target=$1 labels label options=() code=0
  IFS=, read -ra labels <<<"${2:-}"
  for label in "${labels[@]}"; do
    if [[ $label == accept:* ]]; then options+=("--accept=${label#accept:}"); fi
  done

  # The change's own policy decides nothing, but a mistake in it would stop every later change.
  compare_quietly "$BASELINE" shards/*.jsonl >/dev/null || code=$?
  if ((code > 2)); then return "$code"; fi

  use_rules_of "$target"
  evalgate compare "$BASELINE" shards/*.jsonl "${options[@]}" --report gate.html --report gate.md
}

drift() {
  local tags release
  tags=$(git ls-remote --refs --tags --sort=version:refname origin "$RELEASE_TAGS")
  release=${tags##*$'\t'}
  if [[ -z $release ]]; then
    echo "There is no release to compare with yet."
    return
  fi
  fetch "$release"
  git show "FETCH_HEAD:./$BASELINE" >release-baseline.jsonl
  echo "Against ${release#refs/tags/}, as advice only:"
  compare_quietly release-baseline.jsonl shards/*.jsonl --report drift.html
}

promote() {
  local branch=$1
  # The branch may have moved while this job waited for its turn.
  fetch "refs/heads/$branch"
  git checkout --quiet --detach FETCH_HEAD
  pytest -m evalgate --evalgate-update --evalgate-prune --evalgate-resume
  git add -- "$BASELINE"
  git -c user.name=evalgate -c user.email=evalgate@localhost \
    commit --quiet --message "Update the eval baseline [skip ci]"
  git push --quiet origin "HEAD:refs/heads/$branch"
}

case ${1:-} in
  shard | judge | drift | promote) "$@" ;;
  *)
    echo "usage: $0 shard TARGET N COUNT | judge TARGET [LABELS] | drift | promote BRANCH" >&2
    exit 4
    ;;
esac
