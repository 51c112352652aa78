"""Readouts: how the last layer's spikes become class scores. `spikeorder.readout` computes them."""

from dataclasses import dataclass
from math import prod

from spikeorder.arrays import Shape
from spikeorder.spec.parts import FieldError, Part


@dataclass(frozen=True)
class Readout(Part):
    """scores = weight @ features + bias, unless a readout says otherwise."""

    def feature_count(self, neurons: int) -> int:
        return neurons

    def weight_shapes(self, shape: Shape, classes: int) -> dict[str, Shape]:
        return {"weight": (classes, self.feature_count(prod(shape))), "bias": (classes,)}


@dataclass(frozen=True)
class RateReadout(Readout):
    """One output neuron for each class. The most spikes win; a tie goes to the first class."""

    kind = "rate"

    def weight_shapes(self, shape: Shape, classes: int) -> dict[str, Shape]:
        if prod(shape) != classes:
            raise FieldError(
                "type",
                f"'rate' needs one neuron for each of the {classes} classes but the last layer has "
                f'{prod(shape)}; give the last dense layer size = "classes"',
            )
        return {}


@dataclass(frozen=True)
class OrderReadout(Readout):
    """A linear map of sign(t_j - t_i), for each pair of first-spike times."""

    kind = "order"

    def feature_count(self, neurons: int) -> int:
        if neurons < 2:
            raise FieldError("type", "an order needs at least 2 neurons; widen the last layer")
        return neurons * (neurons - 1) // 2


READOUTS: tuple[type[Readout], ...] = (RateReadout, OrderReadout)
