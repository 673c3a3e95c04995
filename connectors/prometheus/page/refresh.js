// Keeps the page current by changing only the nodes that differ. A reload, or a swap of the whole,
// would lose the reader's place, focus, selection and opened details.
let refreshedAt = Date.now();

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.id === "age") return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue; // the reader's choice
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else old.setAttribute(name, fresh.getAttribute(name));
  }
  patchChildren(old, fresh);
}

function patchChildren(old, fresh) {
  let next = old.firstChild;
  const removeUntil = (end) => {
    while (next !== end) {
      const gone = next;
      next = next.nextSibling;
      gone.remove();
    }
  };
  for (const child of [...fresh.childNodes]) {
    const match = counterpart(child, next);
    if (match) {
      removeUntil(match);
      patch(match, child);
      next = match.nextSibling;
    } else {
      old.insertBefore(child, next);
    }
  }
  removeUntil(null);
}

// The old node that stands for a fresh one: a later one with its id, or else the next, if alike.
function counterpart(child, next) {
  if (!child.id) return next && !next.id && next.nodeName === child.nodeName ? next : null;
  while (next && next.id !== child.id) next = next.nextSibling;
  return next;
}

async function refresh() {
  try {
    const response = await fetch(location.pathname, { signal: AbortSignal.timeout(10000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    patch(document.querySelector("main"), page.querySelector("main"));
    document.title = page.title;
    document.body.classList.remove("stale");
    refreshedAt = Date.now();
  } catch {
    document.title = "No answer · stream-elm";
    document.body.classList.add("stale");
  }
  setTimeout(refresh, 2000);
}

function showAge() {
  const seconds = Math.round((Date.now() - refreshedAt) / 1000);
  document.getElementById("age").textContent = `, ${seconds} s ago`;
}

setTimeout(refresh, 2000);
setInterval(showAge, 1000);
showAge();
