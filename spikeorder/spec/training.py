"""The settings of training."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

from spikeorder.spec.parts import Count, NonNegative, Part, Positive, Share, Whole

Surrogate = Literal["superspike", "triangle", "circle", "tanh"]
UpToHalf = Annotated[float, Ge(0), Le(0.5)]


@dataclass(frozen=True)
class Training(Part):
    """What a spec is trained to do, and how.

    Presets choose many of these by the size of the data. The settings from `time_shift` to `flip`
    change each batch at random, and apply only to inputs that have the axes in question.

    Args:
        method: "gradient" trains all weights, and "closed-form" or "svm" the readout alone.
            "reward" trains the last dense layer by reward-modulated STDP. "auto" takes gradients
            if a layer needs them, the SVM after STDP, and else the closed form.
        epochs: The most passes over the samples.
        batch_size: The samples in one update.
        learning_rate: AdamW's first rate, which falls to 0 along a cosine. By reward, it is the
            first change of a weight, and falls to 0 along a line.
        weight_decay: AdamW's decay of the weights.
        label_smoothing: The share of a label that the cross-entropy spreads over all classes.
        excitation_penalty: This times the sum of the positive recurrent weights is added to the
            loss.
        input_noise: The standard deviation of the noise that is added to constant currents and to
            sequences while training.
        surrogate: The function that stands in for the derivative of a spike.
        sharpness: The larger it is, the narrower the surrogate is around the threshold.
        damping: Multiplies the surrogate. If it is None, `train` takes 0.2 for a network with
            feedback, and else 1.
        validation: The share of the samples that is held out to choose the best epoch.
        patience: Training stops after this many epochs with no better validation loss. With 0 it
            never stops early.
        task: Whether the labels are classes or values.
        ignore_label: Samples and steps with this label count in no loss and in no score.
        class_weights: A weight for each class, in the order of the sorted labels. With "balanced",
            all classes count equally, however few their samples.
        rate_penalty: This times the mean spikes of a neuron in a step is added to the loss.
        recurrent_share: Recurrent weights learn at this share of the learning rate.
        clip: The gradient's largest norm.
        time_shift: Moves a sample in time by up to this share of its length.
        time_stretch: Makes a sample faster or slower by up to this share.
        time_mask: Blanks one run of up to this share of a sample's steps.
        channel_mask: Blanks one run of up to this share of a sample's channels.
        sound_variety: How far a sound's voice, noise and microphone are varied, from 0 to 2.
        crop: Moves an image over a background of zeros by up to this share of its sides.
        flip: Whether half of the images are mirrored left to right.
        plain_share: The share of the epochs, at the end, whose batches are not changed at random.
            The weights then settle on samples like those that the model will be given.
        earliness: The share of the loss that goes to the answers before the last step.
        trials: The number of samples that training by reward draws and shows.
        margin: By reward, a decision is close if another class comes within this share of the
            winner's input. Both neurons then learn.
        baseline: Whether a network with STDP layers is also trained with those layers left
            untrained, so that reports can give that score too.
    """

    method: Literal["auto", "gradient", "closed-form", "svm", "reward"] = "auto"
    epochs: Count = 30
    batch_size: Annotated[int, Ge(1), Le(2**16)] = 64
    learning_rate: Positive = 0.003
    weight_decay: NonNegative = 0.01
    label_smoothing: UpToHalf = 0.05
    excitation_penalty: NonNegative = 0.0
    input_noise: NonNegative = 0.0
    surrogate: Surrogate = "superspike"
    sharpness: Annotated[float, Ge(0.01), Le(1000)] = 2.0
    damping: Annotated[float, Gt(0), Le(1)] | None = None
    validation: UpToHalf = 0.1
    patience: Whole = 10
    task: Literal["classification", "regression"] = "classification"
    ignore_label: int | float | str | None = None
    class_weights: Literal["none", "balanced"] | tuple[NonNegative, ...] = "none"
    rate_penalty: NonNegative = 0.0
    recurrent_share: Share = 0.15
    clip: Positive = 1.0
    time_shift: UpToHalf = 0.0
    time_stretch: UpToHalf = 0.0
    time_mask: UpToHalf = 0.0
    channel_mask: UpToHalf = 0.0
    sound_variety: Annotated[float, Ge(0), Le(2)] = 0.0
    crop: UpToHalf = 0.0
    flip: bool = False
    plain_share: Share = 0.0
    earliness: Share = 0.0
    trials: Annotated[int, Ge(1), Le(10**8)] = 300_000
    margin: Share = 0.05
    baseline: bool = True
