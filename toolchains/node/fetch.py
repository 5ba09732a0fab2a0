"""Describes how a node_modules is downloaded, and then finished offline."""

import json
import posixpath
import re
from collections.abc import Iterator
from shlex import join, quote
from typing import Any

from toolchains.node.command_lines import STAND_IN
from toolchains.node.manifests import DEPENDENCY_FIELDS, declared_in, json_object, table
from toolchains.node.projects import Project, is_patched
from toolchains.node.settings import is_layout, user_settings
from toolchains.project_paths import join_path
from toolchains.records import DEPENDENCIES, Fetch, Sources, ToolchainError

# All that a fetch learns of a package.json. Without the scripts, it cannot run one.
_FIELDS = (
    *(
        *DEPENDENCY_FIELDS,
        "name",
        "version",
        "private",
        "bin",
        "workspaces",
        "overrides",
        "resolutions",
    ),
    *("peerDependenciesMeta", "dependenciesMeta", "allowScripts", "packageManager"),
)
_HELPERS = ".cachesvc-node"  # in the folder of a fetch
_YARN_HEADER_BYTES = 1000  # a choice: Yarn 2 writes __metadata first, after a short comment
STAND_INS = f"{DEPENDENCIES}/node"
QUIET = {
    f"npm_config_{name}": value
    for name, value in (("update_notifier", "false"), ("audit", "false"), ("fund", "false"))
}
# pnpm would download another version of itself, and install before each script.
PNPM_NO_AUTO_INSTALL = {
    "npm_config_manage_package_manager_versions": "false",
    "npm_config_verify_deps_before_run": "false",
    "pnpm_config_pm_on_fail": "ignore",
    "pnpm_config_verify_deps_before_run": "false",
}
_PEER_CURE = " If it was made with --legacy-peer-deps, set that in the project's .npmrc."
_INSTALL = {
    "npm": "npm ci --include=dev --omit-lockfile-registry-resolved --allow-git=none",
    "pnpm": "pnpm install --frozen-lockfile --ignore-pnpmfile --package-import-method=copy"
    f" --reporter=append-only --store-dir={_HELPERS}/store",
    "yarn": f"yarn install --frozen-lockfile --non-interactive --cache-folder {_HELPERS}/store",
}


def fetch_for(project: Project, sources: Sources) -> Fetch | None:
    top, manager, lockfile = project[:3]
    root, declared = project.manifests[top], declared_in(*project.manifests.values())
    tracked = {name for name in sources.names(join_path(top, "node_modules")) if name[0] != "."}
    is_whole = all(sources.names(join_path(top, f"node_modules/{name}")) for name in declared)
    if (tracked and (is_whole or not lockfile)) or not (declared or len(project.manifests) > 1):
        return None
    where = top or "the project's root"
    local = {str(each.get("name")) for each in project.manifests.values()}
    own = ("file:", "link:", "workspace:", "./", "../")
    if not lockfile and any(
        k not in local and not str(v).startswith(own) for k, v in declared.items()
    ):
        message = f"The package.json in {where} has dependencies, but there is no lockfile."
        hint = f"Run `{manager} install` there, and keep the lockfile out of .gitignore."
        raise ToolchainError("no_lockfile", message, hint)
    if (
        manager == "yarn"
        and b"\n__metadata:" in sources.read(join_path(top, "yarn.lock"))[:_YARN_HEADER_BYTES]
    ):
        if ".pnp.cjs" in sources.names(top) and sources.names(join_path(top, ".yarn/cache")):
            return None
        message = f"The yarn.lock in {where} is of Yarn 2 or later, and only Yarn 1 can fetch here."
        hint = "Commit .pnp.cjs and .yarn/cache, or node_modules. Or use npm, pnpm or Yarn 1."
        raise ToolchainError("unsupported_lockfile", message, hint)

    texts = {join_path(top, name): text for name, text in project.settings.items()}
    for folder, manifest in project.manifests.items():
        if folder == top or join_path(folder, "package.json") not in project.files:
            kept = {name: manifest[name] for name in _FIELDS if name in manifest}
            layout = {k: v for k, v in table(manifest, "pnpm").items() if is_layout(k)}
            texts[join_path(folder, "package.json")] = json.dumps(
                kept | ({"pnpm": layout} if layout else {})
            )
            # A workspace's program is linked only if its file is there.
            for path in table(manifest, "bin").values() or [manifest.get("bin")]:
                if folder != top and isinstance(path, str) and ".." not in path:
                    texts.setdefault(join_path(folder, f"./{path}"), "#!/usr/bin/env node\n")
    texts |= {join_path(top, f"{_HELPERS}/bin/{name}"): STAND_IN for name in _INSTALL}
    modules = [join_path(folder, "node_modules") for folder in project.manifests]
    download = (*_INSTALL[manager].split(), "--ignore-scripts")
    records = (".package-lock.json", ".modules.yaml", ".yarn-integrity")

    def made_up(sources: Sources) -> dict[str, bytes]:
        script = {join_path(top, f"{_HELPERS}/install"): _install_script(project, sources)}
        return {path: text.encode(errors="replace") for path, text in (texts | script).items()}

    def shown(_workspace: str) -> dict[str, str]:
        places = {f"/workspace/{path}": path for path in modules}
        return places | {STAND_INS: join_path(top, f"{_HELPERS}/bin")}

    return Fetch(
        name=manager,
        directory=top,
        files=(*([join_path(top, lockfile)] if lockfile else []), *project.files),
        steps=(download,) if lockfile else (),
        shown=shown,
        tools=("node", manager),
        salt=json.dumps([texts, is_patched(root)]),
        made_up=made_up,
        install=(("sh", "-e", f"{_HELPERS}/install"),),
        # A package from git is built as it is fetched, so git may reach nothing.
        environment=QUIET
        | {"GIT_ALLOW_PROTOCOL": "none", "YARN_IGNORE_PATH": "1", "CI": "true"}
        | (PNPM_NO_AUTO_INSTALL if manager == "pnpm" else {}),
        user_files=lambda home: {".npmrc": user_settings(home, manager)},
        writable=(".cache", ".tmp", ".vite", ".vite-temp", ".astro"),
        leftovers=(
            join_path(top, f"{_HELPERS}/store"),
            *(join_path(top, f"node_modules/{n}") for n in records),
        ),
        cure=f"If {lockfile} is out of date, run `{manager} install` in {where}."
        + (_PEER_CURE if manager == "npm" else ""),
        manifests=tuple(join_path(folder, "package.json") for folder in project.manifests),
    )


def _install_script(project: Project, sources: Sources) -> str:
    """What runs offline after the download: the install scripts of the packages."""
    top, manager, lockfile = project[:3]
    data = sources.read(join_path(top, lockfile)) if lockfile else b""
    packages = table(json_object(data), "packages") if manager == "npm" else {}
    text = (str(json_object(data)) if manager == "npm" else data.decode(errors="replace")).lower()
    if re.search(r"""(?:resolved|version)'?:? +["']?git(?:hub:|[+:@])|\btype: git\b""", text):
        message = (
            f"{join_path(top, lockfile or '')} names a package from git, whose fetch runs its code."
        )
        hint = "Depend on a published version, or on a tarball that `npm pack` made."
        raise ToolchainError("git_dependency", message, hint)
    modules = (
        posixpath.relpath(f"/{folder}/node_modules", f"/{top}") for folder in project.manifests
    )
    lines = [
        f"chmod +x {_HELPERS}/bin/*",
        # node-gyp would download the headers that lie beside node.
        'node=$(readlink -f "$(command -v node)")',
        'export npm_config_nodedir="${node%/*/*}"',
        'export npm_package_config_node_gyp_nodedir="$npm_config_nodedir"',
        # The download has checked the lockfile against the registry.
        "export pnpm_config_trust_lockfile=true",
    ]
    if manager != "npm" or not lockfile:
        # Only an install runs scripts, and the first one recorded the registry's address.
        again = _INSTALL[manager] if lockfile else f"{manager} install"
        lines += [join(["rm", "-rf", *modules]), f"{again} --offline"]
    elif not packages:
        lines.append("npm rebuild --offline")
    lines += _rebuilds(packages)
    if is_patched(project.manifests[top]):
        lines.append("node_modules/.bin/patch-package")
    return "\n".join([*lines, "mkdir -p node_modules\n"])


def _rebuilds(packages: dict[str, Any]) -> Iterator[str]:
    """npm goes on without an optional package whose script fails, and `npm rebuild` does not."""
    optional = []
    for name, entry in packages.items():
        if "node_modules/" not in name or not isinstance(entry, dict) or entry.get("link"):
            continue
        path = quote(f"./{name}")
        # A lockfile may not know that a package has a native module to compile.
        sign = "package.json" if entry.get("hasInstallScript") else "binding.gyp"
        if entry.get("optional"):
            rebuild = f"npm rebuild --offline {path} || rm -rf {path}"
            optional.append(f"[ ! -f {path}/{sign} ] || {rebuild}")
        else:
            yield f'[ ! -f {path}/{sign} ] || set -- "$@" {path}'
    yield '[ $# = 0 ] || npm rebuild --offline "$@"'
    yield from optional
