"""A stand-in for the text pipeline. It finds sentences as the real one does, and a function takes the model's place."""

import html
import re

from edgenmt.runtime import Hypothesis, Segment
from edgenmt.runtime.assembly import TranslatedSegment, join_segments
from edgenmt.runtime.bundle.bundle import Bundle
from edgenmt.runtime.documents.passage import Languages
from edgenmt.runtime.documents.translate import translate_documents
from edgenmt.runtime.options import Deadline, DecodingOptions
from edgenmt.runtime.text.segment import MAX_SOURCE_TOKENS, Segmenter

HIDDEN = re.compile('(<code>.*?</code>|<[a-z](?:"[^"]*"|[^>"])*>)')  # the model never sees code or tags


class StandInPipeline:
    def __init__(self, folder):
        bundle = Bundle(folder)
        self._segmenter = Segmenter(bundle.info, bundle.tokenizer, None, None)

    def translate(self, document, text_format, terms=(), reorder=str, target="en"):
        """Replace each of `terms` in each sentence, after `reorder`, and return the document's `Translation`."""

        def rewrite(sentence, is_html):
            if not is_html:  # in HTML, the real pipeline keeps the tags nested, and escapes what the model writes
                sentence = reorder(sentence)
            parts = HIDDEN.split(sentence) if is_html else [sentence]
            for term, translation in dict(terms).items():
                written = html.escape(translation) if is_html else translation
                parts[::2] = [part.replace(term, written) for part in parts[::2]]
            return "".join(parts)

        def translate(texts, options, deadline):
            is_html = options.format == "html"
            return [join_segments(text, self._segments(text, is_html, rewrite, deadline)) for text in texts]

        options, deadline = DecodingOptions(format=text_format), Deadline(None)
        if text_format == "html":
            return translate([document], options, deadline)[0]
        return translate_documents(translate, [document], Languages("es", target), options, deadline)[0]

    def _segments(self, text, is_html, rewrite, deadline):
        scanned = self._segmenter.scan(text, is_html, None, MAX_SOURCE_TOKENS, deadline)
        for source in self._segmenter.split(scanned):
            start, end = map(scanned.clean.typed_offset, (source.start, source.end))
            written = rewrite(text[start:end], is_html)
            hypothesis = Hypothesis(text=written, tokens=[], score=0.0, truncated=False, attention=None)
            protected = tuple(placeholder.text for placeholder in source.placeholders)
            yield TranslatedSegment(
                Segment(start=start, end=end, source_tokens=[], hypotheses=[hypothesis], protected=protected)
            )
