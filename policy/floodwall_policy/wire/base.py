from pydantic import BaseModel, ConfigDict

PROTOCOL_VERSION = 1
MAX_MESSAGE_BYTES = 16 * 1024 * 1024

# An agent sends its credential as a bearer token on each of these but the first two.
CA_PATH = "/api/v1/agent/ca"
ENROLL_PATH = "/api/v1/agent/enroll"
LINK_PATH = "/api/v1/agent/link"
LIST_BASE_PATH = "/api/v1/agent/lists/{digest}"

# The WebSocket close code for a credential that is unknown or revoked.
CLOSE_REVOKED = 4401
# The close code when the same credential has connected again, as it does from a cloned machine.
CLOSE_REPLACED = 4409


class WireModel(BaseModel):
    model_config = ConfigDict(extra="ignore", allow_inf_nan=False)


class Message(WireModel):
    version: int = PROTOCOL_VERSION
