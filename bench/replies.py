"""A streamed reply in each wire API: text in pieces, or one call of `tool` with its arguments in pieces."""

import json
import os


def chat(pieces, tool, call_id):
    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {"id": "c", "object": "chat.completion.chunk", "model": "m", "choices": [choice]}

    if tool:
        yield chunk({"tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": {"name": tool}}]})
    for piece in pieces:
        yield chunk({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} if tool else {"content": piece})
    yield chunk({}, "tool_calls" if tool else "stop")


def responses(pieces, tool, call_id):
    whole, place = "".join(pieces), {"item_id": f"fc_{call_id}", "output_index": 0, "content_index": 0}
    if tool:
        item = {"type": "function_call", "id": place["item_id"], "call_id": call_id, "name": tool, "arguments": ""}
        done = item | {"arguments": whole}
    else:
        item = {"type": "message", "id": place["item_id"], "role": "assistant", "content": []}
        done = item | {"content": [{"type": "output_text", "text": whole, "annotations": []}]}
    yield {"type": "response.created", "response": {"id": "r"}}
    yield {"type": "response.output_item.added", "output_index": 0, "item": item}
    if not tool:
        yield {"type": "response.content_part.added", **place, "part": {"type": "output_text", "text": ""}}
    kind = "response.function_call_arguments.delta" if tool else "response.output_text.delta"
    yield from ({"type": kind, **place, "delta": piece} for piece in pieces)
    yield {"type": "response.output_item.done", "output_index": 0, "item": done}
    yield {"type": "response.completed", "response": {"id": "r", "status": "completed", "output": [done]}}


def anthropic(pieces, tool, call_id):
    block = {"type": "tool_use", "id": call_id, "name": tool, "input": {}} if tool else {"type": "text", "text": ""}
    yield {"type": "message_start", "message": {"id": "m", "model": "m", "content": [], "usage": {"input_tokens": 10}}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    for piece in pieces:
        delta = {"type": "input_json_delta", "partial_json": piece} if tool else {"type": "text_delta", "text": piece}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    stop = {"stop_reason": "tool_use" if tool else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}}
    yield {"type": "message_stop"}


def gemini(pieces, tool, _):
    """Its calls always come whole."""
    whole = [{"functionCall": {"name": tool, "args": json.loads("".join(pieces))}}] if tool else []
    for part in whole or [{"text": piece} for piece in pieces]:
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}}]}
    yield {"candidates": [{"finishReason": "STOP"}]}


APIS = {
    "openai-completions": chat,
    "openai-responses": responses,
    "anthropic-messages": anthropic,
    "google-generative-ai": gemini,
}


def streamed(api, pieces, tool=None):
    def framed(event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n"

    return "".join(map(framed, APIS[api](pieces, tool, f"call_{os.urandom(4).hex()}"))).encode()
