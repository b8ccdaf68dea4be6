// Keeps a page current. It is fetched again, and each part marked data-live is replaced if it has changed.
// A part marked data-shape is replaced only when that value changes.

import { $, userOf } from "./common.js";

const EVERY_MS = 1000;
const served = new Map();
let edited = false;
for (const type of ["input", "drop"]) document.addEventListener(type, () => (edited = true));

function remember(within) {
  for (const part of [within, ...within.querySelectorAll("[data-live]")]) served.set(part.id, part.outerHTML);
}

// The address names the candidate on show, so that a newer one never takes its place under the reviewer's hand.
function pin() {
  const url = $("[data-url]")?.dataset.url;
  if (url) history.replaceState(null, "", url);
}

async function replace(part, fresh) {
  remember(document.adoptNode(fresh));
  await $("img[data-preload]", fresh)?.decode().catch(() => {});
  const scrolled = part.scrollTop;
  part.replaceWith(fresh);
  fresh.scrollTop = scrolled;
}

export async function refresh() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(15000) }).catch(() => null);
  const text = await answer?.text().catch(() => null);
  if (answer?.redirected && !edited) return location.assign(answer.url);
  $("#signed-out").hidden = !answer?.redirected;
  if (answer?.redirected) return;
  $("#offline").hidden = Boolean(text) && answer.status < 500;
  if (!text || !answer.ok) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  if (userOf(page) !== userOf(document)) return location.reload();
  $("meta[name=csrf-token]").content = $("meta[name=csrf-token]", page).content; // a new login has a new one
  document.title = page.title;
  for (const part of document.querySelectorAll("[data-shape], [data-live]")) {
    if (!part.isConnected) continue;
    const fresh = page.getElementById(part.id);
    if (!fresh) return location.reload(); // what it showed has been erased
    const same = "shape" in part.dataset ? part.dataset.shape === fresh.dataset.shape : served.get(part.id) === fresh.outerHTML;
    if (!same && !part.matches(":active")) await replace(part, fresh);
  }
  pin();
}

export async function keepCurrent() {
  remember(document.body);
  pin();
  while ($("[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, $("main [data-live]") ? EVERY_MS : 5 * EVERY_MS));
    await refresh();
  }
}
