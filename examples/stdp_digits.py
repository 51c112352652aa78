"""Learns features of scikit-learn's digits by STDP, with no labels, and draws what it learned."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import spikeorder as so

digits = load_digits()
# At 8 x 8 pixels an edge has no room, so the images are doubled.
x, y = np.kron(digits.images, np.ones((2, 2))), digits.target
pipeline = make_pipeline(so.StdpTransformer(), LogisticRegression(max_iter=300))
accuracy = pipeline.fit(x[::2], y[::2]).score(x[1::2], y[1::2])
print(f"Held-out accuracy: {accuracy:.3f}")
assert accuracy > 0.93

model = pipeline[0].model_
so.plot_kernels(model, path="kernels.png")
so.plot_convergence(model, "convergence.png")
so.plot_raster(so.run(model, x[:1], record="all").spikes, path="raster.png")
