"""Tells, in microseconds, the JPEGs that a GPU's decoder reads just as `decode` would.

That decoder accepts a truncated file without a word, and ignores orientation and odd colours.
"""

import io

from PIL import ExifTags, Image

_BASELINE, _SCAN, _EXIF, _ADOBE = 0xC0, 0xDA, 0xE1, 0xEE
_HARMLESS = frozenset({0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)})  # Tables and metadata.


def plain_jpeg_size(data: bytes) -> tuple[int, int] | None:
    """The width and height of a whole, upright, baseline, grey or YCbCr JPEG; else None."""
    if not data.startswith(b"\xff\xd8") or not data.endswith(b"\xff\xd9"):
        return None
    at, size, tagged = 2, None, False
    while at + 20 < len(data) and data[at] == 0xFF:
        marker = data[at + 1]
        if marker == _SCAN:
            return None if tagged and not _upright(data) else size
        if marker == _BASELINE:
            components = data[at + 10 : at + 10 + 3 * data[at + 9] : 3]
            if data[at + 4] != 8 or components not in (b"\1", b"\1\2\3"):
                return None
            size = data[at + 7] << 8 | data[at + 8], data[at + 5] << 8 | data[at + 6]
        elif marker not in _HARMLESS or (marker == _ADOBE and data[at + 15] != 1):
            return None
        tagged |= marker == _EXIF
        at += 2 + (data[at + 2] << 8 | data[at + 3])
    return None


def _upright(data: bytes) -> bool:
    try:
        tags = Image.open(io.BytesIO(data), formats=["JPEG"]).getexif()
        return tags.get(ExifTags.Base.Orientation, 1) == 1
    except Exception:  # Whatever is wrong with it, `decode` is the one to say.
        return False
