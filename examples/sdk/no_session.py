"""Call a model directly, with inspan's providers and keys but no session and no tools."""

from inspan.sdk import complete_sync, text_of

reply = complete_sync("Name a prime number above 100.", system="Answer with the number only.")
print(text_of(reply.content), f"({reply.usage.total_tokens} tokens)")
