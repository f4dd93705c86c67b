"""`rayfsl check`: decode every image of some datasets, and say what a job would meet."""

import os
from collections import defaultdict

import numpy as np

from rayfsl.config.data_jobs import CheckConfig
from rayfsl.config.locations import Dataset
from rayfsl.data.episodes import eligible_classes
from rayfsl.data.fingerprints import fingerprints, shared_rows
from rayfsl.data.index import ImageIndex
from rayfsl.data.unreadable import too_many_unreadable
from rayfsl.errors import IncompleteJobError, RayfslError
from rayfsl.pipelines.listing import list_dataset
from rayfsl.report.checks import CheckResults, DatasetCheck, Fit
from rayfsl.report.files import output_store
from rayfsl.report.terminal import Reporter

Scan = tuple[ImageIndex, np.ndarray, dict[int, str]]  # the images, their digests, and why some are unreadable


def check_job(config: CheckConfig, reporter: Reporter) -> CheckResults:
    out = output_store(config.out, config.job) if config.out else None
    source = _scan(config, config.source, reporter) if config.source else None
    checks, problems = [], []
    for dataset in config.data:
        try:
            checks.append(_check(config, dataset.name, _scan(config, dataset, reporter), source))
            problem = too_many_unreadable(checks[-1].unreadable, checks[-1].images, config.max_unreadable)
        except RayfslError as error:
            problem = str(error)
        problems += [f"A job cannot use {dataset.name}. {problem}"] if problem else []
    results = CheckResults(datasets=checks, config=config.model_dump(mode="json"))
    if out and checks:
        out.write("check.json", results.model_dump_json(indent=2).encode())
    if problems:
        raise IncompleteJobError("\n".join(problems), results if checks else None)
    return results


def _scan(config: CheckConfig, dataset: Dataset, reporter: Reporter) -> Scan:
    images = list_dataset(config.model_copy(update={"max_unreadable": 1}), dataset, reporter)
    with reporter.stage("Reading", len(images), "images") as advance:
        return images, *fingerprints(images, os.cpu_count() or 1, advance)


def _check(config: CheckConfig, name: str, scan: Scan, source: Scan | None) -> DatasetCheck:
    images, digests, unreadable = scan
    readable = images.take(np.flatnonzero(digests))
    values, counts = np.unique(digests, return_counts=True)
    copies = defaultdict(list)
    for row in np.flatnonzero(np.isin(digests, values[(counts > 1) & (values != 0)])):
        copies[digests[row]].append(row)
    within: list[list[str]] = []
    across: list[list[str]] = []
    for rows in copies.values():
        (across if len({*images.labels[rows]}) > 1 else within).append(images.paths.take(rows).to_pylist())
    in_source, shared_classes = {}, []
    if source:
        in_source = {
            images.paths[ours].as_py(): source[0].paths[theirs].as_py()
            for ours, theirs in shared_rows(digests, source[1])
        }
        shared_classes = sorted({*images.class_names} & {*source[0].class_names})
    return DatasetCheck(
        name=name,
        location=images.location,
        images=len(images),
        classes=dict(zip(images.class_names, readable.class_sizes.tolist(), strict=True)),
        groups=None if images.groups is None else len(np.unique(images.groups)),
        unreadable=images.by_name(unreadable),
        duplicates_within_classes=within,
        duplicates_across_classes=across,
        images_in_source=in_source,
        classes_in_source=shared_classes,
        fits=[
            Fit(
                shots=shots,
                queries=queries,
                ways=len(eligible_classes(readable.class_sizes, shots, queries, readable.groups)),
            )
            for shots in config.shots
            for queries in config.queries
        ],
    )
