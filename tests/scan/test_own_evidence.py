"""The user's own features and probabilities, with the models and without."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelsieve.artifacts.run import load_run
from labelsieve.client import Client, scan
from labelsieve.client.exporting import export
from labelsieve.datasets.reading import as_dataset
from labelsieve.domain.classes import ClassList, ClassSpec
from labelsieve.errors import InputError
from labelsieve.images.preprocess import fingerprint_of
from labelsieve.inference.arrays import softmax
from labelsieve.pipeline.own_evidence import own_views, read_features, read_probabilities
from labelsieve.review.pictures import Pictures
from tests.support.files import write
from tests.support.pictures import labelled_pictures, write_class_folders
from tests.support.processes import labelsieve

NAMES = np.array(["benign", "cyst", "tumour"])
CLASSES = ClassList(classes=tuple(ClassSpec(label=name) for name in NAMES))
TRUTH = np.arange(240) % 3
GIVEN = (TRUTH + (np.arange(240) % 10 == 0) * (1 + np.arange(240) // 10 % 2)) % 3
LOGITS = 6 * np.eye(3)[TRUTH] + np.random.default_rng(0).normal(size=(240, 3))
CHANCES = softmax(LOGITS).round(4)
IDS = [f"spectra/{row:03}.dcm" for row in range(240)]


@pytest.fixture
def labels(tmp_path):
    rows = "".join(f"{name},{label}\n" for name, label in zip(IDS, NAMES[GIVEN], strict=True))
    return write(tmp_path / "data/labels.csv", "id,label\n" + rows)


@pytest.fixture(scope="module")
def dataset():
    return as_dataset({"id": IDS, "label": NAMES[GIVEN]}, needs_images=False)


def flags(result):
    return result.to_pandas().sort_index().flagged.tolist()


def test_a_table_without_images_is_scanned_answered_merged_and_exported(labels, tmp_path):
    np.save(tmp_path / "p.npy", CHANCES)
    run, options = tmp_path / "run", ("--probabilities", tmp_path / "p.npy", "--model", "none")
    summary = json.loads(labelsieve("scan", labels, "--out", run, "--json", *options).stdout)
    assert (summary["flagged"], summary["errors"], summary["notes"]) == (24, 0, [])
    assert summary["models"] == ["probabilities"]
    assert "cannot be shown" not in (run / "report.html").read_text()
    loaded = load_run(run)
    assert Pictures(loaded).get(int(loaded.evidence.keys[0])).startswith(b"\xff\xd8")

    write(tmp_path / "sheet.csv", f"id,question_label,answer\n{IDS[0]},benign,yes\n")
    labelsieve("answer", run, tmp_path / "sheet.csv")
    write(labels.parent / IDS[0], b"DICM")
    done = export(run, tmp_path / "fixed.csv", min_confidence=0.5)
    assert pd.read_csv(done.path).label.tolist() == NAMES[TRUTH].tolist()
    done = export(run, tmp_path / "two.csv", min_confidence=0.5, merge=["cyst=benign"])
    assert (pd.read_csv(done.path).label != NAMES[TRUTH // 2 * 2]).sum() <= 1


def test_labels_and_arrays_are_enough_in_python_and_at_the_front_door(tiny_server):
    features = LOGITS * [1, 1000, 0.001]
    by_features = scan(labels=GIVEN, features=features, model="none")
    by_both = scan(labels=GIVEN, features=features, probabilities=CHANCES, model="none")
    assert flags(by_features) == flags(by_both) == (GIVEN != TRUTH).tolist()
    assert by_both.summary.notes == []
    with Client(tiny_server) as client:
        sent = client.audit(
            labels=GIVEN, features=features, probabilities=CHANCES, without_models=True
        )
        with pytest.raises(InputError, match="nothing for `save_profile`"):
            client.audit(labels=GIVEN, without_models=True, save_profile="none")
    expected = by_both.to_pandas().sort_index().quality.tolist()
    assert [score.quality for score in sent.scores] == pytest.approx(expected, abs=0.01)
    assert not any(score.error for score in sent.scores)


def test_pictures_are_searched_for_copies_even_without_a_model(tmp_path):
    truth = write_class_folders(tmp_path)
    write(tmp_path / "red/again.png", (tmp_path / "red/00001.png").read_bytes())
    truth["red/again.png"] = "red"
    table = pd.get_dummies(pd.Series(truth), prefix="prob") * 0.97 + 0.01
    summary = scan(tmp_path, probabilities=table, model="none").summary
    assert (summary.flagged, summary.duplicates.rows) == (9, 2)


def test_a_rescan_without_a_model_reads_only_the_changed_pictures(tmp_path, monkeypatch):
    truth = write_class_folders(tmp_path)
    table = pd.get_dummies(pd.Series(truth), prefix="prob") * 0.97 + 0.01
    first, taken = scan(tmp_path, probabilities=table, model="none"), []
    monkeypatch.setattr(
        "labelsieve.pipeline.rows.fingerprint_of",
        lambda image, region: taken.append(image) or fingerprint_of(image, region),
    )
    assert scan(tmp_path, probabilities=table, model="none").scores == first.scores
    assert taken == []

    original, changed = sorted((tmp_path / "red").iterdir())[:2]
    changed.write_bytes(original.read_bytes())
    summary = scan(tmp_path, probabilities=table, model="none").summary
    assert taken == [original.read_bytes()]
    assert (first.summary.duplicates.rows, summary.duplicates.rows) == (0, 2)


def test_a_useless_or_label_trained_source_changes_no_score_and_is_named(tiny_server):
    images, labels, truth = map(list, zip(*labelled_pictures(), strict=True))
    noise = np.random.default_rng(0).normal(size=(len(images), 200))
    memory = pd.get_dummies(labels) * 0.7 + 0.1
    memory.iloc[:3] = 1 / 3
    plain = scan(images, labels, server=tiny_server)
    found = scan(images, labels, features=noise, probabilities=memory, server=tiny_server)
    assert found.scores["quality"] == plain.scores["quality"]
    useless, trained = (note for note in found.summary.notes if "get no weight" in note)
    assert "features tell the labels no better than chance" in useless
    assert "probabilities make" in trained and "trained on these rows" in trained

    honest = scan(images, labels, probabilities=pd.get_dummies(truth) * 1.0, server=tiny_server)
    assert honest.summary.models[-1] == "probabilities" and flags(honest) == flags(plain)


def _csv(path, frame, **options):
    frame.to_csv(path.with_suffix(".csv"), **options)
    return path.with_suffix(".csv")


def _parquet(path, columns):
    pq.write_table(pa.table(columns), path.with_suffix(".parquet"))
    return path.with_suffix(".parquet")


def _npz(path, **arrays):
    np.savez(path.with_suffix(".npz"), **arrays)
    return path.with_suffix(".npz")


def _frame(order, ids=IDS):
    frame = pd.DataFrame(CHANCES, ids, NAMES).iloc[order]
    return frame[NAMES[::-1]]


FORMS = {
    "index": lambda path, order: _frame(order),
    "csv": lambda path, order: _csv(path, _frame(order)),
    "german": lambda path, order: _csv(
        path, _frame(order).rename_axis("File Name"), sep=";", decimal=",", encoding="utf-16"
    ),
    "prefixed": lambda path, order: _csv(
        path,
        _frame(order).add_prefix("p_").rename_axis("id").reset_index().assign(label=1, note="x"),
        quoting=csv.QUOTE_ALL,
    ),
    "other machine": lambda path, order: _frame(
        order, ["C:\\lab\\" + name.replace("/", "\\") for name in IDS]
    ),
    "lists": lambda path, order: _parquet(
        path, {"id": np.array(IDS)[order], "probabilities": CHANCES[order].tolist()}
    ),
    "npz": lambda path, order: _npz(path, ids=np.array(IDS)[order], p=CHANCES[order]),
    "bare": lambda path, order: _csv(path, pd.DataFrame(CHANCES), header=False, index=False),
    "pandas parquet": lambda path, order: _parquet(path, _frame(order)),
    "ids last": lambda path, order: _frame(order).reset_index(names="specimen").iloc[:, ::-1],
    "ids twice": lambda path, order: _frame([*order, 7]),
    "no header": lambda path, order: _csv(path, _frame(order)[NAMES], header=False),
    "lists as text": lambda path, order: _csv(
        path, pd.Series(CHANCES.tolist(), IDS, name="p").iloc[order]
    ),
    "series": lambda path, order: pd.Series(list(CHANCES), IDS).iloc[order],
    "only numbers": lambda path, order: _csv(path, pd.DataFrame(CHANCES), index=False),
    "numbered": lambda path, order: _csv(path, pd.DataFrame(CHANCES)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_each_row_its_own_probabilities(form, dataset, tmp_path):
    source = FORMS[form](tmp_path / "p", np.random.default_rng(0).permutation(240))
    values, rows, columns = read_probabilities(source, dataset, CLASSES)
    assert values[rows][:, columns] == pytest.approx(CHANCES)


@given(st.lists(st.integers(1, 120), min_size=2, max_size=14, unique=True))
def test_columns_of_numbered_classes_go_by_value(numbers):
    labels = sorted(map(str, numbers))
    classes = ClassList(classes=tuple(ClassSpec(label=label) for label in labels))
    rows = as_dataset(None, sorted(numbers), needs_images=False)
    for source in (np.eye(len(labels)), pd.DataFrame(np.eye(len(labels)))):
        columns = read_probabilities(source, rows, classes)[2]
        assert [sorted(numbers)[column] for column in columns] == list(map(int, labels))


@pytest.mark.parametrize(
    "labels, listed",
    [
        (sorted(map(str, range(12))), False),  # As torchvision orders folders.
        (["2", "0", "1"], True),
        (["-2", "-1", "0.5", "10", "11"], False),
    ],
)
def test_columns_without_names_take_the_usual_order_that_fits_the_labels(labels, listed):
    classes = ClassList(classes=tuple(ClassSpec(label=c) for c in (sorted, list)[listed](labels)))
    rows = as_dataset(None, labels, needs_images=False)
    columns = read_probabilities(np.eye(len(labels)), rows, classes)[2]
    assert [labels[column] for column in columns] == classes.labels


def test_columns_named_like_ids_or_labels_are_numbers_all_the_same(dataset):
    names = ["photo", "y", "index", "target"]
    frame = pd.DataFrame(np.c_[LOGITS, LOGITS[:, 0]], columns=names).assign(on=TRUTH > 0, label=1)
    values, rows = read_features(frame, dataset)
    assert values[rows] == pytest.approx(frame[[*names, "on"]].to_numpy(float))


@pytest.mark.parametrize("index", [np.arange(240), np.arange(240) * 3, IDS])
def test_frames_are_aligned_by_the_index_that_they_share(index):
    frame = pd.DataFrame(LOGITS, index).assign(label=GIVEN).sample(frac=1, random_state=0)
    numbers = frame.drop(columns="label")
    for rows in (
        as_dataset(None, frame.label, needs_images=False),
        as_dataset(frame, needs_images=False),
    ):
        assert rows.labels == list(map(str, frame.label))
        for source in (numbers, numbers.sort_index(ascending=False), numbers.to_numpy()):
            values, places = read_features(source, rows)
            assert values[places] == pytest.approx(numbers.to_numpy())


def test_whole_numbers_are_ids_where_they_name_the_rows(tmp_path):
    ids = np.arange(240) * 7 + 1000
    rows = as_dataset({"specimen": ids, "label": GIVEN}, None, None, "specimen", needs_images=False)
    frame = pd.DataFrame(LOGITS, ids)[::-1]
    for source in (frame, frame.reset_index(names="specimen"), _csv(tmp_path / "f", frame)):
        values, places = read_features(source, rows)
        assert values[places] == pytest.approx(LOGITS)


@pytest.mark.parametrize("name, ids", [("specimen", np.arange(1, 241)), ("id", np.arange(240) / 8)])
def test_ids_may_count_the_rows_or_have_a_point(name, ids):
    rows = as_dataset({name: ids[::-1], "label": GIVEN}, None, None, name, needs_images=False)
    values, places = read_features(pd.DataFrame(LOGITS, pd.Index(ids, name=name)), rows)
    assert values[places] == pytest.approx(LOGITS[::-1])


def test_an_array_for_class_folders_is_in_torchvisions_order_and_the_scan_says_so(tmp_path):
    import torch
    from torchvision.datasets import ImageFolder

    truth, folder = write_class_folders(tmp_path), ImageFolder(tmp_path)
    ids = [Path(path).relative_to(tmp_path).as_posix() for path, _ in folder.samples]
    right = [folder.class_to_idx[truth[name]] for name in ids]
    chances = (5 * torch.eye(3, requires_grad=True)[right]).softmax(1).bfloat16()
    result = scan(tmp_path, probabilities=chances, model="none")
    assert (
        dict(zip(*result.scores.select(["id", "suggested"]).to_pydict().values(), strict=True))
        == truth
    )
    assert f"in the order {ids[0]!r}" in result.summary.notes[0]


def test_rows_without_a_picture_need_an_id_each(tmp_path):
    with pytest.raises(InputError, match="different numbers have the id '0'"):
        scan({"id": np.arange(240) % 7, "label": GIVEN}, features=LOGITS, model="none")
    with pytest.raises(InputError, match="needs a column `id`"):
        scan(write(tmp_path / "l.csv", "label\n" + "a\nb\n" * 120), features=LOGITS, model="none")


@pytest.mark.parametrize("values, cause", [(LOGITS * 0, "same numbers"), (LOGITS * 1e200, "infin")])
def test_features_that_tell_no_rows_apart_are_refused(dataset, values, cause):
    with pytest.raises(InputError, match=cause):
        read_features(values, dataset)


def test_a_handful_of_rows_is_not_said_to_be_out_of_order():
    notes = scan(labels=TRUTH[:3], probabilities=CHANCES[:3], model="none").summary.notes
    assert "cannot be tried on so few labels" in notes[0]


def test_a_dry_run_checks_the_numbers(labels, tmp_path):
    np.save(tmp_path / "p.npy", LOGITS)
    options = "--dry-run", "--probabilities", tmp_path / "p.npy"
    failed = labelsieve("scan", labels, *options, env={"LABELSIEVE_MODEL": "none"}, status=2)
    assert "does not sum to 1" in failed.stderr


def _with(row, values):
    changed = CHANCES.copy()
    changed[row] = values
    return changed


@pytest.mark.parametrize(
    "source, cause",
    [
        (CHANCES[:-1], "239 rows, and the data set has 240"),
        (CHANCES[:, 0], r"of shape \(240,\)"),
        (CHANCES[:, :2], "2 columns for 3 classes"),
        (LOGITS, "does not sum to 1"),
        (_with(7, [0.5, 0.1, 0.1]), r"007\.dcm' .* sum to 1.*\(1 in all"),
        (_with(7, np.nan), r"007\.dcm' has a gap, NaN"),
        (_frame(slice(2, None)), "2 of the data set's 240 ids are missing"),
        (_frame([0, *range(240)]).set_axis([IDS[1], *IDS]), "several rows have the id"),
        (pd.DataFrame(CHANCES)[::-1], "row numbers .* are out of order"),
        (CHANCES[:, [0, 2, 1]], "another order, as 'cyst' fits column 2 and not 1"),
        (_frame(slice(None)).rename(columns={"cyst": "zyste"}), "'zyste' are none of the classes"),
        (_frame(slice(None))[["cyst", "tumour"]], "'benign' has none"),
        ([[0.5, 0.5], [1]], "no table of numbers"),
        ("nowhere.npy", "nowhere.npy"),
    ],
)
def test_bad_input_gets_one_line_with_its_cause(dataset, source, cause):
    with pytest.raises(InputError, match=f"^--probabilities: .*{cause}"):
        own_views(dataset, CLASSES, probabilities=source)


def test_a_pickle_is_never_opened(dataset, tmp_path):
    path = _npz(tmp_path / "f", ids=np.array(IDS, object), features=LOGITS)
    with pytest.raises(InputError, match="never unpickled"):
        own_views(dataset, CLASSES, features=path)


def test_web_addresses_are_ids_where_no_image_is_needed():
    ids = [f"https://example.invalid/{row}.jpg" for row in range(240)]
    result = scan({"url": ids, "label": GIVEN}, probabilities=CHANCES, model="none")
    assert flags(result) == (GIVEN != TRUTH).tolist()


def test_no_model_needs_something_else(labels):
    with pytest.raises(InputError, match="needs --features or --probabilities"):
        scan(labels, model="none")
