"""The `norse` backend: models as torch modules of Norse cells, and surrogate-gradient training."""

import warnings

with warnings.catch_warnings():
    # Norse calls torch.jit.script as it loads, and torch warns of that on each call.
    warnings.filterwarnings("ignore", message=r".*torch\.jit\.")
    import norse.torch  # noqa: F401
