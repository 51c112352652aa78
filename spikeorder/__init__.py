"""Spiking neural networks: train on Norse, run on Lava with the same spikes, keep them in HDF5.

Everything is imported from here. Each name loads on first use, so that the import is instant.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
