"""Writes a model's image encoder as ONNX."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from labelsieve.encoders.fast_vit import accelerated
from labelsieve.encoders.onnx_engine import open_session
from labelsieve.encoders.probes import probe_pixels
from labelsieve.encoders.quantize import quantize
from labelsieve.encoders.towers import ImageEncoder, Towers
from labelsieve.images.preprocess import Pixels

for library in ("torch.onnx", "onnxscript", "onnx_ir"):
    logging.getLogger(library).setLevel(logging.ERROR)


def export(towers: Towers, folder: Path, engine: str) -> None:
    """Write `ENGINE.onnx`, from `pixels` to `embeddings`, and its weights beside it."""
    floats = folder / "onnx.onnx"
    if not floats.exists():
        _export_floats(towers, floats)
    if engine == "onnx-int8":
        spreads = _spreads(floats, probe_pixels(towers.preprocess))
        model = onnx.load(floats)
        quantize(model, spreads, narrow=_sums_overflow())
        file = folder / f"{engine}.onnx"
        onnx.save(model, file, save_as_external_data=True, location=f"{file.name}.data")


def _export_floats(towers: Towers, file: Path) -> None:
    preprocess = towers.preprocess
    example = torch.zeros(2, preprocess.height, preprocess.width, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            ImageEncoder(accelerated(towers.visual), preprocess).eval(),
            (example,),
            file,
            input_names=["pixels"],
            output_names=["embeddings"],
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            external_data=True,
            verbose=False,
        )


def _spreads(file: Path, pixels: Pixels) -> dict[str, NDArray[np.float32]]:
    """The standard deviation of each channel of each LayerNorm's output, on these pixels."""
    model = onnx.load(file, load_external_data=False)
    names = [node.output[0] for node in model.graph.node if node.op_type == "LayerNormalization"]
    if not names:
        return {}
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    onnx.save(model, extended := file.with_name("calibration.onnx"))
    outputs = open_session(extended).run(names, {"pixels": pixels})
    return {n: x.reshape(-1, x.shape[-1]).std(axis=0) for n, x in zip(names, outputs, strict=True)}


def _sums_overflow() -> bool:
    """Whether this processor gets the largest products of bytes and weights wrong."""
    rows, weights = np.full((16, 64), 255, np.uint8), np.full((64, 64), 127, np.int8)
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["rows", "weights"], ["sums"])],
        "overflow",
        [helper.make_tensor_value_info("rows", onnx.TensorProto.UINT8, rows.shape)],
        [helper.make_tensor_value_info("sums", onnx.TensorProto.INT32, rows.shape)],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)])
    (sums,) = open_session(model.SerializeToString()).run(None, {"rows": rows})
    return bool((sums != 64 * 255 * 127).any())
