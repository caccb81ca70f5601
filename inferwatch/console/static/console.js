// Fetches the page again every few seconds, and brings the parts that are marked data-live up to date.
// They are patched in place, so that charts, the focus, a selection and what is unfolded stay as they are.
"use strict";

const EVERY_MS = 5000, WHILE_DRAWING_MS = 1000, PATIENCE_MS = 10000, TYPING_MS = 150;
let answeredAt = Date.now(), timer, latestRequest = 0;

function liveParts(page) {
  return [...page.querySelectorAll("[data-live]")];
}

// Nodes of one kind take each other's place in order. A row that can move has a data-key.
function kindOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return [node.nodeName, node.id, node.dataset.key ?? node.classList[0]].join(" ");
}

function patchChildren(old, fresh) {
  const spare = new Map();
  for (const node of old.childNodes) spare.set(kindOf(node), [...(spare.get(kindOf(node)) ?? []), node]);
  const wanted = [...fresh.childNodes].map((node) => patched(spare.get(kindOf(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  let place = old.firstChild;
  for (const node of wanted) {
    if (node === place) place = node.nextSibling;
    else old.insertBefore(node, place);
  }
}

function patched(old, fresh) {
  if (!old) return fresh;
  if (old.isEqualNode(fresh)) return old;
  if (!(old instanceof Element)) return Object.assign(old, { data: fresh.data });
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  // What is inside such an element belongs to a script.
  if (!old.hasAttribute("data-scripted")) patchChildren(old, fresh);
  return old;
}

// A browser drops a selection when the sentence around it changes or its row moves. This selects the same text again.
function keepingSelection(change) {
  const selection = getSelection(), range = selection.isCollapsed ? null : selection.getRangeAt(0);
  const text = range?.toString(), node = range?.startContainer, offset = range?.startOffset;
  change();
  if (!text || !(node instanceof Text) || !node.isConnected) return;
  if (selection.rangeCount && selection.getRangeAt(0).toString() === text) return;
  const start = node.data.startsWith(text, offset) ? offset : node.data.indexOf(text);
  if (start >= 0) selection.setBaseAndExtent(node, start, node, start + text.length);
}

function take(page) {
  const focused = document.activeElement;
  keepingSelection(() => {
    for (const part of liveParts(document)) patchChildren(part, page.getElementById(part.id) ?? new DocumentFragment());
  });
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
  document.title = page.title;
  document.dispatchEvent(new Event("refreshed"));
}

function showTrouble(why) {
  const notice = document.getElementById("offline");
  const since = new Date(answeredAt).toISOString().slice(11, 19);
  const text = why ? `${why} What you see is from ${since} UTC.` : "";
  if (notice.textContent !== text) notice.textContent = text;
  notice.hidden = !why;
  document.body.classList.toggle("offline", Boolean(why));
}

async function refresh() {
  clearTimeout(timer);
  const request = ++latestRequest;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (request !== latestRequest) return;
    // A proxy's own sign-in page has none of the parts.
    if (response.ok && liveParts(page).length) {
      take(page);
      answeredAt = Date.now();
      showTrouble("");
    } else {
      showTrouble(page.getElementById("failure")?.textContent ?? `The answer is ${response.status}; reload the page.`);
    }
  } catch {
    if (request !== latestRequest) return;
    showTrouble("The console does not answer.");
  }
  schedule();
}

function schedule() {
  const waitMs = document.querySelector("[data-drawing]") ? WHILE_DRAWING_MS : EVERY_MS;
  if (!document.hidden) timer = setTimeout(refresh, waitMs);
}

if (document.querySelector("main [data-live]")) {
  schedule();
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) return;
    if (Date.now() - answeredAt > 2 * PATIENCE_MS) showTrouble("Updating.");
    refresh();
  });
}

const search = document.querySelector("input[type=search]");
search?.addEventListener("input", () => {
  const url = new URL(location.href);
  if (search.value) url.searchParams.set("q", search.value);
  else url.searchParams.delete("q");
  history.replaceState(null, "", url);
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_MS);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && search && !event.target.matches("input, select, textarea")) {
    event.preventDefault();
    search.focus();
  }
});
