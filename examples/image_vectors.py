"""Learn from images through a pretrained network, DINOv2. It needs torch and transformers, which reticent does not.

    PYTHONPATH=examples reticent train images.npz --target y --extractor image_vectors:dinov2 --epsilon 1 --out model/

Any function from a batch of cells to vectors will do. This one's network is public, so it costs no privacy.
"""

from functools import cache

import numpy as np

MEAN, SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])  # as it was trained with


@cache
def _network():
    from transformers import AutoModel

    return AutoModel.from_pretrained("facebook/dinov2-small").eval()


def dinov2(images: np.ndarray) -> np.ndarray:
    """`images` are rows by height by width by three colours, from 0 to 255."""
    import torch

    pixels = torch.tensor((images / 255 - MEAN) / SPREAD, dtype=torch.float32).permute(0, 3, 1, 2)
    with torch.no_grad():
        return _network()(torch.nn.functional.interpolate(pixels, size=224, mode="bicubic")).pooler_output.numpy()
