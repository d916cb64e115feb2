"""Images as data URLs, which is how they cross the socket. Their type comes from their bytes, never from a label."""

import base64

from inspan.bus.model.conversation import Image
from inspan.common.errors import InspanError
from inspan.common.media import SNIFF_BYTES, image_type, sniff_image


def data_url(image: Image) -> str:
    return f"data:{image_type(_first_bytes(image.data)) or 'image/bmp'};base64,{image.data}"


def parse_data_url(url: str) -> Image:
    data = url.partition(",")[2]
    if not (mime_type := sniff_image(_first_bytes(data))):
        raise InspanError(
            "An attached file is not a still PNG, JPEG, GIF, WebP or BMP image; remove it, or convert it."
        )
    return Image(data, mime_type)


def _first_bytes(data: str) -> bytes:
    try:
        return base64.b64decode(data[: SNIFF_BYTES * 4], validate=True)
    except ValueError:
        return b""
