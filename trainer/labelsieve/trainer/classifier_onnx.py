"""Writes a tuned model as one ONNX file that needs nothing of labelsieve."""

import json
import logging
import warnings
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from labelsieve.artifacts.tuned import TunedModel
from labelsieve.encoders.loading import load_model
from labelsieve.encoders.prompts import adapt
from labelsieve.encoders.towers import ImageEncoder, Towers
from labelsieve.errors import LimitError

_LARGEST_FILE = 2_000_000_000

for _library in ("torch.onnx", "onnxscript", "onnx_ir"):
    logging.getLogger(_library).setLevel(logging.ERROR)


class _Classifier(nn.Module):
    def __init__(self, model: TunedModel, towers: Towers) -> None:
        super().__init__()
        rows = model.embeddings
        self.encoder = ImageEncoder(towers.visual, towers.preprocess)
        self.weights = nn.Parameter(torch.tensor(rows.weights))
        self.bias = nn.Parameter(torch.tensor(rows.bias))

    def forward(self, pixels: Tensor) -> Tensor:
        return nn.functional.linear(self.encoder(pixels), self.weights, self.bias).softmax(dim=1)


def export_classifier(model: TunedModel, file: Path) -> None:
    """Write the graph from uint8 `pixels` [images, height, width, 3] to `probabilities`.

    The file's metadata has the `labels` and says how to `resize` an image, both as JSON.
    """
    towers = load_model(model.embeddings.model.name)
    if model.encoder:
        towers.visual = adapt(towers.visual, model.encoder)
    replace(model, encoder={}).check_served_by(towers.id, "the model")
    classifier, preprocess = _Classifier(model, towers).eval(), towers.preprocess
    if sum(parameter.nbytes for parameter in classifier.parameters()) > _LARGEST_FILE:
        raise LimitError(f"{towers.id.name} is too large for one ONNX file, which holds 2 GB")
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            classifier,
            (torch.zeros(2, preprocess.height, preprocess.width, 3, dtype=torch.uint8),),
            input_names=["pixels"],
            output_names=["probabilities"],
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    program.model.metadata_props["labels"] = json.dumps(model.classes.labels)
    program.model.metadata_props["resize"] = preprocess.model_dump_json(exclude={"mean", "std"})
    program.save(file, external_data=False)
