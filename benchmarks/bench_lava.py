"""Inference on Lava against stock Lava graphs of the same network, with the same spikes.

Each contender starts in a fresh interpreter with its inputs in memory. Its clock runs from before
Lava is imported until the spikes are in hand and the processes have stopped.
"""

import mmap
from statistics import median
from time import perf_counter

import numpy as np

import spikeorder as so
from harness import Row, isolated

SAMPLES, STREAMED, STEPS, DECAY = 100_000, 300, 20, 0.5
#: The sizes of the two layers, and the batch sizes that the stock graph is tried with.
NETWORKS = {(10, 10): (2_000, 10_000, SAMPLES), (128, 16): (250, 1_000)}


def network(sizes, samples):
    """Two LIF layers. Values are sixteenths, so Lava's float64 and our float32 agree."""
    rng = np.random.default_rng(0)
    weight = rng.integers(-6, 9, sizes[::-1]) / 16
    layers = [so.Neuron(decay=DECAY), so.Dense(sizes[1], bias=False), so.Neuron(decay=DECAY)]
    model = so.Model.create(so.Spec(layers, STEPS, sizes[:1]))
    x = rng.integers(0, 24, (samples, sizes[0])) / 16
    return model.with_weights({"dense1.weight": weight}), weight, x


def checked(seconds, spikes, model, x):
    assert np.array_equal(spikes, so.run(model, x).spikes["neuron2"]), "the spikes differ"
    return seconds


def ours(sizes):
    model, _, x = network(sizes, SAMPLES)
    start = perf_counter()
    spikes = so.run(model, x, backend="lava").spikes["neuron2"]
    return checked(perf_counter() - start, spikes, model, x)


def run_stock(inputs, synapse, make_neurons, steps):
    """source -> neurons -> synapse -> neurons -> sink, with every speed-up that stock Lava allows.

    `inputs(step)` gives a step's currents. Source and sink bypass the slow `Var.get` and `Var.set`.
    """
    from lava.magma.core.run_conditions import RunSteps
    from lava.magma.core.run_configs import Loihi2SimCfg
    from lava.proc.dense.models import PyDenseModelFloat
    from lava.proc.io import sink, source
    from lava.proc.lif import models as lif
    from lava.proc.sparse.models import PySparseModelFloat

    size = synapse.a_out.shape[0]
    spikes = np.ndarray((steps, size), bool, mmap.mmap(-1, steps * size))

    class Feed(source.PySendModelFloat):
        def run_spk(self):
            self.s_out.send(inputs(self.time_step - 1))

    class Store(sink.PyReceiveModelFloat):
        def run_spk(self):
            spikes[self.time_step - 1] = self.a_in.recv()

    feed = source.RingBuffer(data=np.zeros((len(inputs(0)), 1)))
    store = sink.RingBuffer(shape=(size,), buffer=1)
    first, second = make_neurons(0), make_neurons(1)
    feed.s_out.connect(first.a_in)
    first.s_out.connect(synapse.s_in)
    synapse.a_out.connect(second.a_in)
    second.s_out.connect(store.a_in)
    stock = {
        "LIF": lif.PyLifModelFloat,
        "LIFReset": lif.PyLifResetModelFloat,
        "Dense": PyDenseModelFloat,
        "Sparse": PySparseModelFloat,
    }
    models = {each: stock[type(each).__name__] for each in (first, synapse, second)}
    config = Loihi2SimCfg(exception_proc_model_map={**models, feed: Feed, store: Store})
    first.run(RunSteps(steps), config, compile_config={"pypy_channel_size": 2})
    first.stop()
    return spikes[1:]  # The synapse delays by one step.


def stock(sizes, batch, samples):
    """`batch` samples side by side, one batch after another. A batch of 1 is the usual stream."""
    model, weight, x = network(sizes, samples)
    start = perf_counter()
    from spikeorder_lava.compat import import_lava

    import_lava()
    from lava.proc.dense.process import Dense
    from lava.proc.lif.process import LIF, LIFReset
    from lava.proc.sparse.process import Sparse
    from scipy import sparse

    def neurons(delay):
        shared = {"shape": (batch * sizes[delay],), "du": 1, "dv": 1 - DECAY, "vth": 1}
        if batch == samples:
            return LIF(**shared)
        return LIFReset(**shared, reset_interval=STEPS, reset_offset=1 + delay)

    if batch == 1:
        synapse = Dense(weights=weight)
    else:
        # With graded messages Sparse multiplies, which is much faster than its column picking.
        blocks = sparse.kron(sparse.identity(batch), weight, "csr")
        synapse = Sparse(weights=sparse.csr_matrix(blocks), num_message_bits=1)
    frames = x.reshape(-1, batch * sizes[0])
    steps = STEPS * len(frames) + 1
    spikes = run_stock(lambda step: frames[step // STEPS % len(frames)], synapse, neurons, steps)
    spikes = spikes.reshape(-1, STEPS, batch, sizes[1]).swapaxes(1, 2).reshape(-1, STEPS, sizes[1])
    return checked(perf_counter() - start, spikes, model, x)


def rows(data):
    def seconds(*call):
        return median(isolated("bench_lava", *call)[0] for _ in range(3))

    for sizes, batches in NETWORKS.items():
        memory = isolated("bench_lava", "ours", sizes)[1]
        batched = {size: seconds("stock", sizes, size, SAMPLES) for size in batches}
        best = min(batched, key=batched.get)
        peers = {
            f"stock graph in batches of {best:,}": batched[best],
            "LIFReset stream": seconds("stock", sizes, 1, STREAMED) * SAMPLES / STREAMED,
        }
        work = f"Lava, {SAMPLES:,} samples, {sizes[0]} + {sizes[1]} neurons, with start-up"
        yield Row(work, seconds("ours", sizes), peers, memory)
