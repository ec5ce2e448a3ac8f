"""Every table of docs/benchmarks.md: python benchmarks/run.py DATA"""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    for script in ("quality.py", "speed.py", "files.py"):
        arguments = [] if script == "files.py" else sys.argv[1:]
        subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments], check=True)
