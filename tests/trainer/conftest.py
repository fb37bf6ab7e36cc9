import csv
from contextlib import ExitStack

import pytest

from labelsieve.domain.job import JobSpec
from labelsieve.remote.connections import Connections
from labelsieve.remote.trainer import RemoteTrainer
from tests.support.pictures import COLOURS, write_class_folders


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """A folder with `train` (a fifth of its labels wrong), a clean `eval`, and `answers.csv`."""
    folder = tmp_path_factory.mktemp("colours")
    truth = write_class_folders(folder / "train", 20, wrong_every=5)
    for image, colour in write_class_folders(folder / "eval", 8, first_seed=500).items():
        (folder / "eval" / image).rename(folder / "eval" / colour / image.split("/")[1])
    with (folder / "answers.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "label", "answer"])
        for number, (image, colour) in enumerate(truth.items()):
            proposal = list(COLOURS)[number % 3]
            table.writerow([f"train/{image}", proposal, "yes" if proposal == colour else "no"])
    wrong = {image: colour for image, colour in truth.items() if not image.startswith(colour)}
    return folder, wrong


@pytest.fixture
def spec(colours, request):
    """`spec(**changes)` is a short SRR job on `colours`, under a name of this test's own."""
    name = "".join(letter if letter.isalnum() else "-" for letter in request.node.name)[:200]
    usual = {"method": "srr", "data": str(colours[0] / "train"), "output": name, "epochs": 3}
    return lambda **changes: JobSpec(**usual | changes)


@pytest.fixture
def trainer_at(tiny_settings):
    """`trainer_at(address)` calls the trainer there."""
    with ExitStack() as stack:

        def connect(address):
            settings = tiny_settings.model_copy(update={"server": address})
            return RemoteTrainer(stack.enter_context(Connections(settings)).to("trainer"))

        yield connect


@pytest.fixture
def own_settings(tiny_settings, tiny_server, tmp_path):
    """Settings for a trainer with jobs of its own, that reaches the other services over TCP."""
    return tiny_settings.model_copy(update={"server": tiny_server, "jobs": tmp_path / "jobs"})


@pytest.fixture
def trainer(serve, own_settings, trainer_at):
    return trainer_at(serve(own_settings, ["trainer"]))
