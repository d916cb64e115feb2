store: PATH="$PATH:.venv/bin" exec inspan serve store
coordinator: PATH="$PATH:.venv/bin" exec inspan serve coordinator
gateway: PATH="$PATH:.venv/bin" exec inspan serve gateway
executor: PATH="$PATH:.venv/bin" exec inspan serve executor
compactor: PATH="$PATH:.venv/bin" exec inspan serve compactor
