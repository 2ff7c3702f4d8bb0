"""How E2B's JSON spells names, instants and bytes."""

from __future__ import annotations

import base64
from datetime import UTC, datetime
from typing import Annotated

import pydantic
from pydantic.alias_generators import to_camel

# Clients use a feature only if E2B's agent in the sandbox is as new as it.
ENVD_VERSION = "0.6.4"
# A file's metadata is in the extended attributes whose names start with this.
METADATA_PREFIX = "user.e2b."

# Protobuf's JSON may use either alphabet, and may leave the padding out.
Bytes = Annotated[
    bytes, pydantic.BeforeValidator(lambda text: base64.b64decode(f"{text}===", b"-_"))
]


class Message(pydantic.BaseModel):
    """A request's body. Its names are in camel case, and a null is as good as no member."""

    model_config = pydantic.ConfigDict(alias_generator=to_camel)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value is not None}


def instant(seconds: float) -> str:
    """As RFC 3339. A sandbox can give a file a time that no calendar has."""
    moment = datetime.fromtimestamp(min(max(seconds, -6.2e10), 2.5e11), UTC)
    return moment.isoformat().replace("+00:00", "Z")


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()
