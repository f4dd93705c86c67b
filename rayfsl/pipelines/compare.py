"""`rayfsl compare`: read finished runs, and pair their strategies on the episodes that they share."""

import io
from collections import defaultdict
from dataclasses import dataclass

import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import ArrowException
from pydantic import ValidationError

from rayfsl.config.compare import CompareConfig
from rayfsl.config.locations import Dataset
from rayfsl.data.hashing import hash_texts
from rayfsl.errors import MissingFileError, RayfslError
from rayfsl.report.comparison import Comparison, write_comparison
from rayfsl.report.files import output_store, versions
from rayfsl.report.results import Results, Row
from rayfsl.report.scores import mean_and_interval
from rayfsl.store import open_store

Column = tuple[str, int, int, str]  # target, ways, shots, strategy


@dataclass(frozen=True)
class Run:
    name: str
    results: Results
    accuracies: dict[Column, dict[tuple[int, int], float]]  # by an episode's number and the digest of its files


def compare_job(config: CompareConfig) -> Comparison:
    runs = [_read_run(each) for each in config.runs]
    rows = [_paired(row, run, runs[0]) for run in runs for row in run.results.results]
    notes = [f"{run.name}: {', '.join(run.results.backbones)}." for run in runs]
    notes += [f"{run.name} is incomplete." for run in runs if run.results.failed or run.results.stopped_early]
    for run in runs[1:]:
        if unpaired := sum(row.versus is None and row.strategy.startswith(f"{run.name}/") for row in rows):
            notes.append(f"{unpaired} result(s) of {run.name} share no episode with {runs[0].name}, so are not paired.")
    comparison = Comparison(
        results=rows,
        skipped=list(
            {(each.target, each.ways, each.shots): each for run in runs for each in run.results.skipped}.values()
        ),
        against_ways=all(run.results.job == "manyway" for run in runs),
        regions={run.name: {each.name: each.region for each in run.results.targets if each.region} for run in runs},
        notes=notes,
        config=config.model_dump(mode="json"),
        versions=versions(),
    )
    if config.out:
        write_comparison(output_store(config.out, config.job), comparison)
    return comparison


def _paired(row: Row, run: Run, first: Run) -> Row:
    """Against the first run's strategy of the same name, or failing that against its first strategy."""
    known = [each.strategy for each in first.results.results]
    reference = row.strategy if run is not first and row.strategy in known else next(iter(known), "")
    own = run.accuracies[row.target, row.ways, row.shots, row.strategy]
    other = first.accuracies.get((row.target, row.ways, row.shots, reference), {})
    row = row.model_copy(
        update={"strategy": f"{run.name}/{row.strategy}", "versus": None, "difference": None, "difference_ci95": None}
    )
    if own is not other and (differences := [own[episode] - other[episode] for episode in own if episode in other]):
        row.versus = f"{first.name}/{reference}"
        row.difference, row.difference_ci95 = mean_and_interval(differences)
    return row


def _read_run(place: Dataset) -> Run:
    store = open_store(place.location)
    accuracies: dict[Column, dict[tuple[int, int], float]] = defaultdict(dict)
    try:
        results = Results.model_validate_json(store.read("results.json"))
        for batch in pq.ParquetFile(io.BytesIO(store.read("episodes.parquet"))).iter_batches(64):
            support, query = (pc.binary_join(batch[name], "\0").to_pylist() for name in ("support", "query"))
            digests = hash_texts(f"{first}\0\0{second}" for first, second in zip(support, query, strict=True))
            lines = batch.drop_columns(["classes", "support", "query"]).to_pylist()
            for line, digest in zip(lines, digests.tolist(), strict=True):
                for name, accuracy in line.items():
                    if name.startswith("accuracy_") and accuracy is not None:
                        column = line["target"], line["ways"], line["shots"], name.removeprefix("accuracy_")
                        accuracies[column][line["episode"], digest] = accuracy
    except MissingFileError as error:
        raise RayfslError(f"{error} Give the --out of a finished `run` or `manyway`.") from error
    except (ValidationError, ArrowException, OSError) as error:
        raise RayfslError(f"The results in {place.location} are damaged, or come from a newer release.") from error
    return Run(place.name, results, accuracies)
