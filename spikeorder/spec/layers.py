"""The layers of a spiking network. Shapes leave out samples and steps; maps come first."""

from dataclasses import dataclass, field
from math import prod
from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Le

from spikeorder.arrays import Shape
from spikeorder.spec.parts import Count, FieldError, NonNegative, Part, Positive, Share, Whole

Extent = Count | tuple[Count, Count]
Inhibition = Literal["none", "delay", "reset", "silence"]
#: The arrays of `Filters` that hold whole numbers, and that training by gradients leaves alone.
WIRING = ("source", "delay", "span")


@dataclass(frozen=True)
class Layer(Part):
    """One operation. Without a `name`, layers are called dense1, neuron1, dense2 and so on."""

    stem: ClassVar[str]
    name: str = field(default="", kw_only=True)

    def output_shape(self, shape: Shape) -> Shape:
        return shape

    def weight_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {}

    @property
    def has_gradient(self) -> bool:
        """Whether it has weights that gradient steps change."""
        return False


@dataclass(frozen=True)
class Neuron(Layer):
    """One spiking neuron for each input. In float32, and in this order:

        input = input + recurrent @ last step's spikes     (if `recurrent`)
        u = decay * v + input - leak
        u = u - threshold * last step's spike     (reset "subtract-late")
        u = max(u, floor)
        spike = u > threshold                     (or >=)
        v = 0, or u - threshold, where it fired   (reset "zero", "subtract"); else u

    With `fire_once`, u stays 0 after the first spike. The model holds a threshold for each map
    (for each neuron of a vector); they start at `threshold`, each `threshold_step` above the last.

    With `inhibition`, of the maps that cross at one position (or of a whole vector), only the
    highest potential fires; a tie goes to the first. The others keep their potential ("delay"),
    lose it ("reset"), or, like the winner, stay at 0 for the rest of the sample ("silence").
    """

    kind = stem = "neuron"
    decay: Share = 1.0
    leak: NonNegative = 0.0
    threshold: Annotated[float, Ge(1e-6), Le(1e9)] = 1.0
    compare: Literal[">", ">="] = ">"
    reset: Literal["zero", "subtract", "subtract-late"] = "zero"
    floor: Annotated[float, Ge(-1e9), Le(0)] | None = None
    fire_once: bool = False
    threshold_step: NonNegative = 0.0
    inhibition: Inhibition = "none"
    recurrent: bool = False

    @property
    def has_gradient(self) -> bool:
        return self.recurrent

    @property
    def coupled(self) -> bool:
        """Whether the neurons act on each other."""
        return self.recurrent or self.inhibition != "none"

    def weight_shapes(self, shape: Shape) -> dict[str, Shape]:
        if self.recurrent and len(shape) != 1:
            raise FieldError("recurrent", f"needs a vector but gets {shape}; put a flatten first")
        return {"threshold": shape[:1]} | ({"recurrent": 2 * shape} if self.recurrent else {})


@dataclass(frozen=True)
class Synapse(Layer):
    """A layer of weights: it turns spikes or inputs into currents, with no delay."""

    bias: bool = field(default=True, kw_only=True)

    @property
    def has_gradient(self) -> bool:
        return True

    def matrix_shape(self, shape: Shape) -> Shape:
        raise NotImplementedError

    def weight_shapes(self, shape: Shape) -> dict[str, Shape]:
        matrix = self.matrix_shape(shape)
        return {"weight": matrix, "bias": matrix[:1]} if self.bias else {"weight": matrix}


@dataclass(frozen=True)
class Dense(Synapse):
    """current = weight @ input + bias.

    A `size` of "classes" is filled in from the labels. One of "inputs" makes a square layer that
    starts as the identity.
    """

    kind = stem = "dense"
    size: Count | Literal["classes", "inputs"]

    def output_shape(self, shape: Shape) -> Shape:
        if self.size == "classes":
            raise FieldError("size", "the classes are not known; train the spec, or give a number")
        if len(shape) != 1:
            raise FieldError("type", f"needs a vector but gets {shape}; put a flatten layer first")
        return shape if self.size == "inputs" else (self.size,)

    def matrix_shape(self, shape: Shape) -> Shape:
        return (*self.output_shape(shape), *shape)


@dataclass(frozen=True)
class SemiOrthogonal(Dense):
    """A dense layer whose weight stays `gain` times a matrix with orthonormal rows or columns."""

    kind = "semi-orthogonal"
    gain: Positive = 1.0


@dataclass(frozen=True)
class Cayley(SemiOrthogonal):
    """A rotation, (I + S)^-1 (I - S), of which training learns the skew-symmetric S."""

    kind = "cayley"
    size: Literal["inputs"] = "inputs"
    bias: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Filters(Synapse):
    """Filters over time: `groups` times `size` currents, each from `taps` delayed inputs.

        current[t] = sum_k weight[k] * input[t - delay[k], source[k]] + bias

    A group shares its `source` and `delay`, and gives 0 outside its `span` of steps.
    """

    kind = stem = "filters"
    groups: Annotated[int, Ge(1), Le(4096)]
    size: Annotated[int, Ge(1), Le(256)]
    taps: Annotated[int, Ge(1), Le(256)] = 9

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape) != 1:
            raise FieldError("type", f"needs a vector but gets {shape}; put a flatten layer first")
        return (self.groups * self.size,)

    def matrix_shape(self, shape: Shape) -> Shape:
        return (self.groups * self.size, self.taps)

    def weight_shapes(self, shape: Shape) -> dict[str, Shape]:
        wiring = (self.groups, self.taps)
        return super().weight_shapes(shape) | {
            "source": wiring,
            "delay": wiring,
            "span": (self.groups, 2),
        }


@dataclass(frozen=True)
class Conv(Synapse):
    """Cross-correlation, as in torch. The weight is (maps, input maps, *kernel)."""

    stem = "conv"
    axes: ClassVar[int]
    maps: Count
    kernel: Extent
    stride: Extent = 1
    padding: Whole | tuple[Whole, Whole] | Literal["same"] = 0
    dilation: Extent = 1

    def window(self) -> "Window":
        kernel, stride, dilation = (
            _per_axis(self, name, self.axes) for name in ("kernel", "stride", "dilation")
        )
        if self.padding != "same":
            return Window(kernel, stride, _per_axis(self, "padding", self.axes), dilation)
        reach = [gap * (size - 1) for size, gap in zip(kernel, dilation, strict=True)]
        if any(length % 2 for length in reach):
            raise FieldError("padding", "'same' needs an odd kernel; change it, or give a number")
        return Window(kernel, stride, tuple(length // 2 for length in reach), dilation)

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape) != self.axes + 1:
            wanted = "(maps, length)" if self.axes == 1 else "(maps, height, width)"
            raise FieldError(
                "type", f"needs {wanted} but gets {shape}; change input_shape or the layer's type"
            )
        return (self.maps, *self.window().slide(shape[1:], "kernel"))

    def matrix_shape(self, shape: Shape) -> Shape:
        return (self.maps, shape[0], *self.window().size)


@dataclass(frozen=True)
class Conv1d(Conv):
    """Convolution over (maps, length)."""

    kind = "conv1d"
    axes = 1


@dataclass(frozen=True)
class Conv2d(Conv):
    """Convolution over (maps, height, width)."""

    kind = "conv2d"
    axes = 2


@dataclass(frozen=True)
class StdpConv(Conv2d):
    """A convolution of spikes whose weights, in [0, 1], are learned without labels.

    In each sample up to `winners` spikes win, and each changes its map's kernel and threshold:

        w += a_plus * w * (1 - w)     where the input fired no later, within `memory` steps
        w -= a_minus * w * (1 - w)    elsewhere
        threshold += theta_plus * rest

    After each sample, threshold -= (threshold - rest) / theta_tau. docs/stdp.md has the rest.
    """

    kind = "stdp-conv"
    bias: Literal[False] = field(default=False, kw_only=True)
    stride: Literal[1] = 1
    dilation: Literal[1] = 1
    winners: Annotated[int, Ge(1), Le(4096)] = 5
    radius: Whole = 2
    a_plus: Share = 0.004
    a_minus: Share = 0.003
    doubling: Whole = 500
    memory: Whole = 0
    theta_plus: NonNegative = 0.01
    theta_tau: Annotated[float, Ge(1), Le(1e9)] = 100.0
    threshold_share: NonNegative = 0.5
    activity: Share = 0.0
    samples: Whole = 20_000
    fine_tune: bool = False

    @property
    def has_gradient(self) -> bool:
        return self.fine_tune


@dataclass(frozen=True)
class MaxPool(Layer):
    """The maximum of each window at each step, of spikes or of currents.

    `stride` defaults to `size`. Rows and columns that fill no window are left out. With
    `fire_once`, a window passes on only its first spike.
    """

    kind = "max-pool"
    stem = "pool"
    size: Extent = 2
    stride: Extent | None = None
    fire_once: bool = False

    def window(self, axes: int) -> "Window":
        size = _per_axis(self, "size", axes)
        stride = size if self.stride is None else _per_axis(self, "stride", axes)
        return Window(size, stride, (0,) * axes, (1,) * axes)

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape) not in (2, 3):
            raise FieldError("type", f"needs 1-D or 2-D maps but gets {shape}; pool before flatten")
        return (shape[0], *self.window(len(shape) - 1).slide(shape[1:], "size"))


@dataclass(frozen=True)
class Flatten(Layer):
    """Maps to a vector, in C order."""

    kind = stem = "flatten"

    def output_shape(self, shape: Shape) -> Shape:
        return (prod(shape),)


@dataclass(frozen=True)
class Window:
    """The geometry of a convolution or a pool, with one number for each axis."""

    size: Shape
    stride: Shape
    padding: Shape
    dilation: Shape

    def slide(self, extent: Shape, blame: str = "size") -> Shape:
        """The number of windows along each axis."""
        axes = zip(extent, self.size, self.stride, self.padding, self.dilation, strict=True)
        out = tuple((n + 2 * pad - gap * (k - 1) - 1) // step + 1 for n, k, step, pad, gap in axes)
        if min(out) < 1:
            raise FieldError(
                blame, f"a window of {self.size} is larger than its input {extent}; make it smaller"
            )
        return out

    def as_2d(self) -> "Window":
        """A 1-D window as a 2-D one of height 1."""
        if len(self.size) == 2:
            return self
        return Window((1, *self.size), (1, *self.stride), (0, *self.padding), (1, *self.dilation))


def _per_axis(layer: Layer, name: str, axes: int) -> Shape:
    value = getattr(layer, name)
    if isinstance(value, int):
        return (value,) * axes
    if len(value) != axes:
        raise FieldError(name, f"the input has {axes} axis; give one number")
    return tuple(value)


LAYERS: tuple[type[Layer], ...] = (
    Dense,
    SemiOrthogonal,
    Cayley,
    Filters,
    Conv1d,
    Conv2d,
    StdpConv,
    MaxPool,
    Flatten,
    Neuron,
)
