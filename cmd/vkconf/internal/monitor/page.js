"use strict";
// Keeps the page up to date. The server renders everything; this fetches the page
// again and changes only what differs, so focus, selection and scrolling survive.

const interval = 2000, timeout = 5000;
const root = document.documentElement;
const notice = document.getElementById("notice");
const button = document.getElementById("pause");
let paused = false, fetching = false, timer;
let title = document.title, updated = Date.now();

function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.data = fresh.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  // A child is matched by its key, or else by its place among those of its kind.
  const keyOf = (child) => child.nodeName + (child.dataset?.key ?? child.id ?? "");
  const spare = new Map();
  for (const child of node.childNodes) {
    if (!spare.has(keyOf(child))) spare.set(keyOf(child), []);
    spare.get(keyOf(child)).push(child);
  }
  const children = [...fresh.childNodes].map((child) => {
    const match = spare.get(keyOf(child))?.shift();
    if (match) patch(match, child);
    return match ?? child;
  });
  for (const left of spare.values()) left.forEach((child) => child.remove());
  arrange(node, children);
}

// A node that is moved loses the focus and the selection, so the others move around the one that has them.
function arrange(parent, children) {
  const inUse = [document.activeElement, getSelection().anchorNode];
  let next = parent.firstChild;
  for (const child of children) {
    while (next !== child && inUse.some((node) => child.contains(node))) {
      next = next.nextSibling;
      parent.append(next.previousSibling);
    }
    if (next === child) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

// Marks the figures as stale for a reason, or as live if there is none.
function mark(reason) {
  const at = document.querySelector("main").dataset.at;
  const text = reason && at ? `${reason} The figures below are from ${at}.` : reason;
  if (notice.textContent !== text) notice.textContent = text;
  root.classList.toggle("stale", Boolean(reason));
  document.title = reason ? `Stale · ${title}` : title;
}

async function update() {
  if (paused || fetching) return;
  clearTimeout(timer);
  fetching = true;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(timeout) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    const build = fresh.documentElement.dataset.build;
    if (!response.ok || !build) throw new Error("not the status page"); // but a proxy's
    if (paused) return;
    if (build !== root.dataset.build) return location.reload();
    for (const part of ["#instance", "main"]) patch(document.querySelector(part), fresh.querySelector(part));
    title = fresh.title;
    updated = Date.now();
    mark("");
  } catch {
    if (!paused) mark("vkconf is not answering. Trying again.");
  } finally {
    fetching = false;
    timer = setTimeout(update, interval);
  }
}

button.hidden = false;
button.addEventListener("click", () => {
  paused = !paused;
  button.textContent = paused ? "Resume" : "Pause";
  mark(paused ? "Updates are paused." : "Updating.");
  update();
});

// Browsers slow the timers of a hidden tab, and stop them while the computer sleeps.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && !paused && Date.now() - updated > interval + timeout) mark("Updating.");
  update();
});
timer = setTimeout(update, interval);
