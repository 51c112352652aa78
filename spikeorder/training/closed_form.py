"""Fitting the readout alone, in one pass over the data."""

from spikeorder.backend import lower
from spikeorder.errors import SpecError
from spikeorder.inference import simulate
from spikeorder.model import Model
from spikeorder.progress import progress_bar
from spikeorder.readout import features, pieces
from spikeorder.training.discriminant import Discriminant
from spikeorder.training.job import Job


def fit_readout(model: Model, job: Job) -> Model:
    spec, arrays = model.spec, model.own("readout")
    if spec.readout is None or "weight" not in arrays:
        raise SpecError("this spec has no weights to fit; add a dense layer, or a linear readout")
    width = arrays.get("embedding", arrays["weight"]).shape[1]
    discriminant, done = Discriminant(len(arrays["weight"]), width), 0
    with (
        lower(model) as runner,
        progress_bar(job.progress, "readout", len(job.targets), " samples") as bar,
    ):
        for activity in simulate(runner, job.samples):
            for spikes in pieces(model, activity.raw[spec.output]):
                values = features(spec.readout, arrays, spikes)
                discriminant.add(values, job.targets[done : done + len(values)])
                done += len(values)
                bar.update(len(values))
    size = len(arrays["embedding"]) if "embedding" in arrays else None

    solved = discriminant.solve(size)
    return model.with_weights({f"readout.{name}": array for name, array in solved.items()})
