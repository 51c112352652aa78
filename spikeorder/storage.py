"""The file formats of `spikeorder_export`, as users import them."""

from spikeorder_export.model_file import save
from spikeorder_export.spike_file import SpikeReader, SpikeWriter

__all__ = ["SpikeReader", "SpikeWriter", "save"]
