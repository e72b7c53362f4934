"""The stand-in's log. The messages are vLLM's and PyTorch's, since spectune must recognise them."""

import os
import time

from tests.stand_in.launch import Launch

ENGINE_DEAD = "EngineCore encountered an issue. See stack trace (above) for the root cause."
_OUT_OF_MEMORY = (
    "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 4.00 GiB. GPU 0 has a total capacity of "
    "191.98 GiB of which 1.21 GiB is free. Of the allocated memory 186.44 GiB is allocated by PyTorch, and "
    "412.50 MiB is reserved by PyTorch but unallocated."
)
_ILLEGAL_ACCESS = "torch.AcceleratorError: HIP error: an illegal memory access was encountered"
_PIECEWISE = (
    "CUDAGraphMode.FULL_AND_PIECEWISE is not supported with spec-decode for attention backend "
    "AiterMLABackend (support: AttentionCGSupport.UNIFORM_SINGLE_TOKEN_DECODE); "
    "setting cudagraph_mode=PIECEWISE"
)


class Log:
    def __init__(self, launch: Launch, engine_pid: int) -> None:
        self.launch = launch
        self._server = f"(APIServer pid={os.getpid()})"
        self._engine = f"(EngineCore pid={engine_pid})"

    def starting(self) -> None:
        launch = self.launch
        arguments = {key.replace("-", "_"): value for key, value in launch.config.items()}
        if "served_model_name" in arguments:
            arguments["served_model_name"] = launch.names
        self._say(self._server, "api_utils.py:347", f"non-default args: {arguments}")
        self._say(self._server, "model.py:2021", f"Using max model len {launch.max_model_len}")
        self._say(
            self._engine,
            "core.py:123",
            f"Initializing a V1 LLM engine (v{launch.scenario.version}) with config: "
            f"model={launch.config['model']!r}, compilation_config={{'max_cudagraph_capture_size': "
            f"{launch.config.get('max-cudagraph-capture-size', launch.scenario.graph_tokens)}, "
            f"'compile_ranges_endpoints': [{launch.step_tokens}]}}",
        )
        if launch.fault == "piecewise_graphs":
            self._say(self._engine, "compilation.py:1459", _PIECEWISE, "WARNING")

    def aiter(self, message: str) -> None:
        print(f"{self._prefix(self._engine)}[aiter] {message}")

    def compiled(self) -> None:
        message = (
            "Triton kernel JIT compilation during inference: rejection_greedy_sample_kernel. "
            "This causes a latency spike; consider extending warmup to cover this shape/config."
        )
        self._say(self._engine, "jit_monitor.py:140", message, "WARNING")

    def _backends(self) -> None:
        launch = self.launch
        chosen = launch.config.get("attention-backend")
        backend = chosen or launch.scenario.attention_backend
        if self.launch.release < (0, 35):
            how = (
                "(selected via --attention-backend)"
                if chosen
                else f"out of potential backends: ['{backend}']"
            )
            self._say(self._engine, "rocm.py:849", f"Using {backend} backend {how}.")
            return
        self._backend_table(launch.config["model"], backend)
        if draft := launch.speculative.get("model"):
            self._backend_table(draft, launch.speculative.get("attention_backend", backend))

    def _backend_table(self, model: str, backend: str) -> None:
        for line in (
            f"Backends selected for LlamaForCausalLM ({model}):",
            f"  layer     | count | {'backend':<24} | modules",
            f"  attention |    12 | {backend:<24} | model.layers.[0-11].self_attn.attn",
            f"  linear    |    24 | {'unquantized [w=bf16]':<24} | model.layers.[0-11].mlp.down_proj",
        ):
            self._say(self._engine, "utils.py:486", line)

    def loaded(self) -> None:
        launch = self.launch
        self._backends()
        tokens, limit = launch.kv_cache_tokens, launch.max_model_len
        self._say(
            self._engine,
            "kv_cache_utils.py:2327",
            f"GPU KV cache size: {tokens:,} tokens, "
            f"Maximum concurrency for {limit:,} tokens per request: {tokens / limit:.2f}x",
        )

    def serving(self, address: str) -> None:
        self._say(self._server, "entry.py:139", f"Starting vLLM server on {address}")
        print("INFO:     Application startup complete.")

    def failed_to_start(self, fault: str) -> None:
        if fault == "port_taken":
            self._raise("entrypoints/launchers/launcher.py", "OSError: [Errno 98] Address already in use")
        elif fault == "disk_full":
            self._raise("compilation/backends.py", "OSError: [Errno 28] No space left on device")
        elif fault == "missing_package":
            self._raise(
                "config/speculative.py",
                "ImportError: Arctic Inference is required for suffix decoding. "
                "Install via `pip install arctic-inference==0.1.1`.",
            )
        else:
            backend = self.launch.speculative.get("attention_backend", "ROCM_AITER_UNIFIED_ATTN")
            unsupported = (
                f"ValueError: Selected backend AttentionBackendEnum.{backend} is not valid for this "
                "configuration. Reason: ['non-causal attention not supported']"
            )
            self.engine_failed_to_start(_OUT_OF_MEMORY if fault == "out_of_memory" else unsupported)

    def engine_failed_to_start(self, exception: str) -> None:
        self._engine_error("EngineCore failed to start.", exception)
        self._raise(
            "v1/engine/utils.py",
            "RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}",
        )

    def crashed(self, out_of_memory: bool) -> None:
        cause = _OUT_OF_MEMORY if out_of_memory else _ILLEGAL_ACCESS
        self._engine_error("EngineCore encountered a fatal error.", cause)
        dead = _traceback(
            "v1/engine/core_client.py", f"vllm.v1.engine.exceptions.EngineDeadError: {ENGINE_DEAD}"
        )
        for line in ["AsyncLLM output_handler failed.", *dead]:
            self._say(self._server, "async_llm.py:819", line, "ERROR")
        print("INFO:     Shutting down")

    def _engine_error(self, headline: str, exception: str) -> None:
        for line in [headline, *_traceback("v1/worker/gpu_worker.py", exception)]:
            self._say(self._engine, "core.py:1374", line, "ERROR")

    def _raise(self, source: str, exception: str) -> None:
        heading, *frames = _traceback(source, exception)
        for line in [
            heading,
            '  File "/usr/local/bin/vllm", line 10, in <module>',
            "    sys.exit(main())",
            *frames,
        ]:
            print(self._prefix(self._server) + line)

    def _prefix(self, process: str) -> str:
        """From 0.31 only the logger names the process."""
        return f"{process} " if self.launch.release < (0, 31) else ""

    def _say(self, process: str, source: str, message: str, level: str = "INFO") -> None:
        print(f"{process} {level} {time.strftime('%m-%d %H:%M:%S')} [{source}] {message}")


def _traceback(source: str, exception: str) -> list[str]:
    return [
        "Traceback (most recent call last):",
        f'  File "/usr/local/lib/python3.12/dist-packages/vllm/{source}", line 412, in run',
        "    return func(*args, **kwargs)",
        "           ^^^^^^^^^^^^^^^^^^^^^",
        exception,
    ]
