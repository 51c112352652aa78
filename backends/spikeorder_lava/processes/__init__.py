"""Lava processes and their models. Importing this package imports Lava.

They are kept apart because Lava, when it looks for a model, executes every file beside the process.
"""

from spikeorder_lava.compat import import_lava

import_lava()
