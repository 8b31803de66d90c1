"""NumPy, imported at first use, and the names of its types."""

from typing import TYPE_CHECKING, Any, TypeAlias

__all__ = ["Array", "Vectors", "np"]


class _NumPy:
    def __getattr__(self, name: str) -> Any:
        import numpy

        return getattr(numpy, name)


if TYPE_CHECKING:
    import numpy as np
else:
    np = _NumPy()

Array: TypeAlias = "np.typing.NDArray[Any]"
Vectors: TypeAlias = "np.typing.NDArray[np.float32]"
