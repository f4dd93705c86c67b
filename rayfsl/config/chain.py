"""Settings of `rayfsl chain`: jobs in order, each of which may take what earlier ones wrote."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeInt

from rayfsl.config.base import Settings
from rayfsl.config.compare import CompareConfig
from rayfsl.config.job import Device
from rayfsl.config.loading import load_config
from rayfsl.config.locations import Location
from rayfsl.config.manyway import ManywayConfig
from rayfsl.config.run import RunConfig
from rayfsl.config.training import MetatrainConfig, PretrainConfig
from rayfsl.config.tune import TuneConfig
from rayfsl.errors import RayfslError

StageConfig = PretrainConfig | MetatrainConfig | RunConfig | ManywayConfig | TuneConfig | CompareConfig
JOBS: dict[str, type[StageConfig]] = {
    "pretrain": PretrainConfig,
    "metatrain": MetatrainConfig,
    "run": RunConfig,
    "manyway": ManywayConfig,
    "tune": TuneConfig,
    "compare": CompareConfig,
}
FOR_EVERY_STAGE = {"data_root", "cache", "workers", "device", "address"}


class ChainConfig(Settings):
    job: Literal["chain"] = "chain"
    stages: dict[str, dict[str, Any]] = Field(min_length=1)  # by name: a `job` and its settings
    defaults: dict[
        Literal["pretrain", "metatrain", "run", "manyway", "tune"], dict[str, Any]
    ] = {}  # for each such stage
    out: Location

    data_root: Location | None = None
    cache: Location | None = None
    workers: NonNegativeInt | None = None
    device: Device | None = None
    address: str | None = None

    def stage_configs(self, folder: Path) -> dict[str, StageConfig]:
        """A stage writes to `OUT/<its name>`, which `stage:<its name>` stands for in later ones.

        A stage's `config` names a file of settings, from `folder`, which the defaults and its own override.
        """
        configs: dict[str, StageConfig] = {}
        for name, settings in self.stages.items():
            try:
                configs[name] = self._stage_config(name, settings, list(configs), folder)
            except RayfslError as error:
                raise RayfslError(f"In the stage {name}: {error}") from error
        return configs

    def _stage_config(self, name: str, settings: dict[str, Any], earlier: list[str], folder: Path) -> StageConfig:
        if not re.fullmatch(r"\w[\w+-]*", name):
            raise RayfslError("Its name becomes a folder, so use letters, digits, `_`, `+` and `-`.")
        if (kind := JOBS.get(str(settings.get("job")))) is None:
            raise RayfslError(f"`job` must be one of {', '.join(JOBS)}.")
        if "out" in settings:
            raise RayfslError("A stage writes under the chain's `out`, so it takes none of its own.")

        def linked(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: linked(each) for key, each in value.items()}
            if isinstance(value, list):
                return [linked(each) for each in value]
            if isinstance(value, str) and (link := re.fullmatch(r"([^=]*=)?stage:(.*)", value)):
                if link[2] not in earlier:
                    raise RayfslError(f"There is no earlier stage named {link[2]!r}.")
                return f"{link[1] or ''}{self.out}/{link[2]}"
            return value

        shared = self.model_dump(include=FOR_EVERY_STAGE & kind.model_fields.keys())
        defaults, settings = linked(self.defaults.get(settings["job"], {})), linked(settings)
        file = settings.pop("config", defaults.pop("config", None))
        return load_config(
            kind, file and folder / str(file), defaults, settings, shared | {"out": f"{self.out}/{name}"}
        )
