"""Describe a network, train it on Norse, save it, and run it on Lava with the same spikes."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import spikeorder as so

digits = load_digits()
x, x_test, y, y_test = train_test_split(digits.images, digits.target, random_state=0)

spec = so.Spec(
    [
        so.Conv2d(12, 3),
        so.Neuron(decay=0.9, reset="subtract"),
        so.MaxPool(2),
        so.Flatten(),
        so.Dense("classes"),
        so.Neuron(decay=0.9),
    ],
    steps=10,
    encoder=so.Images(),
    readout=so.RateReadout(),
    training=so.Training(epochs=10, batch_size=32, learning_rate=0.01),
)
so.save(so.train(spec, x, y), "digits.h5")

model = so.load("digits.h5")
result = so.run(model, x_test, y_test, backend="lava", record="all")
agreement = so.verify(model, x_test)
so.plot_raster(result.spikes, path="raster.png")
print(f"held-out accuracy {result.accuracy:.3f}; {agreement.mismatches} spikes differ")
assert result.accuracy > 0.9 and agreement
