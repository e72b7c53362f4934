"""The life of a stand-in server: its engine process, start-up, and shutdown."""

import asyncio
import os
import signal
import subprocess
import sys
import time

from aiohttp import web

from tests.stand_in.api import Api
from tests.stand_in.launch import Launch
from tests.stand_in.log import Log
from tests.stand_in.scenario import append_line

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
        log.waiting_for_lock()
        await asyncio.sleep(0.5)
    if launch.fault in ("out_of_memory", "missing_package", "unsupported_config") or (
        launch.fault == "port_taken" and launch.number == 1
    ):
        log.failed_to_start(launch.fault)
        return 1
    log.loaded()

    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    if launch.fault != "ignores_sigterm":
        loop.add_signal_handler(signal.SIGTERM, stopping.set)

    def crash(out_of_memory: bool) -> None:
        log.crashed(out_of_memory)
        stopping.set()

    runner = web.AppRunner(
        Api(launch, crash).application(), access_log=None, handler_cancellation=True, shutdown_timeout=0.01
    )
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
