"""Makes the kernel hold what the policies ask, and keeps it so. It needs no server and no state folder."""

from .desired import ApplyError, Desired, Scope
from .reconciler import Reconciler

__all__ = ["ApplyError", "Desired", "Reconciler", "Scope"]
