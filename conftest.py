"""Settings that every part's tests share."""

import gc
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# A worker holds every package and every test, which the collector would search again and again.
gc.set_threshold(50_000)

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("kernel") and os.geteuid() != 0:
        pytest.skip("the kernel tests need root")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a test that cannot run fails, so that a green run has left nothing out."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"{item.nodeid} could not run: {report.longrepr}"
    return report
