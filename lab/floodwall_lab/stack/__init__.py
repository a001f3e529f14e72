"""The whole product on one machine: a real server and database, and real agents on lab hosts."""

from floodwall_lab.stack.fleet import Stack
from floodwall_lab.stack.member import Member
from floodwall_lab.stack.server import LabServer

__all__ = ["LabServer", "Member", "Stack"]
