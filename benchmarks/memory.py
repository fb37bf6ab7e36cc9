"""The peak memory of `serve all` on tiny models, under large ScoreLabels calls. Linux only.

    python -m benchmarks.memory

The caller is a bare stub, which does not state the size of its requests.
"""

import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from benchmarks.soak import tiny_environment
from labelsieve.v1 import quality_pb2 as pb
from tests.support.pictures import picture
from tests.support.processes import serving

# Calls at once, images in a call, and bytes in an image.
LOADS = [(1, 1, 0), (1, 200, 10**6), (1, 3, 80 << 20), (3, 3, 80 << 20), (8, 200, 10**6)]


def send(channel: grpc.Channel, request: bytes) -> None:
    """Call until the server admits the request."""
    score = channel.unary_unary("/labelsieve.v1.LabelQuality/ScoreLabels")
    while (code := score.future(request).code()) == grpc.StatusCode.RESOURCE_EXHAUSTED:
        time.sleep(1)
    assert code == grpc.StatusCode.OK, code


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving("all", Path(scratch, "log"), env=tiny_environment(Path(scratch))) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        process = Path("/proc", str(server.process.pid))
        for calls, images, size in LOADS:
            item = pb.Item(label="red", image=picture("red", 0).ljust(size, b"\0"))
            classes = {"classes": [{"label": "red"}, {"label": "blue"}]}
            request = pb.ScoreLabelsRequest(items=[item] * images, classes=classes)
            (process / "clear_refs").write_text("5")  # Resets the peak.
            with ThreadPoolExecutor(calls) as pool:
                list(pool.map(send, [channel] * calls, [request.SerializeToString()] * calls))
            (peak,) = re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())
            print(f"{calls} of {images} images of {size:,} bytes: {int(peak) / 2**20:.1f} GiB")


if __name__ == "__main__":
    main()
