"""The example applications' benchmarks. Each module has SUITES, and targets(results)."""

import importlib
import pkgutil

MODULES = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
SUITES = {name: suite for module in MODULES for name, suite in module.SUITES.items()}
