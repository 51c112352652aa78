"""The convolutional preset."""

from dataclasses import replace

from spikeorder.base.arrays import Shape
from spikeorder.base.errors import DataError
from spikeorder.spec.encoders import Currents, Encoder, Images
from spikeorder.spec.flow import BatchNorm, Dropout, Sum
from spikeorder.spec.layers import Dense, Flatten, Layer
from spikeorder.spec.network import Spec
from spikeorder.spec.neurons.integrator import Integrator
from spikeorder.spec.neurons.plain import Neuron
from spikeorder.spec.readouts import ValueReadout
from spikeorder.spec.spatial import Conv, Conv1d, Conv2d, MaxPool
from spikeorder.spec.training import Training
from spikeorder.training.presets.lif import ARITHMETIC, NOISE, Target, front, output_layers
from spikeorder.training.presets.task import Task

#: Maps are halved until their shorter side is at most this, so that the dense layer stays small.
LARGEST_SIDE = 12
#: Images at least this large are cropped at random while training.
CROPPED_SIDE = 16
#: The epoch is chosen on at most this many samples; the rest are better learned from.
VALIDATED = 1000


def lif_conv(task: Task, target: Target = "any") -> Spec:
    """Convolutions, a hidden layer, and an output for each class. Photos get a deeper network."""
    loihi = target == "loihi"
    encoder, steps, extent = front_of_maps(task, 8 if loihi else 4, "'lif-recurrent'")
    side, large = min(extent), is_large(extent)
    deep = large and not (task.sparse or loihi)
    conv = Conv1d if len(extent) == 1 else Conv2d
    layers = _deep(side) if deep else _shallow(conv, side, loihi)
    outputs, readout = output_layers(task)
    if not loihi:
        outputs, readout = [Dense("classes"), Integrator(0.5, name="output")], ValueReadout()
    return Spec(
        [*layers, *outputs],
        steps,
        encoder=encoder,
        readout=readout,
        training=_training(task, deep, large),
        arithmetic=ARITHMETIC[target],
    )


def front_of_maps(task: Task, steps: int, instead: str) -> tuple[Encoder, int, Shape]:
    """The encoder, the steps and the extent of a map. Data with no maps should use `instead`."""
    encoder, steps = front(task, steps)
    encoder = Images(encoder.normalize) if isinstance(encoder, Currents) else encoder
    if not (extent := encoder.output_shape(task.shape, steps)[1:]):
        raise DataError(f"a step of these sequences has no maps to convolve; use {instead}")
    return encoder, steps, extent


def is_large(extent: Shape) -> bool:
    return len(extent) == 2 and min(extent) >= CROPPED_SIDE


def _shallow(conv: type[Conv], side: int, loihi: bool) -> list[Layer]:
    layers: list[Layer] = []
    while len(layers) < 4 or side > LARGEST_SIDE:
        maps, kernel = (32, 3) if layers else (16, 5)
        # Loihi has no max-pool, so there the convolution strides.
        stride = 2 if side >= 8 and loihi else 1
        layers.append(conv(maps, kernel, stride, padding="same"))
        side = -(-side // stride)
        # Pooling the currents leaves a quarter of the neurons to simulate.
        if side >= 8 and not loihi:
            layers.append(MaxPool(2))
            side //= 2
        layers.append(Neuron(decay=0.9))
    return [*layers, Flatten(), Dense(128, name="hidden"), Neuron(decay=0.9)]


def _deep(side: int) -> list[Layer]:
    """Stages that halve the maps, and then a convolution that a skip of currents goes around."""
    neuron, stages = Neuron(decay=0.8, per_channel="decay", learn="decay"), 0
    layers: list[Layer] = []
    while stages < 2 or side > LARGEST_SIDE:
        stages, side = stages + 1, side // 2
        layers += [*normed(64 if layers else 32), MaxPool(2), neuron]
    layers += [*normed(64), Sum(inputs=(f"norm{stages + 1}", f"pool{stages}")), neuron]
    return [*layers, Flatten(), Dropout(0.2), Dense(128, name="hidden"), neuron]


def normed(maps: int) -> list[Layer]:
    return [Conv2d(maps, 3, padding="same", bias=False), BatchNorm()]


def _training(task: Task, deep: bool, large: bool) -> Training:
    training = task.schedule(16 if deep else 4, 1000, validation=min(0.1, VALIDATED / task.samples))
    training = replace(training, weight_decay=0.05) if deep else training
    # A crop would change a position that is to be learned.
    if large and not task.regression:
        return replace(training, crop=0.05 if deep else 0.08)
    return replace(training, input_noise=NOISE)
