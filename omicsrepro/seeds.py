"""Seeds derived from keys, so that they do not depend on execution order."""

import hashlib


def derive_seed(*keys: object) -> int:
    """Return a 31-bit seed: a hash of ``keys``, which are integers and names."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, keys)).encode()).digest()[:4]) >> 1
