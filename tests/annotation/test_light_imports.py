"""Commands that only read labels must start at once."""

import subprocess
import sys


def test_reading_labels_loads_no_simulator():
    code = "import sys, hitl.annotation.labels.store; print(*{'numba', 'highway_env'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
