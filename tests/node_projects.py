"""A TypeScript project with real dependencies, and the tools that build it."""

import json
import os
import subprocess
from pathlib import Path

TYPESCRIPT = "5.9.3"
TSCONFIG = {
    "compilerOptions": {
        "outDir": "dist",
        "rootDir": "src",
        "module": "commonjs",
        "lib": ["es5"],
        "types": [],
        "esModuleInterop": True,
        "skipLibCheck": True,
        "incremental": True,
    },
    "include": ["src"],
}
FILES = {
    ".gitignore": "dist/\nnode_modules/\n",
    "package.json": json.dumps(
        {
            "name": "app",
            "version": "1.0.0",
            "scripts": {"build": "tsc"},
            "dependencies": {"ms": "2.1.3"},
            "devDependencies": {"typescript": TYPESCRIPT, "@types/ms": "2.1.0"},
        }
    ),
    "tsconfig.json": json.dumps(TSCONFIG),
    "src/main.ts": 'import ms from "ms";\nimport { value } from "./value";\n'
    "declare const console: { log(text: string): void };\nconsole.log(ms(value));\n",
    "src/value.ts": "export const value: number = 1000;\n",
}
LOCK = {
    "npm": ("npm", "install", "--package-lock-only", "--ignore-scripts", "--no-audit"),
    "pnpm": ("pnpm", "install", "--lockfile-only", "--ignore-scripts"),
    "yarn": ("yarn", "install", "--ignore-scripts", "--modules-folder", "../discarded"),
}


def machine_settings():
    """How this machine reaches its registry, for a command whose HOME is moved."""
    kept = ("npm_config_", "node_extra_ca_certs", "http_proxy", "https_proxy", "no_proxy")
    own = {name: text for name, text in os.environ.items() if name.lower().startswith(kept)}
    return {"npm_config_userconfig": str(Path.home() / ".npmrc"), **own}


def install(folder, *packages):
    """Gives the folder of their programs."""
    options = ["--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund", "--silent"]
    subprocess.run(["npm", "install", "--prefix", folder, *options, *packages], check=True)
    return Path(folder) / "node_modules/.bin"
