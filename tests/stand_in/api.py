"""The stand-in's HTTP endpoints, shaped like those of vLLM 0.32 and 0.36."""

import asyncio
import json
import os
import time
import uuid
from collections.abc import Callable
from contextlib import aclosing
from http import HTTPStatus
from typing import Any

from aiohttp import web

from tests.stand_in import language
from tests.stand_in.engine import Engine, Job
from tests.stand_in.log import ENGINE_DEAD, Log
from tests.stand_in.logprobs import Logprobs
from tests.stand_in.metrics import metrics_page
from tests.stand_in.replies import Reply, compose, prompt_tokens
from tests.stand_in.scenario import append_line

_OCCASIONAL_FAULTS = ("crash", "stall", "http_500", "error_event")
_ERROR_TYPES = {400: "BadRequestError", 404: "NotFoundError", 500: "InternalServerError"}
_UNSUPPORTED_SAMPLING = (
    "The min_p and logit_bias sampling parameters are not yet supported with speculative decoding."
)
_V1_SCORING_TOKENS = 4096
_STREAM_HEADERS = {"Content-Type": "text/event-stream; charset=utf-8"}
_DONE = b"data: [DONE]\n\n"
_encode = json.JSONEncoder(separators=(",", ":")).encode


class ApiError(Exception):
    def __init__(self, status: int, message: str, param: str | None = None) -> None:
        self.status = status
        self.body = {
            "error": {"message": message, "type": _ERROR_TYPES[status], "param": param, "code": status}
        }


class Api:
    def __init__(self, engine: Engine, log: Log, crash: Callable[[bool], None]) -> None:
        """`crash` kills the engine, and is told whether it ran out of memory."""
        self.launch, self.engine = engine.launch, engine
        self._log, self._crash = log, crash
        self._exposed_requests = 0
        self._logprobs = Logprobs(self.launch)

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard], client_max_size=2**28)
        application.add_routes(
            [
                web.get("/health", self._health),
                web.get("/version", self._version),
                web.get("/metrics", self._metrics),
                web.get("/v1/models", self._models),
                web.post("/tokenize", self._tokenize),
                web.post("/detokenize", self._detokenize),
                web.post("/v1/chat/completions", self._complete),
                web.post("/v1/completions", self._complete),
            ]
        )
        return application

    @web.middleware
    async def _guard(self, request: web.Request, handler: Any) -> web.StreamResponse:
        allowed = [f"Bearer {key}" for key in self.launch.api_keys]
        if allowed and request.path.startswith("/v1") and request.headers.get("Authorization") not in allowed:
            return web.json_response({"error": "Unauthorized"}, status=HTTPStatus.UNAUTHORIZED)
        try:
            return await handler(request)
        except ApiError as error:
            return web.json_response(error.body, status=error.status)
        except ConnectionResetError:
            # The client has left, which vLLM does not log as an error.
            return web.Response()

    async def _health(self, _: web.Request) -> web.Response:
        return web.Response()

    async def _version(self, _: web.Request) -> web.Response:
        return web.json_response({"version": self.launch.scenario.version})

    async def _metrics(self, _: web.Request) -> web.Response:
        return web.Response(text=metrics_page(self.engine))

    async def _models(self, _: web.Request) -> web.Response:
        card = {
            "object": "model",
            "created": int(time.time()),
            "owned_by": "vllm",
            "root": self.launch.config["model"],
            "parent": None,
            "max_model_len": self.launch.max_model_len,
            "permission": [],
        }
        return web.json_response(
            {"object": "list", "data": [{"id": name, **card} for name in self.launch.names]}
        )

    async def _tokenize(self, request: web.Request) -> web.Response:
        tokens = _visible(prompt_tokens(await self._read(request)))
        limit = self.launch.max_model_len
        return web.json_response(
            {"count": len(tokens), "max_model_len": limit, "tokens": tokens, "token_strs": None}
        )

    async def _detokenize(self, request: web.Request) -> web.Response:
        return web.json_response(
            {"prompt": "".join(map(language.spell, (await self._read(request))["tokens"]))}
        )

    async def _read(self, request: web.Request) -> dict[str, Any]:
        launch, body = self.launch, await request.json()
        if launch.scenario.request_log:
            record = {"pid": os.getpid(), "path": request.path, "time": time.time(), "body": body}
            append_line(launch.scenario.request_log, record)
        if body.get("model") not in (None, *launch.names):
            aliases = ", ".join(launch.names)
            raise ApiError(
                404, f"The model `{body['model']}` does not exist. Valid aliases: {aliases}.", "model"
            )
        if "messages" in body and not (launch.scenario.has_chat_template or "chat-template" in launch.config):
            raise ApiError(
                400,
                "As of transformers v4.44, default chat template is no longer allowed, so you must provide "
                "a chat template if the tokenizer does not define one.",
            )
        if launch.scenario.refused_text and launch.scenario.refused_text in str(body.get("messages")):
            raise ApiError(400, "Conversation roles must alternate user/assistant/user/assistant/...")
        return body

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        body = await self._read(request)
        prompt = prompt_tokens(body)
        self._validate(body, len(prompt))
        refuses_filters = self.launch.speculative and self.launch.release < (0, 35)
        if refuses_filters and (body.get("min_p") or body.get("logit_bias")):
            error = ApiError(400, _UNSUPPORTED_SAMPLING)
            if not body.get("stream"):
                raise error
            # vLLM has sent HTTP 200 by the time that its engine looks at the sampling parameters.
            return web.Response(body=_event(error.body) + _DONE, headers=_STREAM_HEADERS)
        scoring = body.get("prompt_logprobs") is not None
        asks_next_token = body.get("logprobs") and body.get("max_tokens") == 1
        fault = None if scoring or asks_next_token else self._fault_for_request()
        if fault == "http_500" or (fault == "fails_when_sampling" and body.get("temperature")):
            raise ApiError(500, f"Failed to process request: {body.get('messages') or body['prompt']!r}")
        outgrows_memory = not self.launch.on_runner_v2 and len(prompt) > _V1_SCORING_TOKENS
        if scoring and (outgrows_memory or self.launch.fault == "scoring_crashes"):
            self._crash(True)
            raise ApiError(500, ENGINE_DEAD)
        if scoring and self.launch.fault == "scoring_fails":
            raise ApiError(500, "Internal error")
        reply = compose(self.launch, body, prompt, fault)
        if not (scoring or asks_next_token):
            self._logprobs.remember(prompt + reply.tokens)
        # vLLM numbers the prompts of a completion, and makes every id unique.
        name = f"{_response_id(body)}{'' if 'messages' in body else '-0'}-{uuid.uuid4().hex[:8]}"
        job = Job(prompt, len(reply.tokens), None if scoring else body.get("cache_salt") or "", fault, name)
        if body.get("stream"):
            return await self._stream(request, body, job, reply)
        async with aclosing(self.engine.generate(job)) as progress:
            async for _ in progress:
                pass
        return web.json_response(self._whole(body, job, reply))

    def _validate(self, body: dict[str, Any], prompt_length: int) -> None:
        limit = self.launch.max_model_len
        if (asked := body.get("max_completion_tokens") or body.get("max_tokens") or 0) > limit:
            raise ApiError(
                400,
                f"max_tokens={asked} cannot be greater than max_model_len={limit}. "
                f"Please request fewer output tokens. (parameter=max_tokens, value={asked})",
                "max_tokens",
            )
        if prompt_length == limit:
            message = "max_tokens must be at least 1, got 0. (parameter=max_tokens, value=0)"
            raise ApiError(400, message, "max_tokens")
        if prompt_length > limit:
            raise ApiError(
                400,
                f"This model's maximum context length is {limit} tokens. However, your prompt contains at "
                f"least {limit + 1} input tokens, which exceeds this limit even without any output tokens. "
                f"Please reduce the length of the input prompt. (parameter=input_tokens, value={limit + 1})",
                "input_tokens",
            )

    def _fault_for_request(self) -> str | None:
        behaviour = self.launch.behaviour
        if self.engine.in_flight + 1 < behaviour.fault_from_streams:
            return None
        self._exposed_requests += 1
        if self._exposed_requests == behaviour.fault_every:
            self._disturb(behaviour.fault)
        spared = behaviour.fault in _OCCASIONAL_FAULTS and self._exposed_requests % behaviour.fault_every
        return None if spared else behaviour.fault

    def _disturb(self, fault: str | None) -> None:
        if fault == "hiccup":
            self.engine.hold_s = self.launch.behaviour.hiccup_s
        elif fault == "late_compile":
            self._log.compiled()
        elif fault == "counter_reset":
            self.engine.reset_counters()

    def _envelope(self, body: dict[str, Any]) -> dict[str, Any]:
        chat = "messages" in body
        kind = "chat.completion.chunk" if body.get("stream") else "chat.completion"
        return {
            "id": _response_id(body),
            "object": kind if chat else "text_completion",
            "created": int(time.time()),
            "model": self.launch.names[0],
        }

    def _totals(self, job: Job) -> dict[str, Any]:
        if not self.launch.config.get("per-request-spec-decode-metrics"):
            return {"usage": _usage(job)}
        histogram = [job.steps_by_accepted[count] for count in range(self.launch.length + 1)]
        own = {"acceptance_histogram": histogram, "num_draft_tokens": job.draft_tokens}
        return {"usage": _usage(job), "metrics": {"speculative_decoding": own}}

    def _whole(self, body: dict[str, Any], job: Job, reply: Reply) -> dict[str, Any]:
        with_ids = body.get("return_token_ids")
        choice = {
            "index": 0,
            "logprobs": self._logprobs.of_reply(body, job.prompt, reply.tokens),
            "finish_reason": reply.finish_reason,
            "stop_reason": None,
            "token_ids": reply.tokens if with_ids else None,
        }
        about_prompt = {
            "prompt_token_ids": _visible(job.prompt) if with_ids else None,
            "prompt_logprobs": None,
        }
        if body.get("prompt_logprobs") is not None:
            about_prompt["prompt_logprobs"] = self._logprobs.of_prompt(job.prompt, body["prompt_logprobs"])
        whole = {**self._envelope(body), "choices": [choice], **self._totals(job)}
        if "messages" in body:
            choice["message"] = {"role": "assistant", "content": None, **reply.delta(0, job.total)}
            return whole | about_prompt
        choice.update(about_prompt, text="".join(reply.pieces))
        return whole

    async def _stream(
        self, request: web.Request, body: dict[str, Any], job: Job, reply: Reply
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers=_STREAM_HEADERS)
        await response.prepare(request)
        chat, with_ids = "messages" in body, body.get("return_token_ids")
        options = body.get("stream_options") or {}
        envelope = self._envelope(body)
        sent = 0
        async with aclosing(self.engine.generate(job)) as progress:
            async for done in progress:
                choice = {"index": 0, "logprobs": None, "finish_reason": None}
                prompt_ids = _visible(job.prompt) if with_ids and not sent else None
                if chat and not sent:
                    role = {**choice, "delta": {"role": "assistant", "content": ""}}
                    await response.write(
                        _event({**envelope, "choices": [role], "prompt_token_ids": prompt_ids})
                    )
                if job.fault in _OCCASIONAL_FAULTS and 2 * done > job.total:
                    await response.write(_event((await self._strike(job.fault)).body))
                    break
                if chat:
                    choice["delta"] = reply.delta(sent, done)
                else:
                    choice.update(text="".join(reply.pieces[sent:done]), prompt_token_ids=prompt_ids)
                choice["token_ids"] = reply.tokens[sent:done] if with_ids else None
                if done == job.total:
                    choice.update(finish_reason=reply.finish_reason, stop_reason=None)
                event = {**envelope, "choices": [choice]}
                if options.get("include_usage") and options.get("continuous_usage_stats"):
                    event["usage"] = _usage(job, done)
                await response.write(_event(event))
                sent = done
        if sent == job.total and options.get("include_usage"):
            await response.write(_event({**envelope, "choices": [], **self._totals(job)}))
        await response.write_eof(_DONE)
        return response

    async def _strike(self, fault: str) -> ApiError:
        if fault == "stall":
            await asyncio.Event().wait()
        if fault == "crash":
            self._crash(False)
        return ApiError(500, ENGINE_DEAD if fault == "crash" else "Internal server error")


def _response_id(body: dict[str, Any]) -> str:
    return f"{'chatcmpl' if 'messages' in body else 'cmpl'}-{body.get('request_id') or uuid.uuid4().hex[:16]}"


def _visible(tokens: list[int]) -> list[int]:
    return list(map(language.visible, tokens))


def _event(payload: dict[str, Any]) -> bytes:
    return f"data: {_encode(payload)}\n\n".encode()


def _usage(job: Job, done: int | None = None) -> dict[str, int]:
    prompt, completion = len(job.prompt), done or job.total
    return {"prompt_tokens": prompt, "total_tokens": prompt + completion, "completion_tokens": completion}
