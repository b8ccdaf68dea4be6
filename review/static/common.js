// Calls of the API, and what is said of them. Text from the server is only ever set as text.

export const $ = (selector, within = document) => within.querySelector(selector);
export const userOf = (page) => $(".me b", page)?.textContent;
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function call(method, url, body, { onProgress, signal } = {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest(); // fetch does not tell an upload's progress
    request.open(method, url);
    request.responseType = "json";
    request.setRequestHeader("X-CSRF-Token", $("meta[name=csrf-token]").content);
    if (typeof body === "string") request.setRequestHeader("Content-Type", "application/json");
    request.upload.onprogress = (event) => onProgress?.(event.loaded / event.total);
    signal?.addEventListener("abort", () => request.abort());
    request.onabort = () => reject(new Error("The upload was cancelled."));
    request.onerror = () => reject(new Error("The desk does not answer. Try again."));
    request.onload = () =>
      request.status < 300
        ? resolve(request.response)
        : reject(new Error(request.response?.detail ?? `The desk answered ${request.status}.`));
    request.send(body);
  });
}

export function notify(text, kind = "good", link = null) {
  const notice = Object.assign(document.createElement("p"), { className: `callout ${kind}` });
  notice.textContent = sentence(text);
  if (link) notice.append(Object.assign(document.createElement("a"), { href: link, textContent: "Show it" }));
  $("#notices").append(notice);
  if (kind === "good") setTimeout(() => notice.remove(), 6000);
}

export function notifyNextPage(...notice) {
  sessionStorage.notices = JSON.stringify([...JSON.parse(sessionStorage.notices ?? "[]"), notice]);
}

export function complain(place, error) {
  const slot = $(":scope > .error, :scope > .stack > .error", place);
  if (slot) slot.textContent = error ? sentence(error.message) : "";
  else if (error) notify(error.message, "bad");
}

export function checkSize(file, input) {
  const limit = Number(input.dataset.maxBytes);
  if (file.size > limit) throw new Error(`${file.name} is over the limit of ${(limit / 1e6).toLocaleString("en")} MB.`);
}

// A file that is dropped anywhere on the page counts, and never replaces the page.
export function onFiles(input, take) {
  input.addEventListener("change", () => {
    take([...input.files]);
    input.value = "";
  });
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      event.preventDefault();
      input.parentElement.classList.toggle("over", type === "dragover");
      if (type === "drop") take([...event.dataTransfer.files]);
    });
  }
}
