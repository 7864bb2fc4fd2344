import importlib
import os

import pytest
from hypothesis import HealthCheck, settings

# Test processes share the cores, and an OpenMP thread that spins while it waits starves the others.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

if path := os.environ.get("EMULATED_PATH"):
    importlib.import_module("emulation").emulate(path)

pytest.register_assert_rewrite("engine.checks", "process.running")

# The same examples on every run. HYPOTHESIS_PROFILE=explore tries many new ones instead.
settings.register_profile(
    "seeded",
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,  # The first example compiles.
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "explore", settings.get_profile("seeded"), max_examples=300, derandomize=False
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))
