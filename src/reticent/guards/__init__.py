"""Guards: models that give no answer where they may be wrong, and their certificates."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach(__name__, ["bounds"])  # which is public, as reticent.bounds
