"""A client for any OpenAI-compatible chat endpoint, on the standard library alone."""

import json
import os
import time
import urllib.request
from dataclasses import dataclass

LOCAL_URL = "http://127.0.0.1:8000/v1"
BASE_URL = os.environ.get("CHAT_BASE_URL", LOCAL_URL).rstrip("/")
MODEL = os.environ.get("CHAT_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
API_KEY = os.environ.get("CHAT_API_KEY")


@dataclass(frozen=True)
class Reply:
    text: str
    seconds: float
    tokens: int


def chat(messages: list[dict[str, str]], *, seed: int) -> Reply:
    """Ask the model once.

    A failed request raises, so the gate counts the sample as missing, not as a wrong answer.
    """
    body = {
        "model": MODEL,
        "messages": messages,
        "temperature": 0.5,
        "max_tokens": 10,
        "seed": seed,
    }
    if BASE_URL == LOCAL_URL:
        # `transformers serve` ignores the temperature unless it is also told to sample.
        body["generation_config"] = json.dumps({"do_sample": True})
    headers = {"Content-Type": "application/json"}
    if API_KEY:
        headers["Authorization"] = f"Bearer {API_KEY}"
    request = urllib.request.Request(
        f"{BASE_URL}/chat/completions", json.dumps(body).encode(), headers
    )

    started = time.perf_counter()
    with urllib.request.urlopen(request, timeout=60) as response:
        completion = json.load(response)
    return Reply(
        text=completion["choices"][0]["message"]["content"] or "",
        seconds=time.perf_counter() - started,
        tokens=completion["usage"]["total_tokens"],
    )
