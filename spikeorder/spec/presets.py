"""Ready-made specs that take their sizes from the data."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any, get_args

from spikeorder.errors import SpecError, choices
from spikeorder.spec import lif_presets, order_presets, series_presets, stdp_presets
from spikeorder.spec.network import Spec
from spikeorder.spec.task import Task
from spikeorder.spec.toml import changed

#: Each takes a `Task`, and then options, each of which is a choice of words.
PRESETS: dict[str, Callable[..., Spec]] = {
    "order": order_presets.order,
    "order-literal": order_presets.order_literal,
    "order-dense": lif_presets.order_dense,
    "order-series": series_presets.order_series,
    "lif-dense": lif_presets.lif_dense,
    "lif-conv": lif_presets.lif_conv,
    "stdp-images": stdp_presets.stdp_images,
    "spikeseg": stdp_presets.spikeseg,
}


def preset_spec(name: str, task: Task, settings: Mapping[str, Any]) -> Spec:
    """A preset's spec. `settings` hold the preset's own options, and changes to any field."""
    _, *parameters = signature(PRESETS[name]).parameters.values()
    known = {parameter.name: get_args(parameter.annotation) for parameter in parameters}
    options, others = {}, {}
    for key, value in settings.items():
        option = key.replace("-", "_")
        if option not in known:
            others[key] = value
        elif str(value).lower() in known[option]:
            options[option] = str(value).lower()
        else:
            raise SpecError(
                f"setting '{key}': {value!r} is unknown; {choices(value, known[option])}"
            )
    return changed(PRESETS[name](task, **options), others)
