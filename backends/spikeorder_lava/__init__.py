"""The `lava` backend: a model as Lava processes, run by Lava's runtime in a supervised worker.

Importing this package does not import Lava. `spikeorder_lava.processes` does.
"""
