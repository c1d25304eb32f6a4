import subprocess
import sys


def test_a_sync_loads_numpy_only_to_embed():
    program = "import sys, backscroll.sync.syncing; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
