"""The jobs as Python functions. Each checks its settings before it imports torch or Ray."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rayfsl.config.loading import ConfigFile, load_config
from rayfsl.config.manyway import ManywayConfig
from rayfsl.config.run import RunConfig

if TYPE_CHECKING:
    from rayfsl.report.results import Results
    from rayfsl.report.terminal import Reporter

PathLike = str | os.PathLike[str]
Targets = PathLike | Sequence[PathLike] | None


def run(
    targets: Targets = None, *, config: ConfigFile | None = None, quiet: bool = False, **settings: Any
) -> "Results":
    """Measure, route and evaluate each target, and write the results to `out`.

    `settings` are the keys of a configuration file, and override those in `config`. When some targets fail, the
    others' results are written and `IncompleteJobError` carries them.
    """
    resolved = load_config(RunConfig, config, settings | {"targets": targets})
    from rayfsl.pipelines.run import run_job

    return run_job(resolved, _reporter(quiet))


def manyway(
    targets: Targets = None, *, config: ConfigFile | None = None, quiet: bool = False, **settings: Any
) -> "Results":
    """Evaluate frozen and fine-tuned methods on episodes of many ways. Takes its settings as `run` does."""
    resolved = load_config(ManywayConfig, config, settings | {"targets": targets})
    from rayfsl.pipelines.manyway import manyway_job

    return manyway_job(resolved, _reporter(quiet))


def demo(out: PathLike = "out/demo", *, quiet: bool = False) -> "Results":
    """Run the main job on small drawn datasets, which are written to `out/images`."""
    from rayfsl.pipelines.demo import demo_job

    return demo_job(os.path.expanduser(out), _reporter(quiet))  # noqa: PTH111 (Path would mangle s3://)


def _reporter(quiet: bool) -> "Reporter":
    from rayfsl.report.terminal import Reporter

    return Reporter(quiet)
