# Makes the folder $2 the clone that clone.sh packed into $1.
set -eu
rm -rf "$2"
mkdir -p "$2"
tar -xf "$1" --no-same-owner -C "$2"
# Or else `git am` and `git diff-index` would take every file for changed.
git -C "$2" update-index -q --refresh || true
