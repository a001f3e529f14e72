"""A temporary folder that goes away even when the lab is killed."""

import os
import subprocess
import tempfile
from pathlib import Path


class Scratch:
    """A child removes the folder once nobody holds `lease`, the other end of its input."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="floodwall-lab-"))
        # The server's PostgreSQL runs as another user, who must reach its folder inside this one.
        self.path.chmod(0o711)
        watched, self.lease = os.pipe()
        self._janitor = subprocess.Popen(
            ["sh", "-c", 'cat; rm -rf -- "$1"', "sh", self.path],
            stdin=watched,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(watched)

    def close(self) -> None:
        os.close(self.lease)
        self._janitor.wait()
