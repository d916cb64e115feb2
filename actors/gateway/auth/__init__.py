"""How a request proves who sends it.

credential      the interface that every kind implements
keyring         which credentials a caller has for a provider, best first
api_keys        a key, a variable or a command
chatgpt/        Sign in with ChatGPT
openrouter      OpenRouter's sign-in, which ends in a key
aws, google     the clouds' own credentials, regions and addresses
renewals        short-lived tokens, each fetched once for all who wait
helper          the process that does the fetching
"""
