"""Extreme images, in a process whose memory and processor time are capped."""

import json
import struct
import subprocess
import sys
import zlib

import pytest
from PIL import Image

from tests.encoders.samples import encoded
from tests.support.processes import environment

CAPPED = """
import json, resource, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from labelsieve.images.preprocess import Picture, Preprocess

megabytes, seconds, *files = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_DATA, (int(megabytes) << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(seconds),) * 2)
colours = {"mean": [0] * 3, "std": [1] * 3}
steps = Preprocess(height=224, width=224, fit="shortest", filter="bicubic", **colours)
with ThreadPoolExecutor(4) as pool:
    batches = pool.map(lambda file: steps.batch([Picture(Path(file).read_bytes())]), files)
    print(json.dumps([batch.errors[0] for batch in batches]))
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA caps only Linux")


def errors_under_a_cap(folder, images, *, megabytes, seconds):
    files = [folder / str(number) for number in range(len(images))]
    for file, data in zip(files, images, strict=True):
        file.write_bytes(data)
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, str(megabytes), str(seconds), *files],
        env=environment({"OPENBLAS_NUM_THREADS": 1}),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_refusals_and_strips_take_little_memory_or_time(tmp_path):
    small = encoded(Image.new("RGB", (1, 1)))
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + small[24:29]
    huge = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    strips = [encoded(Image.new("RGB", size)) for size in ((1, 20_000), (20_000, 1))]
    images = [huge, small + bytes(101 << 20), *strips]
    pixels, size, *scored = errors_under_a_cap(tmp_path, images, megabytes=300, seconds=5)
    assert "image_pixels" in pixels and "image_bytes" in size and scored == ["", ""]


def test_large_images_take_turns_whatever_the_number_of_threads(tmp_path):
    large = encoded(Image.new("RGBA", (6000, 6000)), compress_level=1)  # 290 MB while decoded.
    assert errors_under_a_cap(tmp_path, [large] * 4, megabytes=700, seconds=30) == [""] * 4
