// Shows a translation, with its doubts marked on the sentences and words that they concern.
// Text reaches the page only as text nodes, or in the server's SVG, which is parsed as XML and holds it escaped.
export const element = (id) => document.getElementById(id);

const LOW_CONFIDENCE = 0.6;
const MOST_LISTED = 50;
const LONGEST_QUOTE = 80;
const REASONS = {
  wrong_language: (language) => `This does not seem to be ${language}. Check the direction.`,
  omission: () => "Some of its words seem to be missing from the translation.",
  truncated: () => "Its translation ran too long and was cut off.",
  untranslated: () => "The model wrote nothing for it, so it is left as you typed it.",
  repetition: () => "The model repeated itself and was stopped.",
  span_fallback: () => "A name, number or code may be in the wrong place.",
  ambiguous_number: () => "A number or date is kept as you typed it, and could be misread.",
};

function create(tag, properties, children = []) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) node.append(child);
  return node;
}

// The server counts offsets in code points, where a JavaScript string counts UTF-16 units.
function slicer(text) {
  const points = Array.from(text);
  return (start, end) => points.slice(start, end).join("");
}

// Returns a stretch of text as nodes. `mark` makes the node for each of the ranges, which are in order.
function withMarks(slice, [start, end], ranges, mark) {
  const nodes = new DocumentFragment();
  ranges.forEach((range, index) => {
    nodes.append(slice(start, range[0]), mark(range, index));
    start = range[1];
  });
  nodes.append(slice(start, end));
  return nodes;
}

const wordRanges = (sentence) => sentence.warnings.filter(({ start }) => start !== null).map(({ start, end }) => [start, end]);

function reasons(sentence, source, language) {
  const words = new Set(wordRanges(sentence).map((range) => `“${source(...range)}”`));
  const found = sentence.warnings
    .filter(({ code }) => code !== "unknown_word")
    .map(({ code, message }) => REASONS[code]?.(language) ?? message);
  if (words.size) found.unshift(`The model does not know ${new Intl.ListFormat("en", { type: "disjunction" }).format(words)}.`);
  return found.length ? [...new Set(found)] : [`The model is unsure of it: its confidence is ${percent(sentence.confidence)}.`];
}

const percent = (share) => `${Math.round(100 * share)}%`;

function showDoubts(text, reply, doubtful, language) {
  const [source, target] = [slicer(text), slicer(reply.translatedText)];
  const markWord = (range) => create("mark", { className: "word" }, [source(...range)]);
  const markSource = (range, index) => create("mark", {}, [withMarks(source, range, wordRanges(doubtful[index]), markWord)]);
  const explained = doubtful.map((sentence) => reasons(sentence, source, language).join(" "));
  const markTarget = (range, index) => {
    const mark = create("mark", { title: explained[index] }, [target(...range)]);
    mark.dataset.number = index + 1; // the style sheet draws it, so it is not copied with the text
    return mark;
  };
  element("source-marks").replaceChildren(withMarks(source, [0], doubtful.map((each) => each.source), markSource));
  element("translation").replaceChildren(withMarks(target, [0], doubtful.map((each) => each.target), markTarget));

  const items = doubtful.slice(0, MOST_LISTED).map(({ source: [start, end] }, index) => {
    const quote = end - start > LONGEST_QUOTE ? `${source(start, start + LONGEST_QUOTE)}…` : source(start, end);
    return create("li", {}, [create("q", { dir: "auto", lang: element("source").lang }, [quote]), create("p", {}, [explained[index]])]);
  });
  element("doubts").replaceChildren(...items);
  const count = doubtful.length === 1 ? "Check the marked sentence" : `Check the ${doubtful.length} marked sentences`;
  element("doubt-count").textContent = doubtful.length > MOST_LISTED ? `${count}. The first ${MOST_LISTED}:` : `${count}:`;
}

// `language` is the name of the model's source language.
export function showResult(text, reply, language) {
  clearResult();
  const doubtful = reply.sentences.filter(({ warnings, confidence }) => warnings.length || confidence < LOW_CONFIDENCE);
  showDoubts(text, reply, doubtful, language);
  // A model is often sure of a wrong translation, so a warning takes the place of its confidence.
  element("doubt-count").hidden = !doubtful.length;
  element("confidence").hidden = doubtful.length > 0 || !reply.sentences.length;
  element("meter").value = reply.confidence;
  element("percent").textContent = percent(reply.confidence);
  if (reply.attention) {
    element("maps").replaceChildren(new DOMParser().parseFromString(reply.attention, "image/svg+xml").documentElement);
  }
  element("attention").hidden = !reply.attention;
  element("copy").disabled = false;
}

// Greys the translation, and takes away all that vouches for it, because the text has changed.
export function markOutdated() {
  element("source-marks").textContent = element("source").value;
  element("translation").ariaBusy = "true";
  element("confidence").hidden = element("doubt-count").hidden = element("attention").hidden = true;
  element("doubts").replaceChildren();
  element("copy").disabled = true;
}

export function clearResult() {
  markOutdated();
  element("translation").replaceChildren();
  element("translation").ariaBusy = "false";
}
