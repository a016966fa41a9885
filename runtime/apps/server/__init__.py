"""`edgenmt serve`: the runtime over HTTP. docs/serving.md describes it."""
