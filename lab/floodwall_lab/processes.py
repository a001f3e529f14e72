"""Child processes that never outlive the lab, however it ends."""

import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from typing import Any

Command = Sequence[str | PathLike[str]]

# The kernel sends the parent-death signal when the *thread* that forked ends, so one lasting thread forks.
_forking_thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="lab-spawn")
# It starts now, as it stays in the network namespace of whoever makes it start.
_forking_thread.submit(int).result()


def spawn(
    command: Command,
    *,
    within: AbstractContextManager[object] | None = None,
    death_signal: str = "KILL",
    **options: Any,
) -> subprocess.Popen[Any]:
    """`subprocess.Popen` for a child that gets `death_signal` when this process ends.

    It has a session of its own, so that Ctrl-C reaches only the lab, which then stops things in order.
    """

    def fork() -> subprocess.Popen[Any]:
        with within or nullcontext():
            guarded = ["setpriv", "--pdeathsig", death_signal, "--", *command]
            return subprocess.Popen(guarded, start_new_session=True, **options)

    return _forking_thread.submit(fork).result()


def stop(process: subprocess.Popen[Any], patience: float = 10) -> None:
    process.terminate()
    try:
        process.wait(patience)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
