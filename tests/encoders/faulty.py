"""`python faulty.py FILE PATIENCE ARGS` is `labelsieve ARGS` with the fault that FILE names."""

import functools
import sys
import time
from pathlib import Path

from labelsieve.cli.main import main
from labelsieve.encoders import embedder
from labelsieve.encoders.onnx_engine import OnnxEngine

switch, encode = Path(sys.argv.pop(1)), OnnxEngine.__call__


def faulty(engine, pixels):
    while (fault := switch.read_text()) == "hang":
        time.sleep(0.01)
    if fault == "die":
        raise SystemExit
    if fault == "no memory" or (fault == "little memory" and len(pixels) > 1):
        raise MemoryError
    return encode(engine, pixels)


OnnxEngine.__call__ = faulty
embedder.Policy = functools.partial(embedder.Policy, patience=float(sys.argv.pop(1)))
main()
