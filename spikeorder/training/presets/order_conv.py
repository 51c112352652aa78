"""The convolutional preset that answers from its first few spikes."""

from dataclasses import replace
from typing import Any

from spikeorder.base.errors import SpecError
from spikeorder.spec.flow import BatchNorm, Dropout, Sum
from spikeorder.spec.layers import Dense, Flatten, Layer
from spikeorder.spec.network import Spec
from spikeorder.spec.neurons.plain import Neuron
from spikeorder.spec.readouts import RankReadout
from spikeorder.spec.spatial import Conv, Conv1d, Conv2d, MaxPool
from spikeorder.spec.training import Training
from spikeorder.training.presets.conv import (
    CROPPED_SIDE,
    LARGEST_SIDE,
    front_of_maps,
    is_large,
    normed,
)
from spikeorder.training.presets.lif import NOISE
from spikeorder.training.presets.task import Task

#: The stop is calibrated on at most this many samples; the rest are better learned from.
CALIBRATED = 2000
#: A clip is cut into few steps, so that the first already shows a shape.
CLIP_STEPS = 8
#: How the two networks are trained.
SHALLOW: dict[str, Any] = {"weight_decay": 0.05, "earliness": 0.6, "rate_penalty": 0.2}
DEEP: dict[str, Any] = {
    "learning_rate": 0.008,
    "weight_decay": 0.1,
    "earliness": 0.9,
    "rate_penalty": 0.33,
    "plain_share": 0.4,
    # Most of the gain comes in the last epochs, so a stall before them means nothing.
    "patience": 0,
}


def order_conv(task: Task) -> Spec:
    """Convolutions, then order neurons whose first spikes decide. Photos get a deeper network."""
    _require_classes(task)
    instead = "'lif-recurrent' with readout=order"
    encoder, steps, extent = front_of_maps(task, 3 if task.sparse else 2, instead)
    steps = CLIP_STEPS if task.events else steps
    side, large = min(extent), is_large(extent)
    deep = large and not task.sparse
    conv = Conv1d if len(extent) == 1 else Conv2d
    # Either way, a spike counts about half once a quarter of the neurons have fired.
    layers, modulation = (_deep(side), 0.99) if deep else (_shallow(conv, side), 0.98)
    return Spec(
        layers,
        steps,
        encoder=encoder,
        readout=RankReadout(modulation, stop="likely"),
        training=_training(task, deep, large),
    )


def deciding_early(spec: Spec, task: Task) -> Spec:
    """A preset for sequences, with order neurons in place of its last weights and integrators."""
    _require_classes(task)
    # A first spike cannot be taken back, so each neuron gathers evidence over many steps.
    order = Neuron(threshold=max(1, round(spec.steps / 7)), name="order")
    return replace(
        spec,
        layers=[*spec.layers[:-2], Dense(128, name="mix"), order],
        readout=RankReadout(0.995, stop="likely"),
        training=replace(spec.training, earliness=0.25),
    )


def _require_classes(task: Task) -> None:
    if task.regression or task.each_step:
        raise SpecError(
            "deciding early needs one class for each sample; use 'lif-conv', or 'lif-recurrent' "
            "without readout=order"
        )


def _shallow(conv: type[Conv], side: int) -> list[Layer]:
    # Most samples run one step, so the first layer is much of the work. A stride quarters it.
    stride = 2 if side >= CROPPED_SIDE else 1
    layers: list[Layer] = [conv(16, 5, stride, padding="same"), Neuron()]
    side = -(-side // stride)
    while len(layers) < 4 or side > LARGEST_SIDE:
        pool = [MaxPool(2)] if side >= 8 else []
        layers += [conv(32, 3, padding="same"), *pool, Neuron()]
        side //= 2
    return [*layers, Flatten(), Dropout(0.1), Dense(128, name="mix"), Neuron(name="order")]


def _deep(side: int) -> list[Layer]:
    """Stages that halve the maps, and then a convolution that a skip of currents goes around."""
    # In a single step, only many maps can tell the shades of a pixel apart.
    layers: list[Layer] = [*normed(48), MaxPool(2), Neuron()]
    stages, side = 1, side // 2
    while stages < 2 or side > LARGEST_SIDE:
        stages, side = stages + 1, side // 2
        # A pool would throw away three quarters of the operations, which a stride never makes.
        layers += [Conv2d(96, 4, 2, padding=1, bias=False), BatchNorm(), Neuron()]
    layers += [*normed(96), Sum(inputs=(f"norm{stages + 1}", f"norm{stages}")), Neuron()]
    mix = [Flatten(), Dropout(0.2), Dense(256, bias=False, name="mix"), BatchNorm()]
    # Order neurons have few synapses, so they may fire readily.
    return [*layers, *mix, Neuron(threshold=0.25, name="order")]


def _training(task: Task, deep: bool, large: bool) -> Training:
    training = task.schedule(
        16 if deep else 4, 1000, validation=min(0.1, CALIBRATED / task.samples)
    )
    training = replace(training, **(DEEP if deep else SHALLOW))
    return replace(training, crop=0.05) if large else replace(training, input_noise=NOISE)
