"""`rayfsl chain`: each stage in turn. A stage that has finished is found in its output or the cache."""

from rayfsl.config.chain import StageConfig
from rayfsl.config.compare import CompareConfig
from rayfsl.config.manyway import ManywayConfig
from rayfsl.config.run import RunConfig
from rayfsl.config.tune import TuneConfig
from rayfsl.errors import IncompleteJobError, RayfslError
from rayfsl.pipelines.compare import compare_job
from rayfsl.pipelines.manyway import manyway_job
from rayfsl.pipelines.run import run_job
from rayfsl.pipelines.training import training_job
from rayfsl.pipelines.tune import tune_job
from rayfsl.report.closing import Outcome
from rayfsl.report.terminal import Reporter


def chain_job(stages: dict[str, StageConfig], reporter: Reporter) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}
    for number, (name, config) in enumerate(stages.items(), 1):
        reporter.say(f"Stage {number} of {len(stages)}: {name} ({config.job})")
        try:
            outcomes[name] = _stage(config, reporter)
        except RayfslError as error:
            only_out_of_time = isinstance(error, IncompleteJobError) and error.only_out_of_time
            raise IncompleteJobError(f"The stage {name} did not finish. {error}", outcomes, only_out_of_time) from error
    return outcomes


def _stage(config: StageConfig, reporter: Reporter) -> Outcome:
    match config:
        case RunConfig():
            return run_job(config, reporter)
        case ManywayConfig():
            return manyway_job(config, reporter)
        case TuneConfig():
            return tune_job(config, reporter)
        case CompareConfig():
            return compare_job(config)
    return training_job(config, reporter)
