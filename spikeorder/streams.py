"""A model fitted to one recording: its sensor, and its noise."""

from dataclasses import replace

from spikeorder.errors import SpecError
from spikeorder.events.noise import noise_thresholds
from spikeorder.instances.hulk import blocks
from spikeorder.model import Model
from spikeorder.spec.encoders import EventStream


def stream_encoder(model: Model) -> EventStream:
    if not isinstance(model.spec.encoder, EventStream):
        raise SpecError("this model does not take recordings; train the preset 'spikeseg' on some")
    return model.spec.encoder


def for_sensor(model: Model, width: int, height: int, noise_rate: float) -> Model:
    """The model at that size, with its first thresholds set for noise of that many events a second
    at each pixel. The maps keep the ratios between thresholds that homeostasis gave them.
    """
    encoder = stream_encoder(model)
    # A sensor too small for the pools gets a blank margin.
    least = 2 ** len(blocks(model.spec))
    spec = model.spec.sized((2, max(height, least), max(width, least)))
    if not encoder.false_rate:
        return replace(model, spec=spec)
    conv, neuron, _ = blocks(spec)[0]
    layer, weight = neuron.layer, model.synapse(conv.name)[0]
    chance = noise_rate * encoder.bin_us / 1e6 / conv.in_shape[0]
    leak_share = min(1, layer.leak / layer.threshold)
    limits = noise_thresholds(weight, layer.decay * (1 - leak_share), chance, encoder.false_rate)
    # A subtractive leak is a share of the threshold, and is taken before the two are compared.
    limits /= 1 + leak_share
    level, learned = float(limits.mean()), model.own(neuron.name)["threshold"]
    layers = [
        spec.layers[0],
        replace(layer, threshold=level, leak=leak_share * level),
        *spec.layers[2:],
    ]
    weights = {**model.weights, f"{neuron.name}.threshold": limits * learned / learned.mean()}
    return replace(model, spec=replace(spec, layers=layers), weights=weights)
