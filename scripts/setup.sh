# Set-up shared by the scripts beside it, which source it from the top of the checkout.

# Debian and Ubuntu packages. PACKAGE:COMMAND is left alone if COMMAND is already on PATH.
BUILD_PACKAGES=(bubblewrap gcc libc6-dev make)
TEST_PACKAGES=(
    git ccache g++ clang lld cmake ninja-build meson autoconf automake libtool pkg-config
    gcc-mingw-w64-x86-64 g++-mingw-w64-x86-64 nodejs:node npm:npm strace
    linux-libc-dev-arm64-cross linux-libc-dev-amd64-cross llvm musl-tools gcc-aarch64-linux-gnu
    libc6-dev-arm64-cross socat gdb lldb zsh fish xml-core systemd:systemd-analyze
    openssl osslsigncode dwz libc6-dbg zlib1g-dev
)
HEAVY_PACKAGES=(
    chromium:chromium golang-go:go rustc cargo qemu-user wine wine64
    podman runc busybox-static docker.io:dockerd nginx-light libnginx-mod-http-dav-ext
    default-jdk-headless:javac maven libmaven-{clean,compiler,install,jar,resources}-plugin-java
    libsurefire-java libcommons-lang3-java junit4 python3-pip python3-dev python3-venv
    libclang-rt-dev firefox-esr
)
[[ $(uname -m) != x86_64 ]] || TEST_PACKAGES+=(libc6-i386)
# From conda-forge, as PACKAGE:COMMAND.
CONDA_PACKAGES=(
    seaweedfs:weed temporalio-cli:temporal actionlint:actionlint gradle:gradle nodejs=22:node
    cmake:cmake docker-compose:docker-compose sccache:sccache bazel=9.0:bazel
)

VENV=$PWD/.venv
# More than there are cores, since a traced build leaves a core idle for a quarter of the time.
TEST_JOBS=$(($(nproc) * 3 / 2))

say() { printf '\n==> %s\n' "$*"; }

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

is_installed() {
    if [[ $1 == *:* ]]; then
        command -v "${1#*:}" >/dev/null
    else
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
    fi
}

install_packages() {
    local package missing=() as_root=()
    if ! command -v apt-get >/dev/null; then
        say "This machine has no apt. Going on as if it had the equivalents of: ${*%:*}"
        return
    fi
    for package; do
        is_installed "$package" || missing+=("${package%:*}")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null ||
            fail "sudo is missing. As root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "Installing ${missing[*]}"
    # One unreachable source fails the update, though the others may have all that is needed.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=120 "${missing[@]}"
}

# Into .venv/conda, which the tests know.
install_conda_packages() {
    local package verb=create
    for package; do
        [[ -x $VENV/conda/bin/${package#*:} ]] && continue
        command -v micromamba >/dev/null || fail "Installing ${package%:*} needs micromamba on PATH."
        say "Installing ${package%:*}"
        [[ -d $VENV/conda ]] && verb=install
        micromamba "$verb" -q -y -p "$VENV/conda" --override-channels -c conda-forge "${package%:*}"
    done
}

find_python() {
    local name
    for name in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    fail "cachesvc needs Python 3.11 or later. Install it, or name it with PYTHON=/path/to/python."
}

make_venv() {
    local python
    "$VENV/bin/python" -c 'import pip' 2>/dev/null && return
    python=$(find_python)
    if ! "$python" -c 'import ensurepip' 2>/dev/null; then
        install_packages "$("$python" -c 'import sys; print("python3.%d-venv" % sys.version_info[1])')"
    fi
    say "Making .venv"
    "$python" -m venv "$VENV"
}

# Takes what pip should install: . or .[dev]
install_cachesvc() {
    make_venv
    say "Installing cachesvc into .venv"
    "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$1"
    # pip goes on without the tracing library. This says why, and fails.
    "$VENV/bin/python" -m cachesvc.sandbox.tracing.preload.build ||
        fail "The tracing library is missing. Install gcc, then run $0 again."
    # pip compiles nothing in an editable install, and compiling takes longer than a hit.
    "$VENV/bin/python" -m compileall -q cachesvc analyzers toolchains
}

# Points cachesvc at a store and an empty config under $SCRATCH, which goes when the script ends.
use_scratch_store() {
    SCRATCH=$(mktemp -d)
    trap 'rm -rf "$SCRATCH"' EXIT
    export CACHESVC_DIR=$SCRATCH/store CACHESVC_CONFIG=$SCRATCH/config.toml
    touch "$CACHESVC_CONFIG"
}

require_sandbox() {
    local findings
    findings=$("$VENV/bin/cachesvc" doctor) && return
    printf '%s\n' "$findings" >&2
    fail "Builds cannot run here yet. Apply the cure above, then run $0 again."
}
