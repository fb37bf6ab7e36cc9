"""Reading an export gives the decided labels, for every format in the registry."""

import random

import pytest

from labelsieve.client.exporting import export
from labelsieve.datasets.formats import FORMATS
from tests.export.layouts import WRITERS
from tests.support.files import images_of, opened, picture

LABELS = ["cat", "Cat x", "007", "7", "NA", "crème", "🐈", "=1+1", "a,b", "a;b", "it's", "-ve"]
VERDICTS = [None, None, "model", "yes", "no"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", [form.NAME for form in FORMATS])
def test_an_export_reads_back_with_the_decided_labels(tmp_path, scanned, name, seed):
    rng = random.Random(f"{name} {seed}")
    *used, unused = rng.sample(LABELS, rng.randint(3, 6))
    labels = used + rng.choices([*used, ""], k=rng.randint(4, 12))
    rows = [
        (f"{rng.choice(['a', 'é b', '-'])}{row}.png", label) for row, label in enumerate(labels)
    ]
    data = WRITERS[name][seed % len(WRITERS[name])](tmp_path / "data", rows)
    before = opened(data)
    decided = dict(zip(images_of(before), before.labels, strict=True))
    assert before.format == name
    assert decided == {picture(path): label for path, label in rows}

    noisy, answers = {}, []
    for row_id, (image, old) in zip(before.ids, decided.items(), strict=True):
        new, verdict = rng.choice([*used, unused]), rng.choice(VERDICTS)
        if verdict == "model" and old and new != old:
            noisy[row_id] = decided[image] = new
        elif verdict == "yes":
            answers.append((row_id, new, "yes"))
            decided[image] = new
        elif verdict == "no" and old:
            answers.append((row_id, old, "no"))
            decided[image] = ""
    run = scanned(data, noisy, answers)

    for to in ("own", "converted.parquet"):
        path = export(run, tmp_path / to).path
        images = data if before.is_folder else data.parent
        after = opened(path) if path.is_dir() else opened(path, images=images)
        assert dict(zip(images_of(after), after.labels, strict=True)) == decided
        assert len(after) == len(before)
        assert to != "own" or after.format == name
