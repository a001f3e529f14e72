"""Running the `floodwall` command, as a user would."""

import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from floodwall_lab import processes, programs
from floodwall_lab.bench.system.usage import megabytes
from floodwall_lab.errors import LabError
from floodwall_lab.stack.daemon import clean_environment


class Ran(NamedTuple):
    output: bytes
    seconds: float
    peak_megabytes: float


def floodwall(*arguments: str | Path) -> Ran:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        began = time.monotonic()
        command = [programs.command("floodwall"), *arguments]
        child = processes.spawn(command, stdout=output, stderr=errors, env=clean_environment())
        peak = 0.0
        # The kernel's own account of an ended child would start from the size of the process that forked it.
        while child.poll() is None:
            peak = megabytes(child.pid, "VmHWM") or peak
            time.sleep(0.01)
        seconds = time.monotonic() - began
        for file in (output, errors):
            file.seek(0)
        if child.returncode:
            raise LabError(f"floodwall {arguments[0]} failed: {errors.read().decode().strip()[-300:]}")
        return Ran(output.read(), seconds, peak)
