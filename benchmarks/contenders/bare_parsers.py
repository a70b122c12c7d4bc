"""The floor for validation: parse each spec and each module of tools, and check nothing."""

import ast
import gc
import sys
from pathlib import Path

import yaml

if __name__ == "__main__":
    gc.disable()
    specs = (yaml.load(Path(path).read_bytes(), yaml.CSafeLoader) for path in sys.argv[1:])
    modules = [tool["entrypoint"].partition(":")[0] for spec in specs for tool in spec["tools"]]
    for module in set(modules):
        ast.parse(Path(module.replace(".", "/") + ".py").read_bytes())
    print(len(modules))
