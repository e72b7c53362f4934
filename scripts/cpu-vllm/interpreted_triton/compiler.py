"""Triton requires a compiler of each backend. This one is never chosen."""

from triton.backends.compiler import BaseBackend, GPUTarget


class Backend(BaseBackend):
    hash = parse_options = add_stages = load_dialects = get_module_map = None

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return False
