"""Runs the token-level layer directly, so that no text processing stands between a test and the search."""

from contextlib import closing

from edgenmt.runtime.backends import open_backend
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.options import Deadline, DecodingOptions
from edgenmt.runtime.search.batching import SearchRequest, TokenTranslator


def search(folder, texts, *, max_batch_size=64, shortlist=True, backend="cpu", prefixes=None, **options):
    """Tokenise each text as it stands, and return its hypotheses from a backend."""
    bundle = Bundle(folder)
    requests = [SearchRequest(bundle.tokenizer.source.encode(text)) for text in texts]
    if prefixes:
        requests = [request._replace(prefix=prefix) for request, prefix in zip(requests, prefixes, strict=True)]
    found = {}
    with closing(open_backend(backend, bundle, BackendSettings(shortlist=shortlist))) as opened:
        translator = TokenTranslator(opened, bundle.tokenizer, max_batch_size)
        translator.translate(requests, DecodingOptions(**options), Deadline(None), found.__setitem__)
    return [found[index] for index in range(len(texts))]
