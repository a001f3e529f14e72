"""The OpenAPI document. Run as a module, this prints it, and needs no database."""

import json

from .app import create_app
from .core.config import Config

if __name__ == "__main__":
    print(json.dumps(create_app(Config(database_url="")).openapi(), indent=2))
