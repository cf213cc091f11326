"""Asks an OpenAI-compatible server, by the one confidence method that the settings name."""

import asyncio
import os
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import msgspec
import pydantic
import structlog

from votary.errors import InputError, VotaryError
from votary.messages import Task
from votary.messages.answers import normalise
from votary_agents.definition import (
    DEFAULT_CONCURRENCY,
    Abstain,
    Agent,
    NeedsConnection,
    Reply,
    agent,
)
from votary_agents.llm import logprobs
from votary_agents.llm.completions import (
    Choice,
    Completion,
    Reading,
    ServerError,
    read_answer,
    read_stated_confidence,
)
from votary_agents.llm.prompts import Labels, labels_for, messages_for, model_id
from votary_agents.llm.settings import MAX_ALTERNATIVES, LanguageModelSettings
from votary_agents.problems import describe

if TYPE_CHECKING:
    import openai

_PROBE_TIMEOUT_S = 120.0
_LOADING_PAUSE_S = 0.5

log = structlog.get_logger()


def llm_agent(
    name: str,
    *,
    domains: Iterable[str] = (),
    concurrency: int = DEFAULT_CONCURRENCY,
    timeout_s: float | None = None,
    **settings: Any,
) -> Agent:
    """An agent that asks a language model. `settings` are the keys of a swarm file's agent.

    >>> llm_agent("a", base_url="http://localhost:8080/v1", model="smol", confidence="logprobs")
    """
    try:
        checked = LanguageModelSettings(**settings)
    except pydantic.ValidationError as error:
        raise InputError(f"agent {name!r}: {describe(error)}") from None
    return agent(
        name, model=model_id(checked), domains=domains, concurrency=concurrency, timeout_s=timeout_s
    )(_Server(name, checked))


class _Server(NeedsConnection):
    def __init__(self, name: str, settings: LanguageModelSettings) -> None:
        self._name = name
        self._settings = settings

    @asynccontextmanager
    async def connected(self) -> AsyncIterator["_LanguageModel"]:
        try:
            import openai
        except ImportError:
            raise VotaryError(
                f"agent {self._name!r} needs the `openai` package: install Votary with its `llm` "
                'extra, as in pip install ".[llm]"'
            ) from None
        variable = self._settings.api_key_env
        if variable and not os.environ.get(variable):
            raise InputError(f"agent {self._name!r}: the variable {variable} holds no API key")
        # With no key given, the client would send OPENAI_API_KEY to whatever server this is.
        key = os.environ[variable] if variable else "none"
        async with openai.AsyncOpenAI(base_url=self._settings.base_url, api_key=key) as client:
            model = _LanguageModel(self._name, self._settings, client)
            await model.probe()
            yield model


class _LanguageModel:
    def __init__(
        self, name: str, settings: LanguageModelSettings, client: "openai.AsyncOpenAI"
    ) -> None:
        self._name = name
        self._settings = settings
        self._client = client

    async def __call__(self, task: Task) -> Reply:
        try:
            return await self._answer(task)
        except ServerError as error:
            log.error("language model failed", agent=self._name, task=task.task, problem=str(error))
            raise Abstain(f"error: {error.summary}") from None

    async def probe(self) -> None:
        """Prove that the server supports the confidence method."""
        where = f"agent {self._name!r} at {self._settings.base_url}"
        # An example is shown only if its answer is an option, and may be what teaches the form.
        options = dict.fromkeys(["yes", "no", *self._settings.examples.values()])
        trial = Task(task="probe", question="Is ice cold?", options=(*options,)[:MAX_ALTERNATIVES])
        labels = labels_for(trial, self._settings)
        try:
            async with asyncio.timeout(_PROBE_TIMEOUT_S):
                choice = await self._complete_once_loaded(trial, labels)
            if self._settings.confidence == "logprobs":
                logprobs.require_alternatives(logprobs.tokens_of(choice)[0])
        except TimeoutError:
            raise VotaryError(f"{where}: not ready after {_PROBE_TIMEOUT_S:.0f} s") from None
        except (ServerError, Abstain) as error:
            raise VotaryError(f"{where}: {error}") from None
        if self._settings.confidence == "stated":
            try:
                read_stated_confidence(choice.message.content or "")
            except Abstain as problem:
                raise VotaryError(
                    f"{where}: the model states no confidence on a trial question ({problem}); "
                    'raise `max_tokens`, or set confidence = "logprobs" or "samples"'
                ) from None

    async def _complete_once_loaded(self, task: Task, labels: Labels) -> Choice:
        while True:
            try:
                return await self._complete(task, labels)
            except ServerError as error:
                if error.status != 503:
                    raise
                log.info("waiting for the model to load", agent=self._name)
                await asyncio.sleep(_LOADING_PAUSE_S)

    async def _answer(self, task: Task) -> Reply:
        labels = labels_for(task, self._settings)
        if self._settings.confidence == "samples":
            return await self._answer_by_samples(task, labels)
        choice = await self._complete(task, labels)
        reading = read_answer(choice, labels, numeric=task.kind == "number")
        if self._settings.confidence == "stated":
            return Reply(reading.answer, read_stated_confidence(reading.text), _rationale(reading))
        return Reply(*logprobs.weigh(choice, reading, labels), _rationale(reading))

    async def _answer_by_samples(self, task: Task, labels: Labels) -> Reply:
        """The commonest answer, with its share of all the samples, unreadable ones included."""
        readings, failures = [], []
        # One call each, since not every server has `n`; in turn, so `concurrency` bounds the load.
        for _ in range(self._settings.samples):
            choice = await self._complete(task, labels)
            try:
                readings.append(read_answer(choice, labels, numeric=task.kind == "number"))
            except Abstain as failure:
                failures.append(failure)
        if not readings:
            raise failures[0]
        ((commonest, count),) = Counter(normalise(each.answer) for each in readings).most_common(1)
        reading = next(each for each in readings if normalise(each.answer) == commonest)
        return Reply(reading.answer, count / self._settings.samples, _rationale(reading))

    async def _complete(self, task: Task, labels: Labels) -> Choice:
        """One completion. The client retries; the voter's timeout ends that at the deadline."""
        import openai

        messages: Any = messages_for(task, labels, self._settings)
        try:
            response = await self._client.chat.completions.with_raw_response.create(
                model=self._settings.model,
                messages=messages,
                extra_body=self._settings.request_fields(),
            )
        except openai.APITimeoutError:
            raise TimeoutError from None
        except openai.APIConnectionError:
            raise ServerError("the server cannot be reached") from None
        except openai.APIStatusError as error:
            if error.code == "content_filter":
                raise Abstain("filtered: the server's content filter refused the task") from None
            status = error.status_code
            raise ServerError(f"HTTP {status}", f"{error.body!s:.500}", status) from None
        try:
            # Not msgspec's parser: some servers write NaN or -Infinity, which we want to name.
            return msgspec.convert(response.http_response.json(), Completion).choices[0]
        except (ValueError, IndexError, RecursionError) as error:
            raise ServerError("the reply is not a chat completion", str(error)) from None


def _rationale(reading: Reading) -> str:
    """The reply's words, if it has any before the answer's own line."""
    return reading.text if "\n" in reading.text[: reading.start] else ""
