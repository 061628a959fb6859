"""A 64-bit hash of an image's pixels, which a change of name, metadata or label format keeps."""

import hashlib

import numpy as np

from scnet.data.images import StoredImage, read_image

# Decoding small still reads every byte of a JPEG, and skips most of the work. Models store
# identities, so a change of this side or of the hash makes them forget what they trained on.
_SIDE = 48


def read_small(data: bytes) -> StoredImage:
    """The decoding that an identity is computed from."""
    return read_image(data, _SIDE)


def identity(image: StoredImage) -> int:
    """The identity of an image from `read_small`."""
    total = hashlib.sha256(repr(image.size).encode())
    total.update(np.ascontiguousarray(image.values).data)
    return int.from_bytes(total.digest()[:8], "little")
