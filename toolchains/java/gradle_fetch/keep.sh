# Lays out Gradle's downloads as a Maven repository, and drops all else that the fetch wrote.
set -eu
own=$(dirname "$0")
mkdir -p "$own/shown/repository"
find . -mindepth 1 -maxdepth 1 ! -name .cachesvc -exec rm -rf {} +
cd "$GRADLE_USER_HOME/caches/modules-2/files-2.1" 2>/dev/null || exit 0
for module in */*; do
    [ -d "$module" ] || continue
    folder=$own/shown/repository/$(echo "${module%/*}" | tr . /)/${module#*/}
    versions=
    for version in "$module"/*; do
        mkdir -p "$folder/${version##*/}"
        cp "$version"/*/* "$folder/${version##*/}"
        versions="$versions<version>${version##*/}</version>"
    done
    # For a dependency that gives a range of versions.
    echo "<metadata><versioning><versions>$versions</versions></versioning></metadata>" \
        >"$folder/maven-metadata.xml"
done
