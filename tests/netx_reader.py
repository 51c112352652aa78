"""Runs netx files through lava-dl's own reader: `python netx_reader.py NAME...`.

NAME.npy holds the inputs, as (samples, steps, *shape). The spikes go to NAME.out.npy. Lava forks,
so this is kept out of the tests' process.
"""

import sys
from unittest.mock import MagicMock

import h5py
import numpy as np

from spikeorder_lava.compat import import_lava

import_lava()
# The reader imports lava-dl's training library, which it needs for resonating neurons only, and
# which needs OpenCV.
for module in ("", ".neuron", ".neuron.rf"):
    sys.modules[f"lava.lib.dl.slayer{module}"] = MagicMock()


def run(name):
    from lava.lib.dl.netx.hdf5 import Network
    from lava.magma.core.run_conditions import RunSteps
    from lava.magma.core.run_configs import Loihi2SimCfg
    from lava.proc.io import sink, source

    with h5py.File(f"{name}.net") as file:
        bits, gain, delay = (file.attrs[k] for k in ("input_message_bits", "input_gain", "delay"))
    inputs = np.load(f"{name}.npy").astype(float)
    samples, steps = inputs.shape[:2]
    inputs = np.rint(inputs.reshape(samples, steps, -1) * gain)
    period = steps + int(delay)
    net = Network(f"{name}.net", input_message_bits=bits, reset_interval=period, reset_offset=1)
    frames = np.zeros((samples, period, *net.inp.shape[::-1]), np.int32)
    frames[:, :steps] = inputs.reshape(frames[:, :steps].shape)
    feed = source.RingBuffer(data=frames.reshape(-1, *frames.shape[2:]).T)
    store = sink.RingBuffer(shape=net.out.shape, buffer=samples * period)
    feed.s_out.connect(net.inp)
    net.out.connect(store.a_in)
    net.run(RunSteps(samples * period), Loihi2SimCfg(select_tag="fixed_pt"))
    spikes = store.data.get().T
    net.stop()
    np.save(f"{name}.out.npy", spikes.reshape(samples, period, -1)[:, delay:] > 0)


if __name__ == "__main__":
    for each in sys.argv[1:]:
        run(each)
