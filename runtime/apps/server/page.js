// Translates as the user types, and keeps trying when the server does not answer.
import { clearResult, element, markOutdated, showResult } from "./page.result.js";

// In milliseconds.
const TYPING_PAUSE = 120;
const BUSY_AFTER = 500;
const SLOW_AFTER = 8000;
const QUICK_REPLY = 4000; // for the routes that translate nothing
const RETRY_AFTER = 2000;

const NO_ANSWER = "The server does not answer. Trying again…";
const STATUS_PROBLEMS = {
  429: "The server is busy. Trying again…",
  502: "The server cannot be reached at the moment. Trying again…",
  503: "The server is not available at the moment. Trying again…",
  504: "The server took too long to answer. Trying again…",
};

let pairs = [];
let arePairsCurrent = false; // after any failure, the server may have come back with other models
let attempt = new AbortController();
let beforeSwap = null;

// A failure in words for a person. A passing one is tried again.
class Problem extends Error {
  constructor(message, { isPassing = false, isAboutKey = false } = {}) {
    super(message);
    Object.assign(this, { isPassing, isAboutKey });
  }
}

function problemOf(status, error) {
  if (status in STATUS_PROBLEMS) return new Problem(STATUS_PROBLEMS[status], { isPassing: true });
  if (status === 403 && error?.includes("API key")) {
    const message = element("key").value ? "That key is not right." : "This server needs a key.";
    return new Problem(`${message} Ask the person who runs it.`, { isAboutKey: true });
  }
  if (status === 413 || error?.includes("exceeds text limit")) {
    return new Problem("The text is too long for this server. Translate it in parts.");
  }
  if (error) return new Problem(`The server could not translate this: ${error}.`);
  return new Problem(`Something other than edgenmt answered, with status ${status}. Trying again…`, { isPassing: true });
}

async function call(path, options) {
  const response = await fetch(path, { cache: "no-store", ...options }).catch(() => {
    throw new Problem(NO_ANSWER, { isPassing: true });
  });
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  throw problemOf(response.status, typeof reply?.error === "string" ? reply.error : undefined);
}

function quickCall(path) {
  const limit = new AbortController();
  setTimeout(() => limit.abort(), QUICK_REPLY);
  return call(path, { signal: limit.signal });
}

// The text and the model outlast a reload, but not the tab. Storage may be full or switched off.
function remember() {
  try {
    sessionStorage.setItem("text", element("source").value);
    if (pairs.length) sessionStorage.setItem("model", element("model").value);
  } catch {}
}

function recall(name) {
  try {
    return sessionStorage.getItem(name);
  } catch {
    return null;
  }
}

async function loadPairs(signal) {
  const [languages, settings] = await Promise.all([quickCall("languages"), quickCall("frontend/settings")]);
  signal.throwIfAborted();
  const names = new Map(languages.map(({ code, name }) => [code, name]));
  const chosen = element("model").value || recall("model");
  const first = `${settings.language.source.code} ${settings.language.target.code}`;
  pairs = languages.flatMap(({ code, name, targets }) =>
    targets.map((target) => ({ id: `${code} ${target}`, source: code, target, sourceName: name })),
  );
  element("model").replaceChildren(...pairs.map((pair) => new Option(`${pair.sourceName} to ${names.get(pair.target)}`, pair.id)));
  element("model").value = pairs.some(({ id }) => id === chosen) ? chosen : first;
  element("key-row").hidden = !settings.keyRequired;
  arePairsCurrent = true;
}

const chosenPair = () => pairs[element("model").selectedIndex];
const reversePair = () => pairs.find(({ source, target }) => source === chosenPair().target && target === chosenPair().source);

function showProblem(problem) {
  const [general, aboutKey] = problem?.isAboutKey ? ["", problem.message] : [problem?.message ?? "", ""];
  // A screen reader would announce the same words again at every retry.
  if (element("problem").textContent !== general) element("problem").textContent = general;
  if (element("key-problem").textContent !== aboutKey) element("key-problem").textContent = aboutKey;
  if (aboutKey) element("key-row").hidden = false;
}

function later(milliseconds, signal, action) {
  setTimeout(() => signal.aborted || action(), milliseconds);
}

// Ends the attempt in hand. Closing its request also makes the server drop the work.
function nextAttempt() {
  attempt.abort();
  attempt = new AbortController();
  element("status").textContent = "";
  return attempt.signal;
}

function fail(problem) {
  const signal = nextAttempt();
  arePairsCurrent &&= Boolean(problem.isAboutKey);
  clearResult();
  showProblem(problem);
  if (problem.isPassing) later(RETRY_AFTER, signal, translate);
}

// A long text may rightly take minutes, so the wait goes on for as long as the server shows signs of life.
async function checkOnServer(signal) {
  clearResult();
  showProblem(new Problem("This is taking a long time. Still waiting for the server…"));
  try {
    await quickCall("health");
    later(SLOW_AFTER, signal, () => checkOnServer(signal));
  } catch (problem) {
    if (!signal.aborted) fail(problem);
  }
}

async function translate() {
  const signal = nextAttempt();
  later(BUSY_AFTER, signal, () => (element("status").textContent = "Translating…"));
  later(SLOW_AFTER, signal, () => checkOnServer(signal));
  try {
    if (!arePairsCurrent) await loadPairs(signal);
    const q = element("source").value;
    const { source, target, sourceName } = chosenPair();
    [element("source").lang, element("source-marks").lang, element("translation").lang] = [source, source, target];
    element("swap").hidden = !reversePair();
    const body = JSON.stringify({ q, source, target, api_key: element("key").value });
    const reply = q.trim() ? await call("page/translate", { method: "POST", body, signal }) : null;
    signal.throwIfAborted();
    if (reply) showResult(q, reply, sourceName);
    else clearResult();
    showProblem(null);
    nextAttempt();
  } catch (problem) {
    if (signal.aborted) return;
    fail(problem instanceof Problem ? problem : new Problem("The server's reply makes no sense to this page. Reload it."));
  }
}

function onChange() {
  remember();
  markOutdated();
  later(TYPING_PAUSE, nextAttempt(), translate);
}

// The translation becomes the text. Swapping straight back returns what was typed, not a translation of a translation.
function swap() {
  const [pair, reverse, typed] = [chosenPair(), reversePair(), element("source").value];
  if (!reverse) return;
  const isUndoing = beforeSwap?.id === reverse.id && beforeSwap.replacement === typed;
  const translated = element("copy").disabled ? typed : element("translation").textContent;
  element("source").value = isUndoing ? beforeSwap.typed : translated;
  beforeSwap = isUndoing ? null : { id: pair.id, typed, replacement: element("source").value };
  element("model").value = reverse.id;
  clearResult();
  onChange();
}

async function copy() {
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(element("translation").textContent);
  } catch {
    // The clipboard's API needs HTTPS or localhost, and a device on a local network has neither.
    getSelection().selectAllChildren(element("translation"));
    isCopied = document.execCommand("copy");
  }
  element("status").textContent = isCopied ? "Copied" : "Selected: press Ctrl-C";
}

function selectOnlyTranslation(event) {
  if (!((event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "a")) return;
  event.preventDefault();
  getSelection().selectAllChildren(element("translation"));
}

for (const id of ["source", "model", "key"]) element(id).addEventListener("input", onChange);
element("swap").addEventListener("click", swap);
element("copy").addEventListener("click", copy);
element("translation").addEventListener("keydown", selectOnlyTranslation);
element("source").value ||= recall("text") ?? "";
clearResult();
translate();
