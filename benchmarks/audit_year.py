"""Times `meterveil audit`, with its page, on a simulated home-year at 15 minutes."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from meterveil.readers.plain import write_plain
from meterveil.simulator.sites import simulate_site


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home, page = Path(folder, "home.csv"), Path(folder, "audit.html")
        write_plain(simulate_site(0, 365), home)
        started_s = time.monotonic()
        command = [sys.executable, "-m", "meterveil", "audit", str(home), "-o", str(page)]
        subprocess.run([*command, *sys.argv[1:]], check=True)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(
            f"\nA home-year: {time.monotonic() - started_s:.0f} s, "
            f"{usage.ru_utime + usage.ru_stime:.0f} CPU s, {usage.ru_maxrss / 1024:.0f} MiB; "
            f"the page is {page.stat().st_size / 1024:.0f} KiB"
        )


if __name__ == "__main__":
    main()
