"""Runs the token-level layer directly, so that no text processing stands between a test and the search."""

from contextlib import closing

from edgenmt.runtime.backends import open_backend
from edgenmt.runtime.backends.base import BackendSettings
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.options import Deadline, DecodingOptions
from edgenmt.runtime.search.batching import SearchRequest, TokenTranslator


def search(folder, texts, *, max_batch_size=64, shortlist=True, **options):
    """Tokenise each text as it stands, and return its hypotheses from the CPU backend."""
    bundle = Bundle(folder)
    requests = [SearchRequest(bundle.tokenizer.source.encode(text)) for text in texts]
    found = {}
    with closing(open_backend("cpu", bundle, BackendSettings(shortlist=shortlist))) as backend:
        translator = TokenTranslator(backend, bundle.tokenizer, max_batch_size)
        translator.translate(requests, DecodingOptions(**options), Deadline(None), found.__setitem__)
    return [found[index] for index in range(len(texts))]
