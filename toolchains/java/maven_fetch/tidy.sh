# Removes all that names the user's registries. Offline, Maven takes what is left as it stands.
set -eu
cd "$(dirname "$0")/repository"
find . -type f \( -name _remote.repositories -o -name resolver-status.properties \
    -o -name '*.lastUpdated' -o -name '*.sha1' -o -name '*.md5' \) -delete
find . -name 'maven-metadata-*.xml' ! -name maven-metadata-local.xml \
    -execdir mv {} maven-metadata-local.xml \;
