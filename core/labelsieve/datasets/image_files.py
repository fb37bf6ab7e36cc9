"""Telling image files from other files, by name and by their first bytes."""

import re

SUFFIXES = frozenset(
    "jpg jpeg jpe jfif mpo png apng webp avif heic heif tif tiff bmp gif "  # noqa: SIM905
    "ppm pgm pbm pnm jp2 j2k".split()
)
_SIGNATURES = re.compile(
    rb"(?P<jpg>\xff\xd8\xff)|(?P<png>\x89PNG)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)"
    rb"|(?P<avif>.{4}ftypavi[fs])|(?P<heic>.{4}ftyp(?:hei[cx]|mif1))|(?P<bmp>BM.{4}\0{4})"
    rb"|(?P<tif>II\*\0|MM\0\*)",
    re.DOTALL,
)


def suffix(name: str) -> str:
    """What follows a name's last dot, in lower case; empty without one."""
    _, dot, ending = name.rpartition(".")
    return ending.strip().lower() if dot else ""


def has_image_suffix(name: str) -> bool:
    """Whether a name ends as the name of an image file does."""
    return suffix(name) in SUFFIXES


def suffix_from_bytes(data: bytes) -> str | None:
    """The usual suffix, without its dot, of a file that starts with `data`, if it is an image."""
    match = _SIGNATURES.match(data)
    return match.lastgroup if match else None
