"""The base of diversekit's data types."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """An immutable pydantic model, whose validators are built at first use to keep import fast."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid")
