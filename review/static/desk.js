// Forms, keys and uploads. A form names its call in data-api, and what follows it in data-then.

import { $, call, checkSize, complain, notify, notifyNextPage, onFiles, userOf } from "./common.js";
import { keepCurrent, refresh } from "./live.js";

const DECIDED = {
  awaiting: "Your confirmation is recorded. It takes another reviewer's too.",
  disputed: "Reviewers disagree, so it stays in the queue for another.",
  unsure: "Marked as unsure. It stays in the queue.",
  confirmed: "The sighting is confirmed.",
  rejected: "The sighting is rejected.",
};

const TYPING_MS = 700;
const sightingOf = (link) => Number(new URL(link.href).searchParams.get("sighting"));
const draftOf = (form) => `${userOf(document)} ${form.dataset.api}`;

// By number, since the sighting on show may have left the list.
function neighbour(step) {
  const [rows, shown] = [[...document.querySelectorAll("#list > a")], sightingOf(location) || Infinity];
  return step > 0 ? rows.find((row) => sightingOf(row) < shown) : rows.findLast((row) => sightingOf(row) > shown);
}

// A form marked data-changes must not undo what someone else has saved since the page came.
function entries(form, submitter) {
  const changed = (field) => (field.options ? !field.selectedOptions[0].defaultSelected : field.value !== field.defaultValue);
  const all = [...new FormData(form, submitter)];
  return "changes" in form.dataset ? all.filter(([name]) => changed(form.elements[name])) : all;
}

function sure(question, action) {
  const dialog = $("#sure");
  $("p", dialog).textContent = question;
  $(".danger", dialog).textContent = action;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

function afterwards(form, answer, next) {
  for (const text of answer?.notices ?? []) notifyNextPage(text, "warn");
  if (form.dataset.say) notifyNextPage(form.dataset.say);
  if (answer?.message) notifyNextPage(answer.message, answer.whole ? "" : "bad");
  switch (form.dataset.then) {
    case undefined:
      return location.reload();
    case "next": {
      const wanted = new URL(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
      return location.assign(wanted.origin === location.origin ? wanted : "/");
    }
    case "onward":
      sessionStorage.removeItem(draftOf(form));
      notifyNextPage(`Sighting ${answer.id}: ${DECIDED[answer.state]}`, "good", answer.state !== "confirmed" && location.href);
      return location.assign(answer.state === "confirmed" ? location.href : (next?.href ?? $("#list").dataset.base));
    case "leave":
      sessionStorage.clear();
      return location.assign("/login");
    case "token":
      notify(`Copy your token now, since it is not shown again: ${answer.token}`, "");
      return form.reset();
    default:
      return location.assign(form.dataset.then);
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.sure && !(await sure(form.dataset.sure, event.submitter.textContent)))) return;
  const [method, url] = form.dataset.api.split(" ");
  const body = JSON.stringify(Object.fromEntries(entries(form, event.submitter)));
  const next = neighbour(1) ?? neighbour(-1);
  form.ariaBusy = "true";
  complain(form, null);
  try {
    afterwards(form, await call(method, url, body), next);
    if (form.dataset.then === "token") form.ariaBusy = null;
  } catch (error) {
    if (form.dataset.then === "leave" && !$("#signed-out").hidden) return afterwards(form);
    complain(form, error);
    form.ariaBusy = null;
  }
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || $("dialog[open]")) return;
  if (event.target.matches("input, textarea, select")) return event.key === "Escape" ? event.target.blur() : undefined;
  const key = event.key.toLowerCase();
  const target = /^[a-z]$/.test(key) && ({ j: neighbour(1), k: neighbour(-1) }[key] ?? $(`[data-key=${key}]`));
  // A note that is typed without its field must not decide on this sighting and the next.
  const typing = Date.now() - sessionStorage.typedAt < TYPING_MS;
  if (key.length === 1 && key !== "n") sessionStorage.typedAt = Date.now();
  if (!target) return;
  event.preventDefault();
  if (typing && target.name === "verdict") return complain(target.form, new Error("That came too soon after another key. For a note, press N first."));
  target.matches("textarea") ? target.focus() : target.click();
});

document.addEventListener("input", ({ target }) => target.matches(".decide textarea") && (sessionStorage[draftOf(target.form)] = target.value));
for (const note of document.querySelectorAll(".decide textarea")) note.value = sessionStorage[draftOf(note.form)] ?? "";

const upload = $("#upload");
if (upload) {
  const [input, sending] = [$("input[type=file]", upload), $(".sending", upload)];
  let sent = Promise.resolve();
  const send = async (file, recorded) => {
    const cancel = new AbortController();
    $("button", sending).onclick = () => cancel.abort();
    $("span", sending).textContent = `Uploading ${file.name}`;
    sending.hidden = false;
    try {
      checkSize(file, input);
      const onProgress = (share) => ($("progress", sending).value = share || 0);
      const url = `/api/searches?${new URLSearchParams({ name: file.name, recorded })}`;
      await call("POST", url, file, { onProgress, signal: cancel.signal });
      await refresh();
    } catch (error) {
      notify(`“${file.name}” was not searched. ${error.message}`, "bad");
    }
    sending.hidden = true;
  };
  upload.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("beforeunload", (event) => sending.hidden || event.preventDefault());
  onFiles(input, (files) => {
    const recorded = upload.elements.recorded.value;
    for (const file of files) sent = sent.then(() => send(file, recorded));
  });
}

const setupKey = $("input[name=key]");
if (setupKey) setupKey.value = location.hash.slice(1);
addEventListener("hashchange", () => setupKey && location.reload());
for (const notice of JSON.parse(sessionStorage.notices ?? "[]")) notify(...notice);
sessionStorage.removeItem("notices");
const [list, current] = [$("#list"), $("#list [aria-current]")];
if (current) list.scrollTop = current.offsetTop - list.clientHeight / 2;
keepCurrent();
