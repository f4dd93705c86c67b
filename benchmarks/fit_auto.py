"""Fit the constants of `auto` and `auto-transductive`.

python benchmarks/fit_auto.py DATA development    SUPPORT_ONLY, and the start of the next step
python benchmarks/fit_auto.py DATA folds          WITH_SOURCE, and auto_folds.json: one fit without each domain
python benchmarks/fit_auto.py DATA transductive   its two constants, on the development domains
"""

import argparse
import json
import math
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import development_domains
import torch
from common import (
    BACKBONES,
    FOLDS_FILE,
    SOURCE,
    TARGETS,
    classifier_sample,
    constants_from,
    domain_of,
    drawn_episodes,
    embedded,
    profile_of,
    shipped_source,
    skewed,
)

from rayfsl.config.classifier import DEFAULT_BACKBONE
from rayfsl.config.methods import StrategySettings
from rayfsl.methods.strategies import build_strategy

# Domain, ways, episodes in a step, and weight. Photos count more, since they are the usual input.
CASES = [
    ("photos", 5, 8, 2),
    ("photos", 30, 1, 1),
    ("dogs", 5, 10, 3),
    ("corners", 5, 6, 1),
    ("blurred", 5, 6, 1),
    ("edges", 5, 6, 1),
    ("digits", 5, 6, 1),
    ("regions", 10, 3, 1),
    ("letters", 5, 6, 1),
    ("typefaces", 5, 6, 1),
    ("symbols", 150, 1, 1),
]
ALL_BACKBONES = (*BACKBONES, DEFAULT_BACKBONE)
START = [1, 0.5, 0.5, -0.5, -2, 1.5, -1, 1.5, 0, 1, 1, 1, 3, -1, 0, 0, 0.5, 1, 0]
# What the development step gives with a source. No target has any part in it.
FROM_DEVELOPMENT = [1.57, 1.32, 0.61, -1.75, -3.34, 1.86, -1.92, 1.42, -2.17, 3.27, 0.03, 0.59, 4.52]
FROM_DEVELOPMENT += [-1.84, -0.48, -0.58, -0.09, 1.74, 1.74]
LR = build_strategy("lr", StrategySettings(), None, ()).head


def soft_accuracy(scores, labels):
    """A smooth count of right answers: the margin over the best other class, in units of the margins' spread."""
    right = scores.gather(-1, labels.expand(len(scores), -1)[..., None])
    best_other = scores.masked_fill(torch.nn.functional.one_hot(labels).bool(), -torch.inf).amax(-1, keepdim=True)
    margins = right - best_other
    return torch.sigmoid(6 * margins / margins.std(1, keepdim=True)).mean()


def accuracy(scores, labels):
    return 100 * (scores.argmax(-1) == labels).float().mean().item()


def prepared(name, source, features, images, widths):
    """The strategy, its table, the final features at unit length, and the class sizes."""
    strategy = build_strategy(name, StrategySettings(), source, widths)
    return strategy, strategy.map(features), torch.nn.functional.normalize(features[:, : widths[0]]), images.class_sizes


def development(data, name, with_source):
    folders, domains = development_domains.write(data / SOURCE), {}
    for backbone in ALL_BACKBONES:
        source = profile_of(folders["source"], backbone) if with_source else None
        for domain in {case[0] for case in CASES}:
            domains[backbone, domain] = prepared(name, source, *embedded(folders[domain], backbone))
    return domains


def targets(data):
    """The classifier's default backbone comes as `fit` uses it."""
    domains, source = {}, shipped_source()
    for target in TARGETS:
        domains[DEFAULT_BACKBONE, target] = prepared(
            "auto", source, *classifier_sample(data / target, DEFAULT_BACKBONE)
        )
    for backbone in BACKBONES:
        source = profile_of(data / SOURCE, backbone)
        domains |= {(backbone, each): prepared("auto", source, *embedded(data / each, backbone)) for each in TARGETS}
    return domains


def fit(domains, cases_at, start, steps, urgency):
    """Gradient descent. `urgency` weighs a case by its running gain over `lr`."""
    values, gains = torch.tensor(start, requires_grad=True), defaultdict(float)
    optimiser = torch.optim.Adam([values], betas=(0.8, 0.95))
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.15 * (1 - step / steps)
        optimiser.zero_grad()
        for (number, backbone), case, shots in product(enumerate(ALL_BACKBONES), cases_at(step), (1, 5)):
            domain, ways, count, weight = case
            strategy, table, final, sizes = domains[backbone, domain]
            episodes = drawn_episodes(sizes, ways, shots, 4, count * (2 if shots == 1 else 1), 3 * step + number)
            support, labels, query, answers = episodes
            scores = strategy.head(table[support], labels, ways, constants=constants_from(values)).scores(table[query])
            gain = accuracy(scores, answers) - accuracy(LR(final[support], labels, ways).scores(final[query]), answers)
            gain = gains[backbone, case, shots] = 0.85 * gains[backbone, case, shots] + 0.15 * gain
            (-weight * urgency(gain) * soft_accuracy(scores, answers)).backward()
        optimiser.step()
    return [round(value, 2) for value in values.tolist()]


def fit_development(data):
    """A case counts more while `auto` trails `lr` on it, and less when it is far ahead, as on some drawn domains."""
    for title, with_source in (("FROM_DEVELOPMENT", True), ("SUPPORT_ONLY", False)):
        domains = development(data, "auto", with_source)
        values = fit(
            domains, lambda _: CASES, START, 120, lambda gain: (1 + 3 / (1 + math.exp(gain))) / (1 + max(gain, 0) / 8)
        )
        print(title, "=", values if with_source else constants_from(values), flush=True)


def fit_folds(data):
    """The mean gain, with more weight where it is negative. Each step takes every target and one development case."""
    domains, folds = development(data, "auto", True) | targets(data), {}
    for held_out in (None, *dict.fromkeys(map(domain_of, TARGETS))):
        kept = [
            (target, 5, 6, 0.5 if domain_of(target) != target else 1)
            for target in TARGETS
            if domain_of(target) != held_out
        ]
        values = fit(
            domains,
            lambda step, kept=kept: [*kept, CASES[step % len(CASES)]],
            FROM_DEVELOPMENT,
            60,
            lambda gain: 1 + 2 / (1 + math.exp(2 * gain)),
        )
        print(held_out or "WITH_SOURCE =", values if held_out else constants_from(values), flush=True)
        folds |= {held_out: values} if held_out else {}
    FOLDS_FILE.write_text(
        "{\n" + ",\n".join(f'  "{name}": {json.dumps(each)}' for name, each in folds.items()) + "\n}\n"
    )


def fit_transductive(data):
    """A grid, over balanced and skewed queries alike."""
    domains, totals = development(data, "auto-transductive", False), defaultdict(float)
    for (strategy, table, _, sizes), shots in product(domains.values(), (1, 5)):
        queries = min(10, sizes.min() - shots)
        support, labels, query, answers = drawn_episodes(sizes, 5, shots, queries, 20, seed=0)
        classifier = strategy.head(table[support], labels, 5)
        for rows, truth in ((query, answers), skewed(query, answers, queries)):
            for sharpness, weight in [(1, 0), *product((1, 2, 4), (0.15, 0.4, 1))]:
                scores = replace(classifier, sharpness=sharpness, query_weight=weight).scores(table[rows])
                totals[sharpness, weight] += accuracy(scores, truth) / len(domains) / 4
    print("accuracy by sharpness and query weight:", {key: round(total, 2) for key, total in totals.items()})


if __name__ == "__main__":
    steps = {"development": fit_development, "folds": fit_folds, "transductive": fit_transductive}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("step", choices=steps)
    arguments = parser.parse_args()
    steps[arguments.step](arguments.data.absolute())
