"""Run every speed benchmark, or those named, and print one Markdown table. Keep the machine idle meanwhile."""

import subprocess
import sys

from harness import HERE, data_folder

SCRIPTS = ("stepping", "commands", "features", "serving", "api_rate", "indexing", "dense", "training")

data_folder()
print("| What | searchgym | Peer or baseline | Theirs | Ratio | Peak MiB |\n|---|---|---|---|---|---|", flush=True)
for name in sys.argv[1:] or SCRIPTS:
    subprocess.run([sys.executable, HERE / f"{name}.py"], check=True)
