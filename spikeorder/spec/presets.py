"""Ready-made specs that take their sizes from the data."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

from spikeorder.arrays import Shape
from spikeorder.spec.encoders import Currents, Encoder, Frames, Images, SpikeFrames
from spikeorder.spec.layers import (
    Conv1d,
    Conv2d,
    Dense,
    Flatten,
    Layer,
    MaxPool,
    Neuron,
    SemiOrthogonal,
)
from spikeorder.spec.network import Spec
from spikeorder.spec.readouts import OrderReadout, RateReadout
from spikeorder.spec.training import Training


@dataclass(frozen=True)
class Task:
    """What a preset knows about the data."""

    shape: Shape
    classes: int
    samples: int
    #: Whether the samples are booleans.
    binary: bool = False


def order_dense(task: Task) -> Spec:
    """A spiking hidden layer, then order neurons behind semi-orthogonal weights."""
    encoder, steps = _front(task, 32)
    layers = [
        *_hidden(task),
        SemiOrthogonal(16 if task.classes <= 32 else 32, gain=0.25, name="mix"),
        Neuron(decay=0.95, name="order"),
    ]
    return Spec(layers, steps, encoder=encoder, readout=OrderReadout(), training=_schedule(task))


def lif_dense(task: Task) -> Spec:
    """One hidden layer of leaky neurons, and an output neuron for each class."""
    encoder, steps = _front(task, 16)
    layers = [*_hidden(task), *_outputs()]
    return Spec(layers, steps, encoder=encoder, readout=RateReadout(), training=_schedule(task))


def lif_conv(task: Task) -> Spec:
    """Two convolutions, a hidden layer, and an output neuron for each class."""
    encoder, steps = _front(task, 8)
    encoder = Images(encoder.normalize) if isinstance(encoder, Currents) else encoder
    extent = encoder.output_shape(task.shape, steps)[1:]
    conv = Conv1d if len(extent) == 1 else Conv2d
    layers: list[Layer] = []
    side = min(extent)
    # Large images get more stages, so that the dense layer stays small.
    while len(layers) < 4 or side > 12:
        layers.append(conv(32, 3, padding="same") if layers else conv(16, 5, padding="same"))
        # Pooling the currents leaves a quarter of the neurons to simulate.
        if side >= 8:
            layers.append(MaxPool(2))
            side //= 2
        layers.append(Neuron(decay=0.9))
    layers += [Flatten(), Dense(128, name="hidden"), Neuron(decay=0.9), *_outputs()]
    training = _schedule(task, least_epochs=6, updates=1000)
    return Spec(layers, steps, encoder=encoder, readout=RateReadout(), training=training)


def _front(task: Task, steps: int) -> tuple[Encoder, int]:
    """The encoder, and the steps. Samples of four axes are frames: (steps, maps, height, width)."""
    if len(task.shape) == 4:
        return SpikeFrames() if task.binary else Frames(), task.shape[0]
    return Currents("features" if len(task.shape) == 1 else "shared"), steps


def _hidden(task: Task) -> list[Layer]:
    flatten = [Flatten()] if len(task.shape) > 1 else []
    return [*flatten, Dense(128, name="hidden"), Neuron(decay=0.9)]


def _outputs() -> list[Layer]:
    return [Dense("classes"), Neuron(decay=0.9, name="output")]


def _schedule(task: Task, least_epochs: int = 10, updates: int = 1500) -> Training:
    """Small sets get small batches and many epochs, so that every set gets enough updates."""
    batch = min(64, max(8, task.samples // 16))
    epochs = min(100, max(least_epochs, ceil(updates * batch / task.samples)))
    return Training(epochs=epochs, batch_size=batch, patience=max(5, epochs // 2), input_noise=0.3)


PRESETS: dict[str, Callable[[Task], Spec]] = {
    "order-dense": order_dense,
    "lif-dense": lif_dense,
    "lif-conv": lif_conv,
}
