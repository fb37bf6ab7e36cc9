import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from labelsieve.errors import InputError, LimitError
from labelsieve.images.decode import decode, thumbnail, to_eight_bits
from labelsieve.limits import LIMITS
from tests.support.files import encode


def scene(size=(96, 64)):
    """Smooth, unlike itself under every turn and flip, and white in one corner."""
    x, y = np.meshgrid(np.linspace(0, 1, size[0]), np.linspace(0, 1, size[1]))
    pixels = (np.stack([x, y, x * y], axis=2) * 240).astype(np.uint8)
    pixels[:16, :16] = 255
    return Image.fromarray(pixels)


PLAIN = scene()
RGB = np.asarray(PLAIN)
GREY = np.asarray(PLAIN.convert("L"))


def difference(data, expected):
    image = decode(data)
    assert image.mode == "RGB"
    return np.abs(np.atleast_3d(expected).astype(int) - np.asarray(image)).mean()


def png(width, height, depth, color_type, rows):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0))
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", data) + chunk(b"IEND", b"")


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "PPM", "JPEG2000"])
def test_the_format_is_taken_from_the_bytes(form):
    assert difference(encode(PLAIN, form), RGB) < 3


@pytest.mark.parametrize("form", ["JPEG", "TIFF"])
def test_cmyk(form):
    assert difference(encode(PLAIN.convert("CMYK"), form), RGB) < 3


def test_an_animation_gives_its_first_frame():
    data = encode(PLAIN, "PNG", save_all=True, append_images=[ImageOps.invert(PLAIN)])
    assert difference(data, RGB) == 0


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_the_orientation_tag_is_applied_once(form, orientation):
    stored = {
        2: RGB[:, ::-1],
        3: RGB[::-1, ::-1],
        4: RGB[::-1],
        5: RGB.swapaxes(0, 1),
        6: np.rot90(RGB),
        7: RGB[::-1, ::-1].swapaxes(0, 1),
        8: np.rot90(RGB, -1),
    }[orientation]
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert difference(encode(Image.fromarray(stored), form, exif=exif), RGB) < 3


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_damaged_metadata_does_not_lose_the_image():
    assert difference(encode(PLAIN, "PNG", exif=b"Exif\0\0nonsense"), RGB) == 0


@pytest.mark.parametrize(
    "mode, form", [("RGBA", "PNG"), ("RGBA", "WEBP"), ("RGBA", "TIFF"), ("LA", "PNG")]
)
def test_transparency_is_laid_on_white(mode, form):
    hidden = PLAIN.convert("RGBA")
    hidden.paste((0, 0, 0, 0), (0, 0, 16, 16))
    data = encode(hidden.convert(mode), form, lossless=True)
    assert difference(data, RGB if mode == "RGBA" else GREY) == 0


@pytest.mark.parametrize(
    "mode, form, key",
    [("P", "PNG", 0), ("P", "GIF", 0), ("RGB", "PNG", (0, 0, 0)), ("L", "PNG", 0)],
)
def test_a_transparent_color_is_white(mode, form, key):
    assert difference(encode(Image.new(mode, (4, 4)), form, transparency=key), 255) == 0


@pytest.mark.parametrize(
    "values, form",
    [
        (GREY.astype(np.uint16) * 257, "PNG"),
        (GREY.astype(np.uint16) * 16, "PNG"),
        (GREY.astype(np.uint16) * 4, "TIFF"),
        (GREY.astype(np.uint16), "PNG"),
        ((GREY.astype(np.uint16) * 64).astype(">u2"), "TIFF"),
        (GREY.astype(np.int32) * 257, "TIFF"),
        (GREY.astype(np.float32) / 255, "TIFF"),
        (GREY.astype(np.float32), "TIFF"),
    ],
)
def test_deep_grey_is_scaled_not_clipped(values, form):
    assert difference(encode(Image.fromarray(values), form), GREY) == 0


@pytest.mark.parametrize("factor", [257, 64, 16, 1])
def test_deep_color_is_scaled_not_darkened(factor):
    values = (RGB.astype(np.uint16) * factor).astype(">u2")
    assert difference(png(96, 64, 16, 2, [row.tobytes() for row in values]), RGB) == 0


def test_other_ranges_are_stretched():
    assert to_eight_bits(np.array([-1000, 0, 1000])).tolist() == [0, 128, 255]
    assert to_eight_bits(np.array([0, 1.02, np.nan])).tolist() == [0, 255, 0]
    assert to_eight_bits(np.array([-3e38, 3e38])).tolist() == [0, 255]


@pytest.mark.parametrize(
    "data, reason",
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><title>404</title>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (encode(PLAIN, "JPEG")[:-200], "truncated"),
        (encode(PLAIN, "PNG")[:-60], "truncated"),
        (encode(PLAIN, "EPS"), "not an image in a known format"),
    ],
    ids=range(6),
)
def test_a_bad_file_has_a_reason(data, reason):
    with pytest.raises(InputError, match=reason):
        decode(data, min_side=8)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [20_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    with pytest.raises(LimitError, match=r"250,000,000.*image_pixels"):
        decode(png(side, side, 1, 0, []))


def test_too_many_bytes_are_refused(monkeypatch):
    monkeypatch.setitem(LIMITS, "image_bytes", 10)
    with pytest.raises(LimitError, match="image_bytes"):
        decode(encode(PLAIN))


@pytest.mark.parametrize("size, expected", [((1, 1), (1, 1)), ((1, 20_000), (1, 64))])
def test_thumbnails_of_extreme_shapes(size, expected):
    assert Image.open(io.BytesIO(thumbnail(encode(Image.new("RGB", size)), 64))).size == expected


def test_a_reduced_decode_resizes_to_the_same_picture():
    data = encode(scene((1600, 1200)), "JPEG")
    reduced = decode(data, min_side=100)
    assert reduced.size == (200, 150)
    small, exact = (np.asarray(one.resize((133, 100)), float) for one in (reduced, decode(data)))
    assert np.abs(small - exact).mean() < 1


def test_heic_is_read_with_the_extra():
    pytest.importorskip("pillow_heif")
    assert difference(encode(PLAIN, "HEIF", quality=95), RGB) < 3


def test_heic_names_the_extra_that_it_needs():
    code = (
        "import sys; sys.modules['pillow_heif'] = None\n"
        "from labelsieve.images.decode import decode\n"
        "decode(b'\\0\\0\\0\\x18ftypheic' + bytes(64))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "InputError: a HEIC image: install pillow-heif" in done.stderr


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP"])
@given(changes=st.dictionaries(st.integers(0, 299), st.integers(0, 255), max_size=4))
def test_a_damaged_file_gives_an_image_or_a_reason(form, changes):
    data = bytearray(encode(PLAIN, form))
    for at, value in changes.items():
        data[at % len(data)] = value
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(LIMITS, "image_pixels", 1_000_000)
        try:
            assert decode(bytes(data)).mode == "RGB"
        except InputError as error:
            assert str(error)
