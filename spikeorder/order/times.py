"""First-spike times, from spikes of shape (samples, steps, *neurons)."""

from array_api_compat import array_namespace, is_torch_array

from spikeorder.arrays import Tensor


def first_spike_times(spikes: Tensor) -> Tensor:
    """(samples, neurons): the step of each first spike, or the number of steps if there is none.

    This is sum_t prod_{s <= t} (1 - S_s), whose gradient does not fade with t.
    """
    xp = array_namespace(spikes)
    spikes = xp.reshape(spikes, (*spikes.shape[:2], -1))
    if spikes.dtype == xp.bool and not is_torch_array(spikes):
        return xp.astype(xp.where(spikes.any(1), spikes.argmax(1), spikes.shape[1]), xp.float32)
    return xp.sum(xp.cumulative_prod(1 - xp.astype(spikes, xp.float32), axis=1), axis=1)
