"""Running Python with little memory to spare, on Linux."""

import subprocess
import sys

SCRIPT = """
import resource, sys
from pathlib import Path
{imports}
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
{work}
"""


def printed_under_cap(imports, work, *arguments):
    """The lines that `work` prints, given 256 MB beyond what the imports take."""
    command = [sys.executable, "-c", SCRIPT.format(imports=imports, work=work), *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()
