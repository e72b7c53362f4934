"""vLLM turns Triton off unless one driver is active."""

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase


class Driver(DriverBase):
    map_python_to_cpp_type = get_active_torch_device = get_benchmarker = None

    @classmethod
    def is_active(cls) -> bool:
        return True

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cpu", 0, 0)
