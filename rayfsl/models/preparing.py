"""The spec that a backbone will have once a method has trained it."""

from collections.abc import Sequence

import torch

from rayfsl.methods.heads.reconstruction import Reconstruction
from rayfsl.models.architectures import create_network
from rayfsl.models.backbone import Backbone
from rayfsl.models.spec import BackboneSpec


def spec_for_method(
    start: BackboneSpec, method: str, bdc_width: int | None, data_name: str, class_names: Sequence[str]
) -> BackboneSpec:
    """`bdc_width` applies to DeepBDC, and to ProtoNet on such a backbone. Refuses a network that cannot serve."""
    spec = start.model_copy(
        update={
            "bdc_width": bdc_width if method == "deepbdc" or method.startswith("protonet") else None,
            "frn": start.frn if method == "frn" else None,
            "training_data": " and ".join(filter(None, [start.training_data, data_name])),
            "training_classes": {name: name for name in class_names} | start.training_classes,
        }
    )
    with torch.random.fork_rng([]):
        trial = Backbone(create_network(spec), spec)
    trial.widths()
    if method != "frn" or spec.frn:
        return spec
    channels, _ = trial.map_shape()
    return spec.model_copy(update={"frn": Reconstruction(channels, channels**-0.5)})
