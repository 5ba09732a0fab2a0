"""Small web projects."""

import json
import subprocess

from tests import node_projects

CLICKER = {
    "index.html": '<title>Shop</title><button id="add">Add</button><p hidden>Sold out</p>'
    '<script type="module" src="/assets/app.js"></script>',
    "assets/app.js": 'add.onclick = async () => add.after(await (await fetch("/cart")).text());',
    "cart.html": "1 item (new)",
}

VITE = {
    ".gitignore": "dist\nnode_modules\n",
    "package.json": json.dumps(
        {
            "type": "module",
            "scripts": {"build": "vite build"},
            "devDependencies": {"vite": "5.4.20"},
        }
    ),
    "vite.config.js": 'export default { base: "/shop/" };\n',
    "index.html": '<!doctype html><title>Shop</title><main id="app"></main>'
    '<script type="module" src="/src/main.js"></script>\n',
    "src/style.css": "body { font: 2em sans-serif; background: #def }\n",
    "src/cart.js": 'export const label = "1 item in the cart";\n',
    "src/main.js": """import "./style.css";
document.querySelector("#app").innerHTML = "<h1>Tea</h1><button>Add</button><p></p>";
document.querySelector("button").onclick = async () => {
  document.querySelector("p").textContent = (await import("./cart.js")).label;
};
""",
}


def copied(files):
    """A project whose build copies these files to dist/."""
    sources = {f"src/{name}": text for name, text in files.items()}
    return sources | {"Makefile": "all:\n\tcp -r src dist\n"}


def lock(folder):
    subprocess.run(node_projects.LOCK["npm"], cwd=folder, check=True, capture_output=True)
