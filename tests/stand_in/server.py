"""The life of a stand-in server: its engine process, start-up, and shutdown."""

import asyncio
import functools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from aiohttp import web

from tests.stand_in.api import Api
from tests.stand_in.engine import Engine
from tests.stand_in.launch import Launch
from tests.stand_in.log import Log
from tests.stand_in.scenario import append_line
from tests.stand_in.sweeping_engine import SweepingEngine

_LOGGED_PREFIXES = ("VLLM_", "AITER_", "HSA_", "NCCL_", "HF_", "CUDA_", "HIP_", "ROCR_", "TRITON_", "TORCH")
# Like vLLM's, the engine outlives a server that is killed. It gives up in the end, so that a failed
# test leaves nothing behind for long.
_ENGINE = ["sh", "-c", "read line; exec sleep 120", "VLLM::EngineCore"]


def serve(launch: Launch) -> int:
    if launch.fault == "ignores_sigterm":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    escapes = launch.fault == "escaped_child"
    engine = subprocess.Popen(_ENGINE, stdin=subprocess.PIPE, start_new_session=escapes)
    if launch.scenario.launch_log:
        record = {
            "pid": os.getpid(),
            "child_pid": engine.pid,
            "config": launch.config,
            "argv": sys.argv[1:],
            "env": {name: value for name, value in os.environ.items() if name.startswith(_LOGGED_PREFIXES)},
            "start_time": time.time(),
        }
        append_line(launch.scenario.launch_log, record)
    try:
        return asyncio.run(_run(launch, Log(launch, engine.pid)))
    finally:
        if not escapes:
            engine.kill()
            engine.wait()


async def _run(launch: Launch, log: Log) -> int:
    log.starting()
    await asyncio.sleep(launch.scenario.start_delay_s)
    while launch.fault == "hang_at_start":
        log.aiter("waiting for baton release at /root/.aiter/build/lock_module_aiter_enum")
        await asyncio.sleep(0.5)
    if launch.fault in ("out_of_memory", "missing_package", "unsupported_config", "disk_full") or (
        launch.fault == "port_taken" and launch.number == 1
    ):
        log.failed_to_start(launch.fault)
        return 1
    if launch.fault == "engine_dies_unnoticed":
        log.crashed(out_of_memory=False)
        await asyncio.Event().wait()
    if launch.fault == "aiter_at_start":
        await _need_kernel(launch, log)
    log.loaded()

    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    if launch.fault != "ignores_sigterm":
        loop.add_signal_handler(signal.SIGTERM, stopping.set)

    def crash(out_of_memory: bool) -> None:
        log.crashed(out_of_memory)
        stopping.set()

    try:
        engine = SweepingEngine(launch, crash) if "scheduler-cls" in launch.config else Engine(launch)
    except Exception as error:  # Whatever the scheduler raises.
        log.engine_failed_to_start(f"{type(error).__name__}: {error}")
        return 1
    application = Api(engine, log, crash).application()
    if launch.fault == "aiter_under_load":
        application.middlewares.append(_first_needing_kernel(launch, log))
    runner = web.AppRunner(application, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
    await runner.setup()
    # vLLM's default is every interface, which no test should open.
    host, port = launch.config.get("host", "127.0.0.1"), launch.config.get("port", 8000)
    try:
        await web.TCPSite(runner, host, port, backlog=2048).start()
    except OSError:
        log.failed_to_start("port_taken")
        return 1
    log.serving(f"http://{host}:{port}")
    await stopping.wait()
    await runner.cleanup()
    # vLLM also exits with 0 after its engine has died.
    return 0


async def _need_kernel(launch: Launch, log: Log) -> None:
    """As AITER does it: build under a lock that stays open, or wait for the lock to go."""
    lock = Path(launch.scenario.aiter_lock)
    module = lock.name.removeprefix("lock_")
    if lock.exists():
        log.aiter(f"waiting for baton release at {lock}")
        while lock.exists():
            await asyncio.sleep(0.05)
        return
    with lock.open("x"):
        log.aiter(f"start build [{module}] under {lock.with_name(module)}")
        await asyncio.sleep(launch.scenario.aiter_build_s)
    lock.unlink()
    log.aiter(f"finish build [{module}], cost {launch.scenario.aiter_build_s:.1f}s")


def _first_needing_kernel(launch: Launch, log: Log):
    kernel = functools.cache(lambda: asyncio.create_task(_need_kernel(launch, log)))

    @web.middleware
    async def middleware(request, handler):
        if request.path.endswith("completions") and (await request.json()).get("stream"):
            await asyncio.shield(kernel())
        return await handler(request)

    return middleware
