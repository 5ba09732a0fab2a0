"""WebAssembly: modules, objects and components."""
