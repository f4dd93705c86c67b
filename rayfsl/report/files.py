"""Write a job's output folder."""

import io
import platform
from importlib.metadata import distributions

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rayfsl.errors import RayfslError
from rayfsl.report.page import render_page
from rayfsl.report.results import RESULTS_FORMAT, Results, Row, Skipped
from rayfsl.report.scores import CellScores
from rayfsl.report.spreadsheets import as_csv
from rayfsl.report.text import settings_text
from rayfsl.store import Store, writable_store

CSV_COLUMNS = [*(name for name in Row.model_fields if name not in ("finetuning", "swept")), "skipped"]
ROW_GROUP_NAMES = 2**21
WRITTEN_BY = {
    "results.json": ("run", "manyway"),
    "training.json": ("pretrain", "metatrain"),
    "comparison.json": ("compare",),
    "tuning.json": ("tune",),
    "check.json": ("check",),
    "model.json": ("fit",),
    "evaluation.json": ("evaluate",),
}
PACKAGES = ("rayfsl", "ray", "torch", "timm", "numpy", "pillow")


def versions() -> dict[str, str]:
    installed = {name: each.version for name in PACKAGES for each in distributions(name=name)}
    return {"python": platform.python_version()} | installed


def output_store(location: str, job: str) -> Store:
    """Every job writes a `report.html`, so one kind must not write over another's output."""
    out = writable_store(location, "--out")
    for name, jobs in WRITTEN_BY.items():
        if job not in jobs and out.stamp(name):
            raise RayfslError(f"{location} holds the output of `rayfsl {'` or `'.join(jobs)}`. Use another --out.")
    return out


def write_output(out: Store, results: Results, cells: list[CellScores]) -> None:
    files = {
        "resolved-config.yaml": settings_text(results.config).encode(),
        "results.csv": results_csv(results.results, results.skipped),
        "episodes.parquet": _episodes_parquet(cells),
        "report.html": render_page(results).encode(),
        "results.json": results.model_dump_json(indent=2).encode(),
    }
    write_files(out, files)


def write_files(out: Store, files: dict[str, bytes]) -> None:
    """The last file goes first and returns last, so that where it exists the others belong to it."""
    out.delete(list(files)[-1])
    for name, content in files.items():
        out.write(name, content)


def results_csv(rows: list[Row], skipped: list[Skipped]) -> bytes:
    records = [row.model_dump() for row in rows]
    records += [each.model_dump() | {"skipped": each.reason} for each in skipped]
    return as_csv(CSV_COLUMNS, ([record.get(name) for name in CSV_COLUMNS] for record in records))


def _episodes_parquet(cells: list[CellScores]) -> bytes:
    """A row to an episode: its classes and files, and each strategy's accuracy, null where that did not run."""
    strategies = list(dict.fromkeys(name for cell in cells for name in cell.accuracies))
    schema = pa.schema(
        [
            ("target", pa.string()),
            *((name, pa.int32()) for name in ("ways", "shots", "queries", "episode")),
            *((name, pa.list_(pa.string())) for name in ("classes", "support", "query")),
            ("shots_by_class", pa.list_(pa.int32())),
            *((f"accuracy_{name}", pa.float64()) for name in strategies),
        ],
        metadata={"rayfsl_format": str(RESULTS_FORMAT)},
    )
    content = io.BytesIO()
    with pq.ParquetWriter(content, schema, compression="zstd", dictionary_pagesize_limit=1 << 26) as writer:
        for cell in cells:
            files, classes = cell.images.names().cast(pa.string()), pa.array(cell.images.class_names)
            absent = np.full(sum(map(len, cell.batches)), np.nan)
            for part in (part for batch in cell.batches for part in batch.blocks(ROW_GROUP_NAMES)):
                accuracies = (cell.accuracies.get(name, absent)[part.numbers] for name in strategies)
                columns = [
                    *([value] * len(part) for value in (cell.target, *cell.cell)),
                    part.numbers,
                    _lists(classes, part.classes),
                    _lists(files, part.support),
                    _lists(files, part.query),
                    [np.bincount(part.support_labels)] * len(part),
                    *(pa.array(each, mask=np.isnan(each)) for each in accuracies),
                ]
                writer.write_table(pa.table(columns, schema=schema))
    return content.getvalue()


def _lists(names: pa.Array, rows: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1], names.take(rows.ravel()))
