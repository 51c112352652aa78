"""A backend from outside spikeorder: dense layers and leaky neurons in plain NumPy.

After `pip install examples/plugin_backend`, commands take `--backend plain`.
"""

from dataclasses import replace

import numpy as np

import spikeorder as so

SUPPORTED = {"decay", "leak", "threshold", "compare", "reset", "name"}


class PlainRunner(so.Runner):
    def simulate(self, inputs, request):
        if not request.resume:
            self.state = {}
        signal = np.broadcast_to(inputs, (len(inputs), request.steps, *inputs.shape[2:]))
        spikes, membranes = {}, {}
        for node in self.spec.nodes:
            if isinstance(node.layer, so.Dense):
                # On the grid and in float64, a sum is the same in any order.
                weight, bias = self.model.synapse(node.name)
                signal = signal.astype(np.float64) @ weight.T + bias
            elif isinstance(node.layer, so.Neuron):
                signal, membranes[node.name] = self.fire(node, signal.astype(np.float32))
                spikes[node.name] = signal
            else:
                signal = signal.reshape(*signal.shape[:2], -1)
        wanted = {name: membranes[name] for name in request.membranes}
        return so.Activity({name: spikes[name] for name in request.spikes}, wanted)

    def fire(self, node, current):
        neuron = node.layer
        threshold = self.model.own(node.name)["threshold"].reshape(-1, *[1] * (current.ndim - 3))
        crosses = np.greater if neuron.compare == ">" else np.greater_equal
        v, trace = self.state.get(node.name, np.float32(0)), np.empty_like(current)
        for t in range(current.shape[1]):
            trace[:, t] = u = np.float32(neuron.decay) * v + current[:, t] - np.float32(neuron.leak)
            v = np.where(crosses(u, threshold), u - threshold if neuron.reset != "zero" else 0, u)
        self.state[node.name] = v
        return crosses(trace, threshold), trace


class PlainBackend:
    def check(self, spec):
        problems = []
        for layer in spec.layers:
            if isinstance(layer, so.Neuron):
                plain = so.Neuron(**{field: getattr(layer, field) for field in SUPPORTED})
                if layer != plain or layer.reset == "subtract-late":
                    nearest = replace(plain, reset=layer.reset.removesuffix("-late"))
                    problems.append(so.Problem(layer.name, "unsupported neuron", f"use {nearest}"))
            elif not isinstance(layer, so.Dense | so.Flatten):
                problems.append(so.Problem(layer.name, f"no {layer.kind}", "use dense layers"))
        return problems

    def lower(self, model):
        return PlainRunner(model)
