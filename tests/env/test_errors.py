import pytest

from canfield_env.errors import CanfieldError, explain_memory_errors


@pytest.mark.parametrize(
    ("error", "reported_as"),
    [
        (MemoryError(), CanfieldError),
        (RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB"), CanfieldError),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried"), CanfieldError),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), RuntimeError),
        (RuntimeError("more than one element refers to a single memory location"), RuntimeError),
    ],
)
def test_only_a_real_lack_of_memory_is_reported_as_such(error, reported_as):
    with pytest.raises(reported_as), explain_memory_errors("it"):
        raise error
