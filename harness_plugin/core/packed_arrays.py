"""Arrays as fields of stored records, in predictions files and calibrators alike."""

import base64
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator


def _packed(dtype: str) -> tuple[PlainValidator, PlainSerializer]:
    """Store an array as "rows,columns:base64". It is rounded on the way in, so that figures
    computed during a run equal those computed later from its file."""
    limit, bits = np.finfo(dtype).max, dtype.replace("f", "u")
    exponent = np.array(np.inf, dtype).view(bits).item()

    def read(value: Any) -> NDArray[np.floating]:
        if isinstance(value, str):
            shape, _, data = value.partition(":")
            array = np.frombuffer(base64.b64decode(data, validate=True), dtype=dtype)
            value = array.reshape([int(size) for size in shape.split(",")])
            # Arithmetic on float16 is slow, so the bits are asked whether all values are finite.
            if (array.view(bits) & exponent).max(initial=0) < exponent:
                return value
        try:
            array = np.clip(np.asarray(value, dtype=np.float64), -limit, limit).astype(dtype)
        except TypeError as error:
            raise ValueError("is not an array of numbers") from error
        except OverflowError as error:
            raise ValueError("holds a number that is too large") from error
        if np.isnan(array).any():
            raise ValueError("contains NaN")
        return array

    def write(array: NDArray[np.floating]) -> str:
        data = base64.b64encode(np.asarray(array, dtype=dtype).tobytes()).decode()
        return f"{','.join(map(str, array.shape))}:{data}"

    return PlainValidator(read), PlainSerializer(write, return_type=str)


_READ16, _WRITE16 = _packed("<f2")
_READ32, _WRITE32 = _packed("<f4")
Half = Annotated[NDArray[np.floating], _READ16, _WRITE16]
Single = Annotated[NDArray[np.floating], _READ32, _WRITE32]
