// Swaps in a newly rendered page. A reload would lose the reader's place, and end with the service.
async function refresh() {
  try {
    const response = await fetch(location.pathname, { signal: AbortSignal.timeout(10000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const main = page.querySelector("main");
    document.title = page.title;
    document.body.classList.toggle("stale", !main);
    if (main && getSelection().isCollapsed) document.querySelector("main").replaceWith(main);
  } catch {
    document.title = "No answer · stream-elm";
    document.body.classList.add("stale");
  }
  setTimeout(refresh, 2000);
}
setTimeout(refresh, 2000);
