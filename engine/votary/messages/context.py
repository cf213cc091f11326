"""What a task may carry beside its question: the asker's own labels, and pictures."""

from typing import Annotated

from msgspec import Meta

MAX_METADATA_KEYS = 16
MAX_IMAGES = 16

_Key = Annotated[str, Meta(min_length=1, max_length=64)]
MetadataValue = Annotated[str, Meta(max_length=512)] | bool | int | float
Metadata = Annotated[dict[_Key, MetadataValue], Meta(max_length=MAX_METADATA_KEYS)]

_ImageUrl = Annotated[str, Meta(max_length=4096, pattern=r"^https?://[^\s/?#]\S*$")]
Images = Annotated[tuple[_ImageUrl, ...], Meta(max_length=MAX_IMAGES)]
