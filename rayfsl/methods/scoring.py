"""Run a head over episodes that are given as rows of one feature table."""

import torch
from torch import Tensor

from rayfsl.methods.heads.linear import Classifier, Head
from rayfsl.methods.heads.transductive import TransductiveClassifier

# Elements held at once. Fitting wants large batches, since its steps are many and small. Queries are read once, so on
# a CPU their chunks stay within the cache.
FIT_ELEMENTS = 2**22
QUERY_ELEMENTS = 2**19
SCORE_ELEMENTS = 2**21
MAX_ELEMENTS = 2**25
GPU_FACTOR = 32


def predict_episodes(head: Head, table: Tensor, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
    """Predicted labels [episodes, query].

    `table` is [images, width], already mapped. `support` [episodes, support] and `query` [episodes, query] are its
    rows, and `labels` [episodes, support] run from 0.
    """
    ways = int(labels.max()) + 1
    factor = 1 if table.is_cpu else GPU_FACTOR
    count = support.shape[1]
    batch = max(1, factor * FIT_ELEMENTS // (count * max(table.shape[1], count, 8 * ways)))
    predictions = torch.empty_like(query)
    for first in range(0, len(support), batch):
        part = slice(first, first + batch)
        classifier = head(_gather(table, support[part]), labels[part], ways)
        _predict(classifier, table, query[part], predictions[part], factor)
    return predictions


def _predict(classifier: Classifier, table: Tensor, query: Tensor, predictions: Tensor, factor: int) -> None:
    elements = classifier.elements_per_query(table.shape[1])
    episodes_at_once = max(1, factor * QUERY_ELEMENTS // (query.shape[1] * elements))
    queries_at_once = max(1, factor * SCORE_ELEMENTS // elements, min(512, MAX_ELEMENTS // elements))
    if isinstance(classifier, TransductiveClassifier):
        queries_at_once = query.shape[1]
    for first in range(0, len(query), episodes_at_once):
        part = slice(first, first + episodes_at_once)
        for start in range(0, query.shape[1], queries_at_once):
            columns = slice(start, start + queries_at_once)
            predictions[part, columns] = best_columns(classifier[part].scores(_gather(table, query[part, columns])))


def _gather(table: Tensor, rows: Tensor) -> Tensor:
    return table.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def best_columns(scores: Tensor) -> Tensor:
    """The argmax over the last axis. NumPy's is vectorised, and torch's on a CPU is not."""
    return torch.from_numpy(scores.numpy().argmax(-1)) if scores.is_cpu else scores.argmax(-1)
