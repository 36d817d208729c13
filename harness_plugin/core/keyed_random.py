"""Random choices that come out the same in every run, on every machine and in any order."""

import hashlib


def keyed_random(key: str, *parts: str) -> float:
    """A number in [0, 1) that looks random and depends on nothing but the arguments."""
    message = "\0".join(parts).encode("utf-8", "surrogatepass")
    digest = hashlib.blake2b(message, key=key.encode(), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48
