"""A wheel with a C extension, whose backend comes from the machine's own index."""

from bench.ecosystems.case import Case

_FILES = {
    "pyproject.toml": '[build-system]\nrequires = ["setuptools"]\n'
    '[project]\nname = "demo"\nversion = "1"\n',
    "setup.py": "from setuptools import Extension, setup\n"
    'setup(packages=["demo"], ext_modules=[Extension("demo.fast", ["fast.c"])])\n',
    "demo/__init__.py": "",
    "fast.c": "#include <Python.h>\n"
    'static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast"};\n'
    "PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&definition); }\n",
}


def _write(folder, _shared):
    (folder / "demo").mkdir()
    for name, text in _FILES.items():
        (folder / name).write_text(text)
    return {}


def _edit(folder, number):
    (folder / "demo/__init__.py").write_text(f"number = {number}\n")


def cases():
    build = ("python3", "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", ".")
    yield Case("pip", _write, (), build, _edit, lambda folder: {"PIP_CACHE_DIR": str(folder)})
