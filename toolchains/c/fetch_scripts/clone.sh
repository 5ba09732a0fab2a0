# Packs a clone of $URL at $REVISION into download/file. The arguments are options for `git clone`.
# The packs in .git differ from one clone to the next, so download/identity stands for it in keys.
set -euf
IFS='
'
clone() {
    git clone --quiet --no-checkout --template= --origin "$REMOTE" "$@" -- "$URL" clone
}
if [ -z "$DEPTH" ]; then
    clone "$@"
elif [ "$PROGRAM" = meson ]; then  # each as the tool does: a name may be both a branch and a tag
    clone "$@" "$DEPTH" --branch "$REVISION" 2>/dev/null || clone "$@" "$DEPTH"
else
    clone "$@" "$DEPTH" --no-single-branch
fi
cd clone
if ! git checkout --quiet --force "$REVISION" -- 2>/dev/null; then
    git fetch --quiet $DEPTH -- "$REMOTE" "$REVISION"
    git checkout --quiet --force FETCH_HEAD --
fi
case $SUBMODULES in
recursive) git submodule --quiet update --init --checkout --recursive -- $SUBMODULE_PATHS ;;
direct) git submodule --quiet update --init --checkout -- $SUBMODULE_PATHS ;;
esac

# Only the branch in use and the tags that `git describe` can give are kept, so that later work
# upstream changes no key. The logs may name the user and a mirror.
tidy='
{
    git for-each-ref --format="%(refname)" refs/remotes refs/heads
    git for-each-ref --format="%(refname)" --no-merged HEAD refs/tags
} | grep -vxF "$(git symbolic-ref -q HEAD)" | sed "s/^/delete /" | git update-ref --no-deref --stdin
rm -rf "$(git rev-parse --git-dir)/logs" "$(git rev-parse --git-dir)/FETCH_HEAD"
git rev-parse HEAD
git for-each-ref
'
pack() {
    tar -c --sort=name --mtime=@946684800 --owner=0 --group=0 --numeric-owner --mode=go=u,go-w "$@" .
}
mkdir -p ../download/identity
{
    sh -ec "$tidy"
    git submodule --quiet foreach --recursive "$tidy"
    pack --exclude=.git -f - | sha256sum
} >../download/identity/text
pack -f ../download/file
