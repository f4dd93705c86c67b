"""All that resuming needs, in one file that is replaced whole after each epoch."""

from dataclasses import dataclass, field
from typing import Self

import torch
from pydantic import ValidationError
from torch import Tensor

from rayfsl.engine.training.run import STATE, Progress, damaged
from rayfsl.store import Store
from rayfsl.store.artifacts import Artifact, read_artifact, write_artifact

Tensors = dict[str, Tensor]


@dataclass
class TrainingState:
    progress: Progress = field(default_factory=Progress)
    parts: dict[str, Tensors] = field(default_factory=dict)  # model, optimiser, and any teacher or best

    @classmethod
    def read(cls, store: Store) -> Self:
        if not store.stamp(STATE):
            return cls()
        if (artifact := read_artifact(store, STATE)) is None:
            raise damaged(store, STATE)
        try:
            state = cls(Progress.model_validate(artifact.note))
        except ValidationError as error:
            raise damaged(store, STATE) from error
        for key, array in artifact.arrays.items():
            part, _, name = key.partition("/")
            state.parts.setdefault(part, {})[name] = torch.from_numpy(array)
        return state

    def write(self, store: Store) -> None:
        arrays = {f"{part}/{name}": each.numpy() for part in self.parts for name, each in self.parts[part].items()}
        write_artifact(store, STATE, Artifact(arrays, self.progress.model_dump(mode="json")))


def snapshot(tensors: Tensors) -> Tensors:
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}


def optimiser_tensors(optimiser: torch.optim.Optimizer) -> Tensors:
    state = optimiser.state_dict()["state"]
    return {f"{number}/{name}": tensor for number, kept in state.items() for name, tensor in kept.items()}


def restore_optimiser(optimiser: torch.optim.Optimizer, tensors: Tensors) -> None:
    """A fused optimiser reads memory in order, so each buffer must be laid out as its parameter is."""
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    for key, tensor in tensors.items():
        number, name = key.split("/")
        parameter = parameters[int(number)]
        buffer = parameter.new_empty(()) if name == "step" else torch.empty_like(parameter)
        optimiser.state[parameter][name] = buffer.copy_(tensor.view(buffer.shape))
