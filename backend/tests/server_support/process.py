"""`floodwall serve` as a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import httpx

from .replica import ADMIN_TOKEN

FLOODWALL = str(Path(sys.executable).with_name("floodwall"))


class Serve:
    def __init__(self, data_dir, *options, listen="127.0.0.1:0"):
        self.data_dir = data_dir
        command = [FLOODWALL, "serve", "--listen", listen, "--data-dir", data_dir, *options]
        environment = os.environ | {"FLOODWALL_ADMIN_TOKEN": ADMIN_TOKEN}
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, env=environment)

    def __enter__(self):
        # It says all of its first words at once.
        self.said = self.process.stdout.read1().decode()
        self.url = self.said.split()[3]
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        self.api = httpx.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=60, trust_env=False)
        return self

    def __exit__(self, *_):
        self.api.close()
        self.process.terminate()
        self.process.communicate(timeout=60)
