"""Writers of the same rows in every format. Each takes a folder and (path, label) pairs."""

import csv
import io
import json
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.files import (
    label_studio_task,
    picture,
    write,
    write_hugging_face_parquet,
    write_pictures,
)


def class_folders(folder, rows, split=""):
    for path, label in rows:
        write(folder / split / label / path, picture(path))
    return folder


def delimited(folder, rows, name="labels.csv", header=("file_name", "label"), **options):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL, **options).writerows([header, *rows])
    return write(write_pictures(folder, *dict(rows)) / name, text.getvalue())


def json_lines(folder, rows, name="labels.jsonl"):
    lines = (json.dumps({"file_name": path, "label": label or None}) for path, label in rows)
    return write(write_pictures(folder, *dict(rows)) / name, "\n".join(lines))


def json_array(folder, rows):
    records = [{"image": path, "label": [label] if label else []} for path, label in rows]
    return write(write_pictures(folder, *dict(rows)) / "labels.json", json.dumps(records))


def label_studio(folder, rows):
    tasks = [
        label_studio_task(f"/data/local-files/?d={path}", *filter(None, [label]), cancelled="x")
        for path, label in rows
    ]
    return write(write_pictures(folder, *dict(rows)) / "tasks.json", json.dumps(tasks))


def parquet_of_paths(folder, rows, name="labels.parquet"):
    table = pa.table(list(zip(*rows, strict=True)), ["file_name", "label"])
    pq.write_table(table, write_pictures(folder, *dict(rows)) / name)
    return folder / name


def parquet_of_images(folder, rows, name="images.parquet", names=None):
    names = names or sorted({label for _, label in rows} - {""})
    numbers = [names.index(label) if label else -1 for _, label in rows]
    images = [(picture(path), path) for path, _ in rows]
    return write_hugging_face_parquet(folder / name, images, numbers, names)


def image_folder(folder, rows):
    delimited(folder / "train", rows[0::3], "metadata.csv")
    json_lines(folder / "val", rows[1::3], "metadata.jsonl")
    parquet_of_paths(folder / "dev", rows[2::3], "metadata.parquet")
    return folder


def shards(folder, rows):
    names = sorted({label for _, label in rows} - {""})
    for shard in range(2):
        parquet_of_images(folder, rows[shard::2], f"data/train-{shard}.parquet", names)
    return folder


WRITERS = {
    "folders": [class_folders, partial(class_folders, split="train")],
    "csv": [delimited, partial(delimited, name="list.tsv", header=(), delimiter="\t")],
    "json": [json_lines, json_array],
    "label-studio": [label_studio],
    "parquet": [parquet_of_paths, parquet_of_images],
    "hugging-face": [image_folder, shards],
}
"""By the `NAME` of the format that must detect what they write."""
