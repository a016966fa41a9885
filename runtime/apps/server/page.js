// Text reaches the page only through textContent, or in the server's SVG, which is parsed as XML and holds it escaped.
const element = (id) => document.getElementById(id);
const pairs = [];
let isBusy = false;
let isStale = false;

async function call(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server does not answer. Check that edgenmt serve is running.");
  });
  const reply = await response.json();
  if (response.status === 403 && reply.error.includes("api_key")) element("key-label").hidden = false;
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

function show(reply, error = "") {
  element("error").textContent = error;
  element("translation").textContent = reply?.translatedText ?? "";
  element("confidence").hidden = element("attention").hidden = !reply;
  element("warnings").replaceChildren(
    ...(reply?.warnings ?? []).map(({ message }) => Object.assign(document.createElement("li"), { textContent: message })),
  );
  if (!reply) return;
  element("meter").value = reply.confidence;
  element("percent").textContent = `${Math.round(100 * reply.confidence)}%`;
  element("maps").replaceChildren(new DOMParser().parseFromString(reply.attention, "image/svg+xml").documentElement);
}

// One request at a time, so replies cannot overtake each other and fast typing cannot fill the queue.
async function translate() {
  isStale = true;
  if (isBusy) return;
  isBusy = true;
  while (isStale) {
    isStale = false;
    const [q, pair] = [element("source").value, pairs[element("model").selectedIndex]];
    if (!pair) break;
    [element("source").lang, element("translation").lang] = [pair.source, pair.target];
    try {
      const body = JSON.stringify({ q, ...pair, api_key: element("key").value });
      show(q.trim() ? await call("page/translate", { method: "POST", body }) : null);
    } catch (error) {
      show(null, error.message);
    }
  }
  isBusy = false;
}

for (const id of ["source", "model", "key"]) element(id).addEventListener("input", translate);
try {
  const languages = await call("languages");
  const names = new Map(languages.map(({ code, name }) => [code, name]));
  for (const { code, name, targets } of languages) {
    for (const target of targets) {
      pairs.push({ source: code, target });
      element("model").add(new Option(`${name} to ${names.get(target)}`));
    }
  }
  translate();
} catch (error) {
  show(null, error.message);
}
