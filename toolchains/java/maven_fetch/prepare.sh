# Compiles Resolve.java against the Maven that will load it, which $1 names.
set -eu
cd "$(dirname "$0")"
maven=$(dirname "$(readlink -f "$(command -v "$1")")")/..
mkdir -p repository classes/META-INF/plexus
cp components.xml classes/META-INF/plexus
javac -J-XX:TieredStopAtLevel=1 -proc:none -nowarn -d classes -cp "$maven/lib/*:$maven/boot/*" Resolve.java
